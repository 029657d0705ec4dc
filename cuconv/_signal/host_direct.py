"""Direct sums on the host, a block of outputs at a time.

Rounding error grows with the length of a chain of additions, so long sums are taken in runs.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from operator import mul
from typing import Any, TypeAlias

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT32, FLOAT64, is_half
from cuconv._base.spec import HostArray
from cuconv._primitives.host_blocks import boxes, window
from cuconv._signal.problem import Extent, Problem

_RUN = 256  # Terms that are added one after another.
_DOT_RUN = 2**14  # A dot product may take longer runs, since it has dozens of accumulators.
# A block has an eighth of the outputs, which bounds the memory, or else a size between these.
_LEAST_BLOCK_BYTES, _MOST_BLOCK = 2**14, 2**16
# A NumPy call, an output of np.correlate and a ufunc's product cost so many products of a dot.
_CALL, _OUTPUT, _UFUNC_PRODUCT = 5000, 20, 4

# Each takes a block's padded samples, its reversed taps, its shape and the convolved axes.
_Sum: TypeAlias = Callable[[HostArray, HostArray, list[int], list[int]], HostArray]


def direct_sum(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    """The convolution of operands that have been flipped and conjugated as the problem says."""
    dtype, axes = FLOAT32 if is_half(problem.dtype) else problem.dtype, list(problem.axes)
    if not h.size or not (x.size or problem.fill):
        return np.zeros(problem.shape, problem.dtype)
    flips: Any = [slice(None, None, -1 if extent.convolved else 1) for extent in problem.extents]
    h, y = h[(*flips, ...)].astype(dtype, order="C"), np.empty(problem.shape, problem.dtype)
    # Zero padding is no sample, so it must not turn a tap that is not finite into NaN.
    avoids_padding = problem.boundary is Boundary.ZERO and not _is_finite(h)
    most = max(min(y.size // 8, _MOST_BLOCK), _LEAST_BLOCK_BYTES // dtype.itemsize, h.size)
    for box in boxes(y.shape, most):
        samples, cuts = zip(*map(_reach, problem.extents, box), strict=True) if box else ((), ())
        taps, shape = h[(*cuts, ...)], [cut.stop - cut.start for cut in box]
        block = window(x, samples, dtype, problem.boundary, problem.fill)
        if avoids_padding:
            real = window(np.broadcast_to(True, x.shape), samples, np.dtype(bool))
            y[box] = _by_taps(block, taps, shape, axes, real)
        else:
            y[box] = _cheapest(block, taps, shape, axes)(block, taps, shape, axes)
    return y


def _is_finite(h: HostArray) -> bool:
    return h.dtype.kind in "biu" or (h.dtype.kind != "O" and bool(np.isfinite(h).all()))


def _reach(extent: Extent, outputs: slice) -> tuple[range, slice]:
    """The samples and the taps that these outputs meet."""
    n, k, _, first, convolved, _ = extent
    if convolved:
        return range(first + outputs.start - (k - 1), first + outputs.stop), slice(None)
    samples = range(outputs.start, outputs.stop) if n > 1 else range(1)
    return samples, outputs if k > 1 else slice(None)


def _cheapest(x: HostArray, h: HostArray, shape: list[int], axes: list[int]) -> _Sum:
    taps, outputs = math.prod([h.shape[a] for a in axes]), math.prod(shape)
    places, products = math.prod([shape[a] for a in axes]), _UFUNC_PRODUCT * taps * outputs
    costs = {_by_taps: 3 * _CALL * taps + products, _by_outputs: 4 * _CALL * places + products}
    if axes and x.dtype.kind not in "bO":
        run, filters = h.shape[axes[-1]], h.size // taps
        line = outputs // places * math.prod([x.shape[a] for a in axes])
        each = run + _OUTPUT * (run > 11 or x.dtype.kind != "f")  # NumPy unrolls 11 taps or fewer.
        costs[_by_lines] = taps // run * (_CALL * filters + (line - filters * run) * each)
    return min(costs, key=costs.__getitem__)


def _by_lines(x: HostArray, h: HostArray, shape: list[int], axes: list[int]) -> HostArray:
    """Correlate the block as one line with each row of taps, and drop what spans two rows."""
    if x.ndim == 1:
        return _correlated(x, h)
    own = [axis for axis in range(x.ndim) if axis not in axes and h.shape[axis] > 1]
    order = own + [a for a in range(x.ndim) if a not in own and a not in axes] + axes
    x, h, y = x.transpose(order), h.transpose(order), np.empty(shape, x.dtype)
    results, x = y.transpose(order), np.broadcast_to(x, h.shape[: len(own)] + x.shape[len(own) :])
    for member in np.ndindex(h.shape[: len(own)]):
        signal, taps = np.ascontiguousarray(x[member]), h[member]
        steps = [stride // x.itemsize for stride in signal.strides]
        line, kept = signal.ravel(), results[member].shape
        span = sum((m - 1) * step for m, step in zip(kept, steps, strict=True)) + taps.shape[-1]
        starts = (sum(map(mul, row, steps)) for row in np.ndindex(taps.shape[:-1]))
        rows = zip(starts, taps.reshape(-1, taps.shape[-1]), strict=True)
        total = _added(_correlated(line[start : start + span], row) for start, row in rows)
        results[member] = np.ndarray(kept, x.dtype, total, strides=signal.strides)
    return y


def _correlated(x: HostArray, h: HostArray) -> HostArray:
    if (k := len(h)) <= _DOT_RUN or x.dtype.kind not in "fc":
        return np.correlate(x, h.conj(), "valid")  # np.correlate conjugates the taps.
    total = np.zeros(len(x) - k + 1, np.result_type(x, FLOAT64))
    for first in range(0, k, _DOT_RUN):
        taps = h[first : first + _DOT_RUN]
        total += _correlated(x[first : first + len(total) + len(taps) - 1], taps)
    return total.astype(x.dtype)


def _added(terms: Iterator[HostArray]) -> HostArray:
    """The sum of new arrays, in runs."""
    total = None
    for run in terms:
        for term in itertools.islice(terms, _RUN - 1):
            run += term
        total = run if total is None else total + run
    assert total is not None
    return total


def _by_taps(
    x: HostArray, h: HostArray, shape: list[int], axes: list[int], real: HostArray | None = None
) -> HostArray:
    """Add one shifted copy of the signal for each tap. Only the `real` samples count."""

    def product(tap: tuple[int, ...]) -> HostArray:
        x_cut, h_cut = _cuts(x.ndim, axes, tap, shape), _cuts(x.ndim, axes, tap, [1] * x.ndim)
        products = np.zeros(shape, x.dtype)
        np.multiply(x[x_cut], h[h_cut], products, where=real is None or real[x_cut])
        return products

    return _added(map(product, np.ndindex(*(h.shape[axis] for axis in axes))))


def _by_outputs(x: HostArray, h: HostArray, shape: list[int], axes: list[int]) -> HostArray:
    """Take one dot product for each output."""
    # NumPy adds pairwise only along the axes that are last in memory.
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    y, last = np.empty(shape, x.dtype), tuple(range(-len(axes), 0))
    for output in np.ndindex(*(shape[axis] for axis in axes)):
        samples = x[_cuts(x.ndim, axes, output, h.shape)]
        products = np.multiply(samples.transpose(order), h.transpose(order), order="C")
        sums = products.sum(last, y.dtype, keepdims=True)
        y[_cuts(x.ndim, axes, output, [1] * x.ndim)].transpose(order)[...] = sums
    return y


def _cuts(rank: int, axes: list[int], starts: Sequence[int], sizes: Sequence[int]) -> Any:
    cuts = [slice(None)] * rank
    for axis, start in zip(axes, starts, strict=True):
        cuts[axis] = slice(start, start + sizes[axis])
    return (*cuts, ...)
