"""The public resampling functions. They follow scipy.signal; docs/resampling.md has the details."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from cuconv._base.dtypes import FLOAT64, DType, is_exact, real_dtype, transform_dtype
from cuconv._base.integers import ceil_div
from cuconv._interop.arrays import as_array, check_size, common_device, on_device, readable
from cuconv._interop.exchange import exchanges
from cuconv._resample.dispatch import check_result, run
from cuconv._resample.problem import (
    Extension,
    Problem,
    as_extension,
    as_factor,
    as_fill,
    as_taps,
    check_axis,
    result_dtype,
    state_upfirdn,
)
from cuconv._runtime.device import Array, Device

# NumPy hands these to CuPy for its arrays.
_LEVELS: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
}
_DEFAULT_WINDOW = "kaiser", 5.0
_HALF_LENGTH = 10  # Of a designed filter, in periods of the lower rate.


@exchanges("h", "x")
def upfirdn(
    h: Any,
    x: Any,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: Any = 0,
) -> Array:
    """Upsample, filter and downsample: ``y[i] = sum_j x[j] * h[i * down - j * up]``.

    Parameters
    ----------
    h : array_like
        The filter, 1-D and not empty.
    x : array_like
        The signals, in any layout.
    up, down : int
        At least 1.
    axis : int
        The axis of `x` to filter along.
    mode : str
        How `x` continues past its ends: "constant", "edge", "wrap", "symmetric", "reflect",
        "antisymmetric", "antireflect", "smooth" or "line".
    cval : scalar
        The value past the ends under "constant".

    Returns
    -------
    array
        With ``ceil(((n - 1) * up + len(h)) / down)`` samples along `axis`, in at least single
        precision. It is on the GPU if either array is.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.upfirdn([0.5, 1, 0.5], [2, 4, 8], up=2, mode="edge")
    array([2., 2., 3., 4., 6., 8., 8.])
    """
    (h, h_device), (x, x_device) = as_taps("h", h), as_array("x", x)
    device = common_device(h_device, x_device)
    problem = state_upfirdn(h, x, up, down, axis, mode, cval)
    check_result(problem, x.shape, device)
    with on_device(device):
        return run(device, problem, readable(x, x_device, device), readable(h, h_device, device))


@exchanges("x", "window")
def resample_poly(
    x: Any,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = _DEFAULT_WINDOW,
    padtype: str = "constant",
    cval: Any = None,
) -> Array:
    """Change the sample rate by ``up / down``, through a low-pass filter with no delay.

    Parameters
    ----------
    x : array_like
        The signals, in any layout.
    up, down : int
        At least 1. Their common factor is divided out.
    axis : int
        The axis of `x` to resample.
    window : str, tuple, float or array_like
        A window of `scipy.signal.get_window`, from which a filter is designed and kept. A list or
        an array is the filter itself.
    padtype : str
        A `mode` of `upfirdn`; or "mean", "median", "minimum" or "maximum" to go on at that level.
    cval : scalar, optional
        The value past the ends under "constant"; 0 by default.

    Returns
    -------
    array
        With ``ceil(n * up / down)`` samples along `axis`, on the GPU if either array is.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.resample_poly([2.0, 4.0, 8.0], 2, 1, window=[0.25, 0.5, 0.25], padtype="edge")
    array([2., 3., 4., 6., 8., 8.])
    """
    x, x_device = as_array("x", x)
    up, down = as_factor("up", up, whole=True), as_factor("down", down, whole=True)
    if cval is not None and padtype != "constant":
        raise ValueError(f"cval has no effect when padtype is {padtype!r}. Leave it out.")
    common = math.gcd(up, down)
    up, down = up // common, down // common
    given = isinstance(window, list) or getattr(window, "ndim", 0) > 0
    h, h_device = as_taps("window", window) if given else (None, None)
    device = common_device(x_device, h_device)
    if up == down:
        with on_device(device):
            return readable(x, x_device, device).copy()

    axis = check_axis(axis, x.shape)
    n, taps = x.shape[axis], 2 * _HALF_LENGTH * max(up, down) + 1 if h is None else len(h)
    h_dtype = _design_dtype(x.dtype) if h is None else h.dtype
    level = _LEVELS.get(padtype) if isinstance(padtype, str) else None
    has_float_level = level in (np.mean, np.median) and is_exact(x.dtype)
    dtype = result_dtype(FLOAT64 if has_float_level else x.dtype, h_dtype)
    extension = Extension.CONSTANT if level else as_extension("padtype", padtype, n, (*_LEVELS,))
    ends = extension, as_fill(0 if cval is None else cval, dtype)
    gain = 1 if h is None else up
    problem = Problem(up, down, axis, ceil_div(n * up, down), dtype, (taps - 1) // 2, gain, *ends)
    check_result(problem, x.shape, device)

    with on_device(device):
        if h is None:
            h = _designed(device, taps, up, down, _hashable(window), h_dtype)
        else:
            h = readable(h, h_device, device)
        x = readable(x, x_device, device)
        if level is None or not x.size:
            return run(device, problem, x, h)
        x = x.astype(dtype)
        levels = level(x, axis=axis, keepdims=True)
        x -= levels
        y = run(device, problem, x, h)
        y += levels
        return y


def _design_dtype(x_dtype: DType) -> DType:
    """SciPy designs a filter in the precision of x, but float16 is too coarse for the result."""
    return real_dtype(transform_dtype(x_dtype))


def _hashable(window: Any) -> Any:
    """A window whose parameters are numbers and tuples, so that it can key a cache."""
    if isinstance(window, tuple | list):
        return tuple(map(_hashable, window))
    if not hasattr(window, "shape"):
        return window
    array, device = as_array("window", window)
    if device is not None:
        raise TypeError("the parameters of window must be host values; got a GPU array.")
    return _hashable(array.tolist())


@lru_cache(maxsize=32)
def _designed(
    device: Device | None, taps: int, up: int, down: int, window: Any, dtype: DType
) -> Array:
    check_size((taps,), FLOAT64, None, "the filter", "Use a ratio of smaller integers")
    h = _low_pass(taps, max(up, down), window).astype(dtype) * up
    return h if device is None else device.upload(h, wait=True)


def _low_pass(taps: int, period: int, window: Any) -> Array:
    """As `scipy.signal.firwin` designs it."""
    # To import scipy.signal would add a second to a first call.
    if window == _DEFAULT_WINDOW:
        taper = np.kaiser(taps, window[1])
    else:
        from scipy.signal import get_window

        taper = get_window(window, taps, fftbins=False)
    h = np.sinc((np.arange(taps) - taps // 2) / period) * taper
    return h / h.sum()
