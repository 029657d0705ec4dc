"""The launches of each kernel in kernels_cu/image/."""
