"""`python -m cuconv`: print versions and the card, and check one convolution against SciPy."""

import platform
import sys

import numpy as np
import scipy
import scipy.signal

import cuconv

_INSTALL = (
    "Install CuPy and the CUDA libraries for your driver: pip install 'cupy-cuda13x[ctk]' if "
    "nvidia-smi shows CUDA 13, or 'cupy-cuda12x[ctk]' for CUDA 12."
)
_OLDEST_CAPABILITY = 75


def gpu_problem() -> str | None:
    """Why no GPU can be used, and what to install; None if one can."""
    try:
        import cupy
    except ImportError as error:
        missing = error.name == "cupy"
        return f"CuPy {'is not installed' if missing else f'does not load: {error}'}. {_INSTALL}"
    try:
        capability = int(cupy.cuda.Device().compute_capability)
    except Exception as error:  # CuPy has several types of error for a missing driver or library.
        return (
            f"CuPy {cupy.__version__} finds no card ({error}). It needs an NVIDIA card, and a "
            "driver for the CUDA version that this CuPy was built for."
        )
    if capability < _OLDEST_CAPABILITY:
        return f"The card has compute capability {capability / 10}; cuconv needs 7.5 or later."
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:
        return f"The CUDA compiler, NVRTC, does not load ({error}). {_INSTALL}"
    return None


def main() -> int:
    print(
        f"cuconv {cuconv.__version__}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, SciPy {scipy.__version__}"
    )
    rng = np.random.default_rng(0)
    x, h = rng.standard_normal(100_000, np.float32), rng.standard_normal(255, np.float32)

    if problem := gpu_problem():
        print(f"No usable GPU, so only host arrays will work. {problem}")
        where, got = "the CPU", cuconv.convolve(x, h)
    else:
        import cupy

        from cuconv._core.cupy_device import card

        device = card(cupy.cuda.Device().id)
        nvrtc = ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
        memory = device.limits.memory_bytes / 2**30
        print(f"CuPy {cupy.__version__}, NVRTC {nvrtc}, {device} with {memory:.0f} GiB")
        where, got = str(device), cuconv.convolve(cupy.asarray(x), h).get()

    want = scipy.signal.convolve(x.astype(float), h.astype(float))
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    agrees = error < 1e-6
    verdict = "agrees with" if agrees else "DIFFERS from"
    print(f"A convolution on {where} {verdict} SciPy (relative error {error:.1e}).")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
