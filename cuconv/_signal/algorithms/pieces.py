"""Plans for a filter whose transform would not fit the GPU: one for each piece of it, added up."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT32, DType, is_half, real_dtype
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer
from cuconv._signal.algorithms import direct_general
from cuconv._signal.algorithms.cost import Work, partition_count, predicted_seconds
from cuconv._signal.algorithms.direct_general import GeneralPlan
from cuconv._signal.algorithms.limbs import InnerPlan, LimbPlan
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.sums import sum_types
from cuconv._signal.geometry import Geometry

_SLOTS = 3  # The scratch holds the sum so far, the next piece's result, and the sum of both.

Inner: TypeAlias = InnerPlan | LimbPlan


@dataclass(frozen=True)
class PiecePlan(SignalPlan):
    method, is_local = "fft", False
    piece: tuple[int, ...]  # A piece has at most these taps along each axis.
    inner: Inner

    def __str__(self) -> str:
        return f"FFT in pieces, of {'x'.join(map(str, self.piece))} taps, by {self.inner}"

    def scratch_bytes(self, geometry: Geometry) -> int:
        largest = _largest(geometry, self.piece)
        sums = _SLOTS * math.prod(geometry.shape) * largest.y_dtype.itemsize
        return sums + self.inner.scratch_bytes(largest.partition(self.inner.partition))

    def works(self, geometry: Geometry) -> list[Work]:
        largest, adding = _largest(geometry, self.piece), _adding(geometry, [0, 1])
        inner = self.inner.works(largest.partition(self.inner.partition))
        inner *= partition_count(self.inner.partition, largest)
        pieces = math.prod(map(ceil_div, (axis.k for axis in geometry.axes), self.piece))
        return [*inner, *_adder(adding).works(adding)] * pieces

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        dtype, size = _sum_dtype(geometry), math.prod(geometry.shape)
        sums = build.scratch(_SLOTS * size * dtype.itemsize, "pieces")
        one, held = direct_general.one(real_dtype(dtype)), list[int]()
        for piece in _pieces(_into_slot(geometry), self.piece):
            if len(held) == 2:
                (free,) = set(range(_SLOTS)) - set(held)
                adding = _adding(replace(_into_slot(geometry), y_offset=free * size), held)
                _adder(adding).bind(build, adding, sums, one, sums)
                held = [free]
            held.append(min(set(range(_SLOTS)) - set(held)))
            if piece.shape != geometry.shape:
                build.clear(sums.part(held[-1] * size * dtype.itemsize, size * dtype.itemsize))
            piece = replace(piece, y_offset=piece.y_offset + held[-1] * size)
            for part in piece.partitions(self.inner.partition):
                # As a buffer, the taps keep no spectrum, for which there would be no room.
                self.inner.bind(build, part, x, build.buffer(h), sums)
        adding = _adding(geometry, held)
        _adder(adding).bind(build, adding, sums, one, y)


def _sum_dtype(geometry: Geometry) -> DType:
    return FLOAT32 if is_half(geometry.y_dtype) else geometry.y_dtype


def _into_slot(geometry: Geometry) -> Geometry:
    return geometry.writing(contiguous_strides(geometry.shape), _sum_dtype(geometry))


def _pieces(geometry: Geometry, piece: Sequence[int]) -> Iterator[Geometry]:
    """A geometry for each piece of the filter, without the outputs that meet only zero padding."""
    starts = (range(0, axis.k, taps) for axis, taps in zip(geometry.axes, piece, strict=True))
    for corner in itertools.product(*starts):
        axes, h_offset, y_offset = [], geometry.h_offset, 0
        for axis, taps, first in zip(geometry.axes, piece, corner, strict=True):
            k, origin = min(taps, axis.k - first), axis.origin + first
            start, stop = 0, axis.m
            if geometry.boundary is Boundary.ZERO:
                start, stop = max(1 - k - origin, 0), min(axis.n - origin, axis.m)
            axes.append(axis._replace(k=k, m=stop - start, origin=origin + start))
            h_offset, y_offset = h_offset + first * axis.h_stride, y_offset + start * axis.y_stride
        if all(axis.m > 0 for axis in axes):
            yield replace(geometry, axes=tuple(axes), h_offset=h_offset, y_offset=y_offset)


def _largest(geometry: Geometry, piece: Sequence[int]) -> Geometry:
    """A piece that needs as long a transform as any does, since no padding shortens it."""
    geometry = _into_slot(geometry)
    axes = (a._replace(k=k, origin=0) for a, k in zip(geometry.axes, piece, strict=True))
    return replace(geometry, axes=tuple(a._replace(n=a.window) for a in axes))


def _adding(geometry: Geometry, slots: list[int]) -> Geometry:
    """The sum of one or two slots as a convolution with ones, into the outputs of `geometry`."""
    size, strides = math.prod(geometry.shape), contiguous_strides(geometry.shape)
    step = (slots[-1] - slots[0]) * size
    sums = direct_general.adding(geometry, strides, len(slots), step, _sum_dtype(geometry))
    return replace(sums, x_offset=slots[0] * size)


def _adder(adding: Geometry) -> GeneralPlan:
    return GeneralPlan(adding.shape, sum_types(adding), 1, 0)


def piece_plans(
    geometry: Geometry,
    partition: tuple[int, ...],
    plans_of: Callable[[Geometry], Sequence[Inner]],
    budget: float,
    limits: Limits,
) -> Iterator[PiecePlan]:
    """Halve the batch, and then the longest run of outputs or of taps, until a plan fits."""
    rank, sides = len(geometry.batch), [*partition, *(axis.k for axis in geometry.axes)]
    while max(sides) > 2:
        longest = max(sides[:rank], default=1)
        axis = sides.index(longest if longest > 1 else max(sides))
        sides[axis] = ceil_div(sides[axis], 2)
        partition, piece = tuple(sides[: len(partition)]), tuple(sides[len(partition) :])
        largest = _largest(part := geometry.partition(partition), piece)
        if largest.samples * largest.y_dtype.itemsize < budget:
            plans = [PiecePlan(partition, piece, inner) for inner in plans_of(largest)]
            # An inner plan's partitions would have to follow each piece's own padding.
            plans = [plan for plan in plans if plan.inner.partition == largest.shape]
            if plans := [plan for plan in plans if plan.scratch_bytes(part) <= budget]:
                yield min(plans, key=lambda plan: predicted_seconds(plan.inner, largest, limits))
                return
