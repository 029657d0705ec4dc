"""Cuts work on the host into blocks that stay in the CPU's cache, and pads each block's samples."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.spec import HostArray


def boxes(shape: Sequence[int], most: int) -> Iterable[Any]:
    """Cut an array into tuples of slices with at most so many elements, last axes whole."""
    if math.prod(shape) <= most:
        return [tuple([slice(0, n) for n in shape])]
    sizes = [max(min(most // math.prod(shape[a + 1 :]), n), 1) for a, n in enumerate(shape)]
    return itertools.product(
        *(
            [slice(start, min(start + size, n)) for start in range(0, n, size)]
            for n, size in zip(shape, sizes, strict=True)
        )
    )


def window(
    x: HostArray,
    samples: Sequence[range | HostArray],
    dtype: DType,
    boundary: Boundary = Boundary.ZERO,
    fill: Any = 0,
) -> HostArray:
    """These samples along each axis of `x`, which goes on past its ends. It is in C order.

    The result may be a view of `x`.
    """
    sources, targets, gathered = list[Any](), [], []
    for axis, (n, wanted) in enumerate(zip(x.shape, samples, strict=True)):
        if type(wanted) is range and (
            boundary <= Boundary.CONSTANT or (wanted.start >= 0 and wanted.stop <= n)
        ):
            start = max(wanted.start, 0)
            stop = max(min(wanted.stop, n), start)
            sources.append(slice(start, stop))
            targets.append(slice(start - wanted.start, stop - wanted.start))
        else:
            sources.append(slice(None))
            targets.append(slice(None))
            gathered.append((len(wanted) / max(n, 1), axis))
    x, shape = x[(*sources, ...)], tuple(map(len, samples))
    for _, axis in sorted(gathered):  # The axes that shrink most go first, which bounds each copy.
        x = _gathered(x, axis, samples[axis], boundary, fill, dtype)
    if x.shape == shape:
        return np.asarray(x, dtype, order="C")
    padded = np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)
    padded[tuple(targets)] = x
    return padded


def sources_of(indices: HostArray, n: int, boundary: Boundary) -> HostArray:
    """Which of n samples stands at each index of the extended axis: for a fill, the nearest."""
    if boundary == Boundary.WRAP:
        return indices % n
    if boundary == Boundary.REFLECT:
        phases = indices % max(2 * n - 2, 1)
        return np.where(phases < n, phases, 2 * n - 2 - phases)
    if boundary == Boundary.SYMMETRIC:
        return np.where(indices % (2 * n) < n, indices, ~indices) % (2 * n)
    return indices.clip(0, n - 1)


def _gathered(
    x: HostArray, axis: int, samples: range | HostArray, boundary: Boundary, fill: Any, dtype: DType
) -> HostArray:
    n, before = x.shape[axis], (slice(None),) * axis
    indices = np.arange(samples.start, samples.stop) if isinstance(samples, range) else samples
    sources: Any = sources_of(indices, n, boundary)
    gathered: HostArray = x[(*before, sources)].astype(dtype, copy=False)
    if boundary <= Boundary.CONSTANT:
        gathered[(*before, sources != indices)] = fill
    return gathered
