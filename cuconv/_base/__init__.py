"""Dtypes, checks and array specs, which know nothing of GPUs."""
