"""Layers whose products are looked up in a table."""
