"""Plans for a filter whose transform would not fit the GPU: one for each piece of it, added up."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT32, DType, is_half
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._base.spec import ArraySpec
from cuconv._primitives.rows import stretch
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer
from cuconv._signal.algorithms.cost import Work, partition_count, predicted_seconds
from cuconv._signal.algorithms.limbs import InnerPlan, LimbPlan
from cuconv._signal.algorithms.partials import add_partials, adding_work
from cuconv._signal.algorithms.partitioned import PartitionedPlan
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.geometry import Geometry

_SLOTS = 2  # The scratch holds the sum so far, and the next piece's result.

Inner: TypeAlias = InnerPlan | PartitionedPlan | LimbPlan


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
        largest = _largest(geometry, self.piece)
        inner = self.inner.works(largest.partition(self.inner.partition))
        inner *= partition_count(self.inner.partition, largest)
        pieces = math.prod(map(ceil_div, (axis.k for axis in geometry.axes), self.piece))
        return [*inner, adding_work(geometry, _SLOTS, largest.y_dtype)] * pieces

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        slot = _into_slot(geometry)
        size, itemsize = math.prod(geometry.shape), slot.y_dtype.itemsize
        sums = build.scratch(ArraySpec.dense((_SLOTS, size), slot.y_dtype), "pieces")
        pieces, strides = list(_pieces(slot, self.piece)), contiguous_strides(geometry.shape)
        for index, piece in enumerate(pieces):
            target = sums.part(min(index, 1) * size * itemsize, size * itemsize)
            if piece.shape != geometry.shape:
                build.clear(target)
            for part in piece.partitions(self.inner.partition):
                # As a buffer, the taps keep no spectrum, for which there would be no room.
                self.inner.bind(build, part, x, build.buffer(h), target)
            if 0 < index < len(pieces) - 1:
                add_partials(build, slot, sums, strides, sums)
        add_partials(
            build, geometry, stretch(sums, 0, min(len(pieces), _SLOTS), axis=0), strides, y
        )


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
