"""Stands in for `scipy.signal`, on the GPU wherever an array is. See docs/filters.md."""

import typing as _typing

from cuconv._iir.api import decimate, filtfilt, lfilter, savgol_filter, sosfilt, sosfiltfilt
from cuconv._interop.forwarding import forwarding as _forwarding
from cuconv._resample.api import resample_poly, upfirdn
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

if _typing.TYPE_CHECKING:  # At run time `__all__` is SciPy's.
    __all__ = [
        "choose_conv_method",
        "convolve",
        "convolve2d",
        "correlate",
        "correlate2d",
        "correlation_lags",
        "decimate",
        "fftconvolve",
        "filtfilt",
        "lfilter",
        "oaconvolve",
        "resample_poly",
        "savgol_filter",
        "sosfilt",
        "sosfiltfilt",
        "upfirdn",
    ]

_STATE_HELPERS = "lfilter_zi", "sosfilt_zi", "lfiltic"  # cupyx lays its states out differently.
__getattr__, __dir__ = _forwarding(globals(), _STATE_HELPERS)
