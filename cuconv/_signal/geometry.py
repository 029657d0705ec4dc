"""A problem laid over its arrays' strides, as kernels see it (see signal/geometry.cuh)."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._signal.problem import Problem

MAX_BATCH_RANK = 8


class SignalAxis(NamedTuple):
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

    @property
    def window(self) -> int:
        """The samples that the outputs meet, those of the extension included."""
        return self.m + self.k - 1

    @property
    def lead(self) -> int:
        """The samples of the window that lie before the signal."""
        return max(-self.origin, 0)

    @property
    def wrapped(self) -> int:
        """The least circle for zero padding, where the zeros after the signal serve as its lead."""
        return max(self.n + self.lead, self.window - self.lead)


def batch_axis(extent: int, x_stride: int, h_stride: int, y_stride: int) -> SignalAxis:
    return SignalAxis(extent, 1, extent, 0, x_stride, h_stride, y_stride)


UNIT_AXIS = batch_axis(1, 0, 0, 0)


@dataclass(frozen=True, slots=True)
class Geometry:
    """The convolved `axes` (one at least) and the `batch` axes, each outermost first."""

    axes: tuple[SignalAxis, ...]
    batch: tuple[SignalAxis, ...]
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
    cyclic: bool = False  # Whether the first axis is a circle. Only a transform makes such one.
    whole: tuple[int, ...] = ()  # The taps may be the first piece of a filter of this shape.
    is_guarded: bool = True  # Whether the values are the caller's: of any size, and perhaps NaN.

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
    def samples(self) -> int:
        """The samples in the windows of all members of the batch."""
        return self.members * math.prod(axis.window for axis in self.axes)

    @property
    def channels(self) -> tuple[SignalAxis, ...]:
        """The batch axes that lie inside the last convolved axis in the output's memory."""
        step = abs(self.axes[-1].y_stride)
        return tuple(axis for axis in self.batch if abs(axis.y_stride) < step)

    @property
    def memory_order(self) -> list[int]:
        """The indices of `shape`, from the outermost in the output's memory."""
        strides = [abs(axis.y_stride) for axis in self.batch + self.axes]
        return sorted(range(len(strides)), key=lambda index: -strides[index])

    def trimmed(self) -> "Geometry":
        """This geometry without the samples that no output meets."""
        axes, x_offset = [], self.x_offset
        for axis in self.axes:
            start, stop = max(axis.origin, 0), min(axis.origin + axis.window, axis.n)
            if self.boundary <= Boundary.CONSTANT or stop - start == axis.window:
                x_offset += start * axis.x_stride
                axis = axis._replace(n=max(stop - start, 0), origin=axis.origin - start)
            axes.append(axis)
        return replace(self, axes=tuple(axes), x_offset=x_offset)

    def by_filter(self) -> "Geometry":
        """This geometry with the members that share a filter together, so a cache can serve it."""
        inner = len(self.batch) - len(self.channels)
        outer = sorted(self.batch[:inner], key=lambda axis: not axis.h_stride)
        return replace(self, batch=(*outer, *self.batch[inner:]))

    def distinct_signals(self) -> "Geometry":
        """This geometry with each signal once, however many filters it meets."""
        batch = (axis._replace(m=axis.m if axis.x_stride else 1) for axis in self.batch)
        return replace(self, batch=tuple(batch))

    def reversed_taps(self) -> "Geometry":
        """Each filter as a signal to copy, backwards because a product of spectra convolves."""
        return Geometry(
            axes=tuple(SignalAxis(a.k, 1, a.k, 0, -a.h_stride, 0, 0) for a in self.axes),
            batch=tuple(batch_axis(a.m if a.h_stride else 1, a.h_stride, 0, 0) for a in self.batch),
            x_dtype=self.h_dtype,
            h_dtype=self.h_dtype,
            y_dtype=self.y_dtype,
            x_offset=self.h_offset + sum((axis.k - 1) * axis.h_stride for axis in self.axes),
            conjugate_output=self.conjugate_taps,
            is_guarded=self.is_guarded,
        )

    def numbering(self, *, signals: bool = False, filters: bool = False) -> list[int]:
        """Strides that follow `shape`, by which a kernel finds its signal/range_flags.cuh.

        They count the distinct signals or filters. With both, the filters count from bit 32.
        """
        strides, rank = [0] * len(self.shape), len(self.batch)
        steps = signals * self.is_guarded, filters * self.is_guarded << 32 * signals
        for step, name in zip(steps, ("x_stride", "h_stride"), strict=True):
            for index in reversed(range(rank)):
                if getattr(self.batch[index], name):
                    strides[index] += step
                    step *= self.batch[index].m
        return strides

    def numbered(self, strides: Sequence[int]) -> "Geometry":
        """This geometry with a `numbering` in the place of h, for a kernel that reads no taps."""
        axes = [
            a._replace(h_stride=s) for a, s in zip(self.batch + self.axes, strides, strict=True)
        ]
        return replace(self._over(axes), h_offset=0)

    def reading(self, strides: Sequence[int], dtype: DType) -> "Geometry":
        """This geometry with x in a scratch array. `strides` follow `shape`."""
        axes = [
            a._replace(x_stride=s) for a, s in zip(self.batch + self.axes, strides, strict=True)
        ]
        return replace(self._over(axes), x_dtype=dtype, x_offset=0)

    def writing(self, strides: Sequence[int], dtype: DType) -> "Geometry":
        """This geometry with y in a scratch array."""
        axes = [
            a._replace(y_stride=s) for a, s in zip(self.batch + self.axes, strides, strict=True)
        ]
        return replace(self._over(axes), y_dtype=dtype, y_offset=0)

    def _over(self, axes: list[SignalAxis]) -> "Geometry":
        rank = len(self.batch)
        return replace(self, batch=tuple(axes[:rank]), axes=tuple(axes[rank:]))

    def partition(self, shape: Sequence[int], corner: Sequence[int] | None = None) -> "Geometry":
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
                for axis, extent in zip(new[:rank], shape, strict=False)
                if extent > 1
            ),
            x_offset=self.x_offset + sum(corner[a] * old[a].x_stride for a in range(rank)),
            h_offset=self.h_offset + sum(corner[a] * old[a].h_stride for a in range(rank)),
            y_offset=self.y_offset + sum(i * a.y_stride for i, a in zip(corner, old, strict=True)),
        )

    def partitions(self, shape: Sequence[int]) -> Iterator["Geometry"]:
        """The whole problem, cut into partitions."""
        counts = map(ceil_div, self.shape, shape)
        starts = (range(0, n * step, step) for n, step in zip(map(int, counts), shape, strict=True))
        return (self.partition(shape, corner) for corner in itertools.product(*starts))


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
            axes.append(SignalAxis(n, k, m, first - (k - 1), x_stride, h_stride, y_stride))
        else:
            batch.append(batch_axis(m, x_stride * (n > 1), h_stride * (k > 1), y_stride))

    batch = merged(batch)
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


def merged(batch: Iterable[SignalAxis]) -> list[SignalAxis]:
    """Join neighbouring batch axes that are one axis in all three arrays, and drop those of 1."""
    axes: list[SignalAxis] = []
    for axis in batch:
        strides = axis.x_stride, axis.h_stride, axis.y_stride
        if axis.m == 1:
            continue
        if axes and axes[-1] == batch_axis(axes[-1].m, *(s * axis.m for s in strides)):
            axes[-1] = batch_axis(axes[-1].m * axis.m, *strides)
        else:
            axes.append(axis)
    return axes


class DenseArray(NamedTuple):
    """A contiguous scratch array."""

    strides: tuple[int, ...]
    size: int

    @classmethod
    def of(cls, extents: Sequence[int], order: Sequence[int]) -> "DenseArray":
        """`order` lists the axes from the outermost."""
        strides, size = [0] * len(extents), 1
        for index in reversed(order):
            strides[index], size = size, size * extents[index]
        return cls(tuple(strides), size)
