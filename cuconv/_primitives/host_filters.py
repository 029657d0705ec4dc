"""SciPy's `ndimage` correlations, with their faults mended around them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT64, wide_dtype
from cuconv._base.lazy import load
from cuconv._base.spec import HostArray
from cuconv._primitives.host_blocks import window

_MODES = {
    Boundary.WRAP: "wrap",
    Boundary.SYMMETRIC: "reflect",
    Boundary.REFLECT: "mirror",
    Boundary.EDGE: "nearest",
}
_EPS, _LARGEST = np.finfo(FLOAT64).eps, np.finfo(FLOAT64).max


def correlate_along(
    x: HostArray,
    taps: HostArray,
    axis: int,
    first: int,
    boundary: Boundary,
    fill: Any,
    y: HostArray,
) -> None:
    """``y[i] = sum_j taps[j] * x[i + first + j]`` for real taps. y may not overlap x."""

    def correlate(x: HostArray, taps: HostArray, y: HostArray, fill: Any = fill) -> None:
        mode, origin = _MODES.get(boundary, "constant"), -(len(taps) // 2) - first
        load("scipy.ndimage").correlate1d(x, taps, axis, y, mode, fill, origin)

    _with_large_taps(correlate, x, taps, y)
    # SciPy adds mirrored samples first, which overflows at the largest number.
    if y.dtype == FLOAT64 and not np.isfinite(y).all() and (abs(x) > _LARGEST / 2).any():
        correlate(x / 2, taps, halves := np.empty(y.shape), fill / 2)
        mended = np.isfinite(halves) & ~np.isfinite(y)
        y[mended] = 2 * halves[mended].clip(-_LARGEST / 2, _LARGEST / 2)


def correlate_dense(
    x: HostArray,
    weights: HostArray,
    firsts: Sequence[int],
    boundary: Boundary,
    fill: Any,
    y: HostArray,
) -> None:
    """The same along all axes. Weights that are zero are left out, and complex ones conjugated."""
    sides = list(zip(x.shape, weights.shape, firsts, strict=True))
    if boundary is Boundary.SYMMETRIC and any(k > 2 * n for n, k, _ in sides):
        # SciPy reads outside an array that is several times shorter than the weights.
        samples = [range(first, first + n + k - 1) for n, k, first in sides]
        padded = window(x, samples, x.dtype, boundary)
        whole = np.empty(padded.shape, y.dtype)
        correlate_dense(padded, weights, firsts, Boundary.EDGE, 0, whole)
        y[...] = whole[tuple(slice(-first, n - first) for n, _, first in sides)]
        return

    def correlate(x: HostArray, weights: HostArray, y: HostArray) -> None:
        origins = [-(k // 2) - first for _, k, first in sides]
        load("scipy.ndimage").correlate(
            x, weights, y, _MODES.get(boundary, "constant"), fill, origins
        )

    _with_large_taps(correlate, x, weights, y)
    if np.isnan(weights).any() and y.dtype.kind in "fc":  # SciPy takes those for zeros.
        y[...] = np.nan


def _with_large_taps(
    correlate: Callable[..., None], x: HostArray, taps: HostArray, y: HostArray
) -> None:
    """SciPy takes a tap, or a difference of mirrored ones, that is below eps for zero."""
    sizes = abs(taps)
    if not 0 < (peak := sizes.max()) < 2**-4 or sizes[sizes > 0].min() > 2**20 * _EPS:
        correlate(x, taps, y)
        return
    scale = np.ldexp(1.0, np.frexp(peak)[1])
    correlate(x, taps / scale, wide := np.empty(y.shape, wide_dtype(y.dtype)))
    y[...] = wide * scale
