"""Drop-ins for scipy.signal."""
