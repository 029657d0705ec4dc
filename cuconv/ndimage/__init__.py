"""Stands in for `scipy.ndimage`, on the GPU wherever an array is. See docs/images.md."""

import typing as _typing

from cuconv._image.ndimage import (
    convolve,
    convolve1d,
    correlate,
    correlate1d,
    gaussian_filter,
    gaussian_filter1d,
    gaussian_gradient_magnitude,
    gaussian_laplace,
    laplace,
    prewitt,
    sobel,
    uniform_filter,
    uniform_filter1d,
)
from cuconv._interop.forwarding import forwarding as _forwarding

if _typing.TYPE_CHECKING:  # At run time `__all__` is SciPy's.
    __all__ = [
        "convolve",
        "convolve1d",
        "correlate",
        "correlate1d",
        "gaussian_filter",
        "gaussian_filter1d",
        "gaussian_gradient_magnitude",
        "gaussian_laplace",
        "laplace",
        "prewitt",
        "sobel",
        "uniform_filter",
        "uniform_filter1d",
    ]

__getattr__, __dir__ = _forwarding(globals())
