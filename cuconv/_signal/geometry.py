"""A problem laid over its arrays' strides, as kernels see it (see signal/geometry.cuh)."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cuconv._core.boundary import Boundary
from cuconv._core.dtypes import DType
from cuconv._signal.problem import Problem

MAX_BATCH_RANK = 4


class Axis(NamedTuple):
    """y[i] = sum of h[j] * x[i + origin + j] over j < k, for i < m. Strides count elements.

    A batch axis has one tap, and there `h_stride` leads from one output's filter to the next's.
    """

    n: int
    k: int
    m: int
    origin: int
    x_stride: int
    h_stride: int
    y_stride: int


def batch_axis(extent: int, x_stride: int, h_stride: int, y_stride: int) -> Axis:
    return Axis(extent, 1, extent, 0, x_stride, h_stride, y_stride)


UNIT_AXIS = batch_axis(1, 0, 0, 0)


@dataclass(frozen=True, slots=True)
class Geometry:
    """The convolved `axes` (one at least) and the `batch` axes, each outermost first."""

    axes: tuple[Axis, ...]
    batch: tuple[Axis, ...]
    x_dtype: DType
    h_dtype: DType
    y_dtype: DType
    x_offset: int = 0
    h_offset: int = 0
    y_offset: int = 0
    boundary: Boundary = Boundary.ZERO
    fill: Any = 0
    conjugate_taps: bool = False
    conjugate_output: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The outputs along the batch axes and then along the convolved ones."""
        return tuple(axis.m for axis in self.batch + self.axes)

    @property
    def members(self) -> int:
        return math.prod(axis.m for axis in self.batch)

    @property
    def filters(self) -> int:
        return math.prod(axis.m for axis in self.batch if axis.h_stride)

    @property
    def taps(self) -> int:
        return math.prod(axis.k for axis in self.axes)

    @property
    def channels(self) -> tuple[Axis, ...]:
        """The batch axes that lie inside the last convolved axis in the output's memory."""
        step = abs(self.axes[-1].y_stride)
        return tuple(axis for axis in self.batch if abs(axis.y_stride) < step)

    def slab(self, shape: Sequence[int], corner: Sequence[int] | None = None) -> "Geometry":
        """The part of the problem that gives at most `shape` outputs, from `corner` on."""
        rank = len(self.batch)
        old = self.batch + self.axes
        corner = corner or [0] * len(old)
        new = [
            axis._replace(m=min(extent, axis.m - start), origin=axis.origin + start)
            for axis, extent, start in zip(old, shape, corner, strict=True)
        ]
        return replace(
            self,
            axes=tuple(new[rank:]),
            batch=tuple(
                batch_axis(axis.m, axis.x_stride, axis.h_stride, axis.y_stride)
                for axis in new[:rank]
                if axis.m > 1
            ),
            x_offset=self.x_offset + sum(corner[a] * old[a].x_stride for a in range(rank)),
            h_offset=self.h_offset + sum(corner[a] * old[a].h_stride for a in range(rank)),
            y_offset=self.y_offset + sum(i * a.y_stride for i, a in zip(corner, old, strict=True)),
        )

    def slabs(self, shape: Sequence[int]) -> Iterator["Geometry"]:
        """The whole problem, cut into slabs."""
        starts = (range(0, whole, step) for whole, step in zip(self.shape, shape, strict=True))
        return (self.slab(shape, corner) for corner in itertools.product(*starts))


def lay_out(
    problem: Problem, x_strides: Sequence[int], h_strides: Sequence[int], y_strides: Sequence[int]
) -> Geometry:
    """The geometry of a problem with a non-empty result, from its arrays' strides in bytes."""
    axes, batch = [], []
    x_offset = h_offset = 0
    for index in sorted(range(len(y_strides)), key=lambda index: -abs(y_strides[index])):
        n, k, m, first, convolved, flipped = problem.extents[index]
        x_stride = x_strides[index] // problem.x_dtype.itemsize
        h_stride = h_strides[index] // problem.h_dtype.itemsize
        y_stride = y_strides[index] // problem.dtype.itemsize
        if flipped and problem.swapped:
            x_offset, x_stride = x_offset + (n - 1) * x_stride, -x_stride
        # Kernels correlate, so convolving flips the taps once more.
        if (flipped and not problem.swapped) != convolved:
            h_offset, h_stride = h_offset + (k - 1) * h_stride, -h_stride
        if convolved:
            axes.append(Axis(n, k, m, first - (k - 1), x_stride, h_stride, y_stride))
        elif m > 1:
            batch.append(batch_axis(m, x_stride * (n > 1), h_stride * (k > 1), y_stride))

    batch = _merge(batch)
    if not axes:  # A plain product. An axis along which h stays the same is a filter of one tap.
        axes = [batch.pop() if batch and not batch[-1].h_stride else UNIT_AXIS]
    return Geometry(
        axes=tuple(axes),
        batch=tuple(batch),
        x_dtype=problem.x_dtype,
        h_dtype=problem.h_dtype,
        y_dtype=problem.dtype,
        x_offset=x_offset,
        h_offset=h_offset,
        boundary=problem.boundary,
        fill=problem.fill,
        # Kernels do not conjugate x, and need not: conj(x) * h = conj(x * conj(h)).
        conjugate_taps=problem.conjugated,
        conjugate_output=problem.conjugated and problem.swapped,
    )


def _merge(batch: list[Axis]) -> list[Axis]:
    """Join neighbouring batch axes that are one axis in all three arrays."""
    merged: list[Axis] = []
    for axis in batch:
        strides = axis.x_stride, axis.h_stride, axis.y_stride
        if merged and merged[-1] == batch_axis(merged[-1].m, *(s * axis.m for s in strides)):
            merged[-1] = batch_axis(merged[-1].m * axis.m, *strides)
        else:
            merged.append(axis)
    return merged
