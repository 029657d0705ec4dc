"""Designs the low-pass filter of `resample_poly`."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import FLOAT64, DType, real_dtype, transform_dtype
from cuconv._base.lazy import load
from cuconv._base.spec import ArraySpec
from cuconv._interop.arrays import as_array
from cuconv._runtime.memory import Table, check_size

DEFAULT_WINDOW = "kaiser", 5.0
_HALF_LENGTH = 10  # The filter spans this many periods of the lower rate on each side.


class Design(NamedTuple):
    up: int
    down: int
    window: Any  # As `hashable_window` gives it.
    dtype: DType

    @classmethod
    def for_signal(cls, up: int, down: int, window: Any, x_dtype: DType) -> "Design":
        """SciPy designs a filter in the precision of x, but float16 would be too coarse."""
        return cls(up, down, window, real_dtype(transform_dtype(x_dtype)))

    @property
    def taps(self) -> int:
        return 2 * _HALF_LENGTH * max(self.up, self.down) + 1


def hashable_window(window: Any) -> Any:
    """A window whose parameters are numbers and tuples, so that it can key a cache."""
    if window is DEFAULT_WINDOW:
        return window
    if isinstance(window, tuple | list):
        return tuple(map(hashable_window, window))
    if not hasattr(window, "shape"):
        return window
    array, device = as_array("window", window)
    if device is not None:
        raise TypeError("the parameters of window must be host values; got a GPU array.")
    return hashable_window(array.tolist())


@lru_cache(maxsize=32)
def designed(design: Design) -> Table:
    """As `scipy.signal.firwin` designs it."""
    (up, down, window, dtype), taps = design, design.taps
    check_size(ArraySpec((taps,), FLOAT64), None, "the filter", "Use a ratio of smaller integers")
    if window == DEFAULT_WINDOW:  # To import scipy.signal would add a second to a first call.
        taper = np.kaiser(taps, window[1])
    else:
        taper = load("scipy.signal").get_window(window, taps, fftbins=False)
    h = np.sinc((np.arange(taps) - taps // 2) / max(up, down)) * taper
    return Table.of((h / h.sum()).astype(dtype) * up)
