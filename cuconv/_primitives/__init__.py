"""The GEMM, split-K and FFT steps that several families use."""
