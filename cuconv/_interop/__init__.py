"""Adapts each array library, so that a function gives back the kind of array that it took."""
