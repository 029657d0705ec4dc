"""What every family of convolutions shares: arrays, dtypes, compiling, launching, profiling."""
