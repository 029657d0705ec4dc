"""`python -m cuconv`: print versions and the GPU, and check one convolution against SciPy."""

import argparse
import platform
import sys

import numpy as np
import scipy
import scipy.signal

import cuconv
from cuconv._runtime.availability import gpu_problem

__all__ = ["gpu_problem", "main"]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m cuconv",
        description="Print versions and the GPU, and check one convolution against SciPy.",
        epilog="The exit status is 1 if the two differ.",
    )
    parser.add_argument(
        "--benchmark", action="store_true", help="then time a few jobs on the GPU, beside cupyx"
    )
    options = parser.parse_args()
    print(
        f"cuconv {cuconv.__version__}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, SciPy {scipy.__version__}"
    )
    rng = np.random.default_rng(0)
    x, h = rng.standard_normal(100_000, np.float32), rng.standard_normal(255, np.float32)

    if problem := gpu_problem():
        if options.benchmark:
            parser.exit(1, f"--benchmark needs a GPU. {problem}\n")
        print(f"No usable GPU, so only host arrays will work. {problem}")
        where, got = "the CPU", cuconv.convolve(x, h)
    else:
        import cupy

        from cuconv._runtime.cupy_device import gpu_device

        device = gpu_device(cupy.cuda.Device().id)
        nvrtc = ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
        memory = device.limits.memory_bytes / 2**30
        print(f"CuPy {cupy.__version__}, NVRTC {nvrtc}, {device} with {memory:.0f} GiB")
        where, got = str(device), cuconv.convolve(cupy.asarray(x), h).get()

    want = scipy.signal.convolve(x.astype(float), h.astype(float))
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    agrees = error < 1e-6
    verdict = "agrees with" if agrees else "DIFFERS from"
    print(f"A convolution on {where} {verdict} SciPy (relative error {error:.1e}).")
    if options.benchmark:
        from cuconv._benchmark import table

        print("", *table(), sep="\n")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
