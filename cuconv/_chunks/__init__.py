"""Convolution a piece at a time, for data larger than the GPU."""
