"""Compiles and launches kernels, and owns the GPU memory that outlasts a call."""
