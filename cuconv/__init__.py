"""Convolution on CUDA GPUs, with SciPy's results."""

from cuconv import volterra
from cuconv._chunks.api import convolve_chunked
from cuconv._core.profile import profile
from cuconv._layers.api import conv_nd, conv_transpose_nd
from cuconv._lut.api import lut_conv
from cuconv._lut.table import LookupTable
from cuconv._resample.api import resample_poly, upfirdn
from cuconv._resample.stream import BlockFilter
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
from cuconv.volterra._api import volterra_convolve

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
    "oaconvolve",
    "profile",
    "resample_poly",
    "sparse_conv",
    "sparse_kernel_map",
    "upfirdn",
    "volterra",
    "volterra_convolve",
]
