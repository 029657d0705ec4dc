"""Benchmarks against cupyx and cuDNN. Run `python -m benchmarks --help` from the checkout."""
