"""Recursive filters, and the other filters that scipy.signal applies along one axis."""
