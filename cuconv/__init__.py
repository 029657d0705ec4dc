"""Convolution on CUDA GPUs, with SciPy's results."""

import typing as _typing

from cuconv import _migration as _migration  # This import lets release 0.1's pickles load.
from cuconv._base.lazy import load as _load

if _typing.TYPE_CHECKING:
    from cuconv import ndimage, signal, volterra
    from cuconv._chunks.api import convolve_chunked
    from cuconv._image.api import match_template, nanconvolve
    from cuconv._layers.api import conv_nd, conv_transpose_nd
    from cuconv._lut.api import lut_conv
    from cuconv._lut.table import LookupTable
    from cuconv._resample.api import resample_poly, upfirdn
    from cuconv._resample.block_filter import BlockFilter
    from cuconv._runtime.profile import profile
    from cuconv._signal.api import (
        choose_conv_method,
        convolve,
        convolve2d,
        correlate,
        correlate2d,
        correlation_lags,
        fftconvolve,
        oaconvolve,
    )
    from cuconv._signal.filter import Filter
    from cuconv._sparse.api import sparse_conv, sparse_kernel_map
    from cuconv._sparse.kernel_map import KernelMap
    from cuconv._sparse.voxels import voxelize
    from cuconv._volterra.api import volterra_convolve

__version__ = "0.1.0"

__all__ = [
    "BlockFilter",
    "Filter",
    "KernelMap",
    "LookupTable",
    "choose_conv_method",
    "conv_nd",
    "conv_transpose_nd",
    "convolve",
    "convolve2d",
    "convolve_chunked",
    "correlate",
    "correlate2d",
    "correlation_lags",
    "fftconvolve",
    "lut_conv",
    "match_template",
    "nanconvolve",
    "ndimage",
    "oaconvolve",
    "profile",
    "resample_poly",
    "signal",
    "sparse_conv",
    "sparse_kernel_map",
    "upfirdn",
    "volterra",
    "volterra_convolve",
    "voxelize",
]

# A family loads when one of its names is first used. All of them take longer than NumPy does.
_MODULES = {
    "BlockFilter": "_resample.block_filter",
    "Filter": "_signal.filter",
    "KernelMap": "_sparse.kernel_map",
    "LookupTable": "_lut.table",
    "choose_conv_method": "_signal.api",
    "conv_nd": "_layers.api",
    "conv_transpose_nd": "_layers.api",
    "convolve": "_signal.api",
    "convolve2d": "_signal.api",
    "convolve_chunked": "_chunks.api",
    "correlate": "_signal.api",
    "correlate2d": "_signal.api",
    "correlation_lags": "_signal.api",
    "fftconvolve": "_signal.api",
    "lut_conv": "_lut.api",
    "match_template": "_image.api",
    "nanconvolve": "_image.api",
    "ndimage": "ndimage",
    "oaconvolve": "_signal.api",
    "profile": "_runtime.profile",
    "resample_poly": "_resample.api",
    "signal": "signal",
    "sparse_conv": "_sparse.api",
    "sparse_kernel_map": "_sparse.api",
    "upfirdn": "_resample.api",
    "volterra": "volterra",
    "volterra_convolve": "_volterra.api",
    "voxelize": "_sparse.voxels",
}

if not _typing.TYPE_CHECKING:  # A type checker would then accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'cuconv' has no attribute {name!r}")
        module = _load(f"cuconv.{_MODULES[name]}")
        globals()[name] = module if name == _MODULES[name] else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
