"""Whether there is a GPU to run on, for calls whose arrays do not say."""

from cuconv._base.lazy import load
from cuconv._runtime.device import Device

_INSTALL = (
    "Install CuPy and the CUDA libraries for your driver: pip install 'cupy-cuda13x[ctk]' if "
    "nvidia-smi shows CUDA 13, or 'cupy-cuda12x[ctk]' for CUDA 12."
)
_OLDEST_CAPABILITY = 75


def gpu_problem() -> str | None:
    """Why no GPU can be used, and what to install; None if one can."""
    try:
        cupy = load("cupy")
    except ImportError as error:
        missing = error.name == "cupy"
        return f"CuPy {'is not installed' if missing else f'does not load: {error}'}. {_INSTALL}"
    except OSError as error:  # CuPy makes the folder of its kernel cache as it loads.
        return f"CuPy does not load: {error}. If that is its kernel cache, set CUPY_CACHE_DIR."
    try:
        capability = int(cupy.cuda.Device().compute_capability)
    except Exception as error:  # CuPy has several types of error for a missing driver or library.
        return (
            f"CuPy {cupy.__version__} finds no GPU ({error}). It needs an NVIDIA GPU, and a "
            "driver for the CUDA version that this CuPy was built for."
        )
    if capability < _OLDEST_CAPABILITY:
        return f"The GPU has compute capability {capability / 10}; cuconv needs 7.5 or later."
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:
        return f"The CUDA compiler, NVRTC, does not load ({error}). {_INSTALL}"
    return None


def usable_gpu(index: int | None = None) -> Device | None:
    """The GPU of this number, or else CuPy's current one, if there is such a GPU."""
    if gpu_problem():
        return None
    runtime, devices = load("cupy").cuda.runtime, load("cuconv._runtime.cupy_device")
    index = runtime.getDevice() if index is None else index
    return devices.gpu_device(index) if index < runtime.getDeviceCount() else None
