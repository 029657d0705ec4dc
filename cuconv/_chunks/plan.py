"""Chooses the chunks of `convolve_chunked`. Pure: the same call and limits give the same chunks.

Every chunk is the same problem, with padding where it sticks out. So one plan serves all, and its
scratch is known beforehand.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._base.spec import ArraySpec, Shape
from cuconv._chunks.cutting import Span, lags_of
from cuconv._runtime.device import Limits
from cuconv._signal import planner
from cuconv._signal.buckets import plan_for
from cuconv._signal.geometry import lay_out
from cuconv._signal.problem import Channel, Function, Problem, state_problem

GPU_SLOTS = 2  # One chunk goes up while the one before comes down.
_DEFAULT_BYTES = 1 << 30
_MEMORY_FRACTION = 0.8  # The most that any budget counts for.
_AMPLE_BYTES = 160 << 20  # Chunks with more bytes in their three arrays gain little (H200).
_ROW_BYTES = 512  # Starting a row costs the host as much as copying so many.
_FREE_CUT = 1.05
_CUFFT_FACTOR = 2  # A cuFFT plan has more work areas than the one that the planner counts.
_SLACK_BYTES = 16 << 10  # Flags and the rounding of allocations need this much.
_HOST_COPIES = 20  # Around a NaN, the host's transforms peak at this many full convolutions.


class Layout(NamedTuple):
    """How x, h or y lies in memory. `order` has the axes from the outermost."""

    dtype: DType
    order: Shape

    def stored(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in self.order)

    @property
    def axes(self) -> Shape:
        """The transposition from the stored order."""
        return tuple(map(self.order.index, range(len(self.order))))

    def strides(self, shape: Shape) -> Shape:
        strides = contiguous_strides(self.stored(shape), self.dtype.itemsize)
        return tuple(strides[axis] for axis in self.axes)


class Extension(NamedTuple):
    """How x goes on past its ends. Zeros take no part in a sum."""

    boundary: Boundary = Boundary.ZERO
    fill: Any = 0


@dataclass(frozen=True)
class Chunks:
    """Each gives the outputs of one box of this `shape`."""

    spans: tuple[Span, ...]
    layouts: tuple[Layout, Layout, Layout]
    shape: Shape
    limits: Limits | None  # The host has no limits.
    whole: Channel | None
    extension: Extension

    @cached_property
    def counts(self) -> Shape:
        return tuple(
            ceil_div(span.m, side) for span, side in zip(self.spans, self.shape, strict=True)
        )

    def __len__(self) -> int:
        return math.prod(self.counts)

    def boxes(self, index: int) -> tuple[list[range], list[range], list[range]]:
        """Where a chunk lies in x, h and y. Chunks follow each other as x's memory does."""
        places = dict.fromkeys(self.layouts[0].order[::-1], 0)
        for axis in places:
            index, places[axis] = divmod(index, self.counts[axis])
        x, h, y = [], [], []
        for axis, (span, side) in enumerate(zip(self.spans, self.shape, strict=True)):
            y.append(outputs := range(places[axis] * side, (places[axis] + 1) * side))
            is_padded = side < span.m or self.extension.boundary is not Boundary.ZERO
            x.append(span.window(outputs) if is_padded else span.samples(outputs))
            h.append(range(span.k) if span.is_filtered or span.k == 1 else outputs)
        return x, h, y

    @cached_property
    def shapes(self) -> list[Shape]:
        return [tuple(map(len, box)) for box in self.boxes(0)]

    @cached_property
    def problem(self) -> Problem:
        return self.problem_over(*self.boxes(0))

    def problem_over(self, *boxes: Sequence[range]) -> Problem:
        """The problem that these boxes of x, h and y pose, with x as in1."""
        axes = tuple(axis for axis, span in enumerate(self.spans) if span.is_filtered)
        (x, h, y), (x_dtype, h_dtype, _) = boxes, (layout.dtype for layout in self.layouts)
        starts = {a: self.spans[a].position(y[a].start) - x[a].start for a in axes}
        lags = lags_of((range(at, at + len(y[a])), len(h[a])) for a, at in starts.items())
        specs = ArraySpec(tuple(map(len, x)), x_dtype), ArraySpec(tuple(map(len, h)), h_dtype)
        options = Function.CONVOLVE, "full", "auto", axes, "fill", 0, lags, self.whole
        return state_problem(specs[0], specs[1], self.limits is not None, *options)

    @property
    def sizes(self) -> list[int]:
        """The bytes of one chunk's x, h and y."""
        pairs = zip(self.shapes, self.layouts, strict=True)
        return [math.prod(shape) * layout.dtype.itemsize for shape, layout in pairs]

    @property
    def effort(self) -> int:
        """The bytes that the host copies in all, with a charge for each row."""
        moved = sum(self.sizes)
        for shape, layout in zip(self.shapes, self.layouts, strict=True):
            cuts = [place for place, axis in enumerate(layout.order) if self.counts[axis] > 1]
            moved += _ROW_BYTES * math.prod(layout.stored(shape)[: max(cuts, default=0)])
        return moved * len(self)

    @property
    def buffer_bytes(self) -> int:
        return sum(self.sizes) * (GPU_SLOTS if self.limits else 1)

    @cached_property
    def memory(self) -> int:
        """The buffers and the scratch."""
        problem = self.problem
        if self.limits is None:
            full = math.prod(e.n + e.k - 1 if e.convolved else e.m for e in problem.extents)
            return self.buffer_bytes + _HOST_COPIES * full * problem.fft_dtype.itemsize
        x, h, y = map(Layout.strides, self.layouts, self.shapes)
        geometry = lay_out(problem, *problem.operands(x, h), y)
        plan = plan_for(problem, geometry, self.limits)
        scratch: int = plan.scratch_bytes(geometry.partition(plan.partition))
        scratch *= _CUFFT_FACTOR if isinstance(plan, planner.CufftPlan) else 1
        return self.buffer_bytes + scratch + _SLACK_BYTES

    def halves(self) -> Iterator["Chunks"]:
        for axis in self.layouts[0].order:
            if (side := self.shape[axis]) > 1:
                shape = (*self.shape[:axis], ceil_div(side, 2), *self.shape[axis + 1 :])
                yield replace(self, shape=shape)


def choose(
    spans: Sequence[Span],
    layouts: tuple[Layout, Layout, Layout],
    limits: Limits | None,
    whole: Channel | None,
    memory: int | None,
    extension: Extension,
) -> Chunks:
    """The largest chunks that fit `memory` and are worth their size. Some axis is filtered."""
    series = [
        Chunks(tuple(spans), layouts, tuple(span.m for span in spans), limits, whole, extension)
    ]
    while halves := list(series[-1].halves()):
        series.append(min(halves, key=attrgetter("effort")))
    if memory is None:
        memory = max(_DEFAULT_BYTES, 8 * series[-1].memory)
    if limits:
        memory = min(memory, int(limits.memory_bytes * _MEMORY_FRACTION))

    first = 0
    while first + 1 < len(series) and sum(series[first].sizes) > _AMPLE_BYTES:
        if series[first + 1].effort > _FREE_CUT * series[first].effort:
            break
        first += 1
    for chunks in series[first:] + series[:first][::-1]:
        if chunks.buffer_bytes <= memory and chunks.memory <= memory:
            return chunks

    least = min(each.memory for each in series if each.buffer_bytes <= series[-1].memory)
    taps = tuple(span.k if span.is_filtered else 1 for span in spans)
    raise ValueError(
        f"memory={memory} is too small for the halo of a kernel of shape {taps}. The least that "
        f"would do is memory={least}, and several times that is far faster."
    )
