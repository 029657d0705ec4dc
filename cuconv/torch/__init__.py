"""cuconv's functions as PyTorch operators, with gradients. docs/interop.md has the details.

They run on the GPU and the CPU, and under `torch.compile(fullgraph=True)` and autocast.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "cuconv.torch needs PyTorch: pip install torch ml_dtypes, or install cuconv with its "
        'extra, as in pip install ".[torch]".'
    ) from error

from cuconv.torch import nn
from cuconv.torch._calibration import calibrate
from cuconv.torch._conversion import convert
from cuconv.torch._layers import conv_nd, conv_transpose_nd
from cuconv.torch._lookup_modules import LookupConv1d as LookupConv1d
from cuconv.torch._lookup_modules import LookupConv2d as LookupConv2d
from cuconv.torch._lookup_modules import LookupConv3d as LookupConv3d
from cuconv.torch._lookup_modules import LookupLinear as LookupLinear
from cuconv.torch._lookup_modules import use_lookup_table
from cuconv.torch._lut import lut_conv
from cuconv.torch._signals import convolve, correlate
from cuconv.torch._sparse import sparse_conv
from cuconv.torch._volterra import volterra_convolve

__all__ = [
    "calibrate",
    "conv_nd",
    "conv_transpose_nd",
    "convert",
    "convolve",
    "correlate",
    "lut_conv",
    "nn",
    "sparse_conv",
    "use_lookup_table",
    "volterra_convolve",
]
