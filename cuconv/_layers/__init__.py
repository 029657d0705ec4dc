"""Layers with PyTorch's semantics, in any number of dimensions."""
