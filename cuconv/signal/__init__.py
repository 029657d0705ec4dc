"""Stands in for `scipy.signal`, on the GPU wherever an array is. See docs/filters.md."""

import typing as _typing

from cuconv._base.lazy import load as _load
from cuconv._iir.api import decimate, filtfilt, lfilter, savgol_filter, sosfilt, sosfiltfilt
from cuconv._interop.forwarding import forwarded as _forwarded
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


def __getattr__(name: str) -> _typing.Any:
    """SciPy's names load at their first use, since its import takes a second."""
    if name == "__all__":
        return list(_load("scipy.signal").__all__)
    if name.startswith("_"):
        raise AttributeError(f"module 'cuconv.signal' has no attribute {name!r}")
    return globals().setdefault(name, _forwarded("signal", name, _STATE_HELPERS))


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})
