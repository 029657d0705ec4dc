"""Direct sums on the host, of a signal that is zero beyond its ends.

Rounding error grows with the length of a chain of additions, so long sums are taken in runs.
"""

import math
from typing import Any

import numpy as np

from cuconv._base.dtypes import FLOAT64
from cuconv._base.spec import HostArray
from cuconv._signal.problem import Extent

# With this many products in a row, a call of np.convolve for each row pays for itself.
_ROW_PRODUCTS = 2048
_SPARE_OUTPUTS = 8  # np.convolve is about this many times as fast as a dot product for each output.
_RUN = 256  # Terms that are added one after another.
_DOT_RUN = 2**14  # A dot product may take longer runs, since it has dozens of accumulators.


def direct_sum(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    y = np.zeros([extent.m for extent in extents], x.dtype)
    axes = [axis for axis, extent in enumerate(extents) if extent.convolved]
    outputs = math.prod(extents[axis].m for axis in axes)
    taps = math.prod(extents[axis].k for axis in axes)
    if len(axes) == 1 and x.size and outputs * taps >= _ROW_PRODUCTS and _by_row(extents[axes[0]]):
        _sum_by_row(y, x, h, axes[0], extents[axes[0]])
    elif taps <= outputs:
        _sum_by_tap(y, x, h, extents)
    else:
        _sum_by_output(y, x, h, extents)
    return y


def _is_valid(extent: Extent) -> bool:
    return extent.m == extent.n - extent.k + 1 and extent.first == extent.k - 1


def _by_row(extent: Extent) -> bool:
    """Whether a mode of np.convolve has these outputs, and not very many more."""
    return _is_valid(extent) or _SPARE_OUTPUTS * extent.m >= max(extent.n, extent.k)


def _sum_by_row(y: HostArray, x: HostArray, h: HostArray, axis: int, extent: Extent) -> None:
    valid = _is_valid(extent)
    kept = slice(None) if valid else slice(extent.first, extent.first + extent.m)
    y, x, h = (np.moveaxis(array, axis, -1) for array in (y, x, h))
    x, h = (np.broadcast_to(array, y.shape[:-1] + array.shape[-1:]) for array in (x, h))
    for row in np.ndindex(y.shape[:-1]):
        y[row] = _convolve_row(x[row], h[row], valid)[kept]


def _convolve_row(x: HostArray, h: HostArray, valid: bool) -> HostArray:
    n, k = len(x), len(h)
    if k <= _DOT_RUN or x.dtype.kind not in "fc":
        return np.convolve(x, h, "valid" if valid else "full")
    total = np.zeros(n - k + 1 if valid else n + k - 1, np.result_type(x, FLOAT64))
    for first in range(0, k, _DOT_RUN):
        taps = h[first : first + _DOT_RUN]
        if valid:
            total += np.convolve(x[k - first - len(taps) : n - first], taps, "valid")
        else:
            total[first : first + n + len(taps) - 1] += np.convolve(x, taps)
    return total


def _sum_by_tap(y: HostArray, x: HostArray, h: HostArray, extents: list[Extent]) -> None:
    """Add one shifted copy of the signal for each tap."""
    sums = y
    taps = np.ndindex(*(extent.k if extent.convolved else 1 for extent in extents))
    for count, tap in enumerate(taps):
        if count and count % _RUN == 0:
            if sums is not y:
                y += sums
            sums = np.zeros_like(y)
        cuts = []
        for j, (n, _, m, first, convolved, _) in zip(tap, extents, strict=True):
            begin = max(0, j - first)
            end = max(begin, min(m, n + j - first))
            shifted = slice(begin + first - j, end + first - j)
            cuts.append((slice(begin, end), shifted, slice(j, j + 1)) if convolved else _WHOLE)
        y_cut, x_cut, h_cut = _by_array(cuts)
        sums[y_cut] += x[x_cut] * h[h_cut]
    if sums is not y:
        y += sums


def _sum_by_output(y: HostArray, x: HostArray, h: HostArray, extents: list[Extent]) -> None:
    """Take one dot product for each output."""
    axes = tuple(axis for axis, extent in enumerate(extents) if extent.convolved)
    h = np.flip(h, axes)
    # NumPy adds pairwise only along the axes that are last in memory.
    order = [*(axis for axis in range(y.ndim) if axis not in axes), *axes]
    last = tuple(range(-len(axes), 0))
    for output in np.ndindex(*(extent.m if extent.convolved else 1 for extent in extents)):
        cuts = []
        for i, (n, k, _, first, convolved, _) in zip(output, extents, strict=True):
            start = i + first - (k - 1)
            begin = max(0, -start)
            end = max(begin, min(k, n - start))
            window = slice(start + begin, start + end)
            cuts.append((slice(i, i + 1), window, slice(begin, end)) if convolved else _WHOLE)
        y_cut, x_cut, h_cut = _by_array(cuts)
        products = np.multiply(x[x_cut].transpose(order), h[h_cut].transpose(order), order="C")
        y[y_cut].transpose(order)[...] = products.sum(last, y.dtype, keepdims=True)


_WHOLE = (slice(None),) * 3


def _by_array(cuts: list[tuple[slice, slice, slice]]) -> list[tuple[Any, ...]]:
    """Slices of y, x and h for each axis, as one index for each array."""
    return [(*(cut[array] for cut in cuts), ...) for array in range(3)]
