"""The public resampling functions. They follow scipy.signal; docs/resampling.md has the details."""

import math
import operator
from collections.abc import Callable
from typing import Any

from cuconv._base.lazy import load
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.adapter import transforming
from cuconv._interop.arrays import as_array, common_device, on_device, spec_of
from cuconv._interop.exchange import described, exchanges, untraced
from cuconv._planning.run import run
from cuconv._primitives.copying import copied, readable
from cuconv._resample.design import DEFAULT_WINDOW, hashable_window
from cuconv._resample.op import RESAMPLE_POLY, RESAMPLING, UPFIRDN, resample
from cuconv._resample.problem import (
    LEVELS,
    as_cval,
    as_factor,
    upfirdn_options,
)
from cuconv._runtime.memory import check_size, keep_if_captured


@untraced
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
    return run(UPFIRDN, upfirdn_options(up, down, axis, mode, cval), (h, x))


@untraced
def resample_poly(
    x: Any,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = DEFAULT_WINDOW,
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
    up, down = as_factor("up", up, whole=True), as_factor("down", down, whole=True)
    if cval is not None and padtype != "constant":
        raise ValueError(f"cval has no effect when padtype is {padtype!r}. Leave it out.")
    if up == down:
        return copied(x)
    common, cval = math.gcd(up, down), as_cval(0 if cval is None else cval)
    is_filter = isinstance(window, list) or getattr(window, "ndim", 0) > 0
    h, window = (window, None) if is_filter else (None, hashable_window(window))
    options = up // common, down // common, operator.index(axis), window, padtype, cval, type(cval)
    if not (isinstance(padtype, str) and padtype in LEVELS):
        return run(RESAMPLE_POLY, options, (x, h))
    if library := transforming(x, h):
        h_spec = None if h is None else ArraySpec(*described("window", h))
        problem, _ = RESAMPLE_POLY.check(options, None, ArraySpec(*described("x", x)), h_spec)
        x, levels = load(library.transforms).less_level(x, padtype, problem)
        return resample(problem, x, h) + levels
    return _about_level(x, h, options, LEVELS[padtype])


@exchanges("x", "window")
def _about_level(x: Any, window: Any, options: Any, find_level: Callable[..., Array]) -> Array:
    x, source = as_array("x", x)
    h, h_source = (None, None) if window is None else as_array("window", window)
    device, h_spec = common_device(source, h_source), None if h is None else spec_of(h)
    problem, (result,) = RESAMPLE_POLY.check(options, device, spec_of(x), h_spec)
    if not x.size:
        return resample(problem, x, h)
    check_size(result, device, remedy=RESAMPLING.remedy)  # type: ignore[arg-type]
    with on_device(device):
        x = readable("x", x, source, device).astype(problem.dtype)
        levels = find_level(x, axis=problem.axis, keepdims=True)
        x -= levels
        y = resample(problem, x, h)
        y += levels
        if device:
            keep_if_captured(device, device.stream(), x, levels)
    return y
