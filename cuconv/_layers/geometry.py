"""A layer over the strides of its arrays, with as few axes as will describe it."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._base.spec import VECTOR_BYTES, ArraySpec, Shape
from cuconv._base.symbolic import gcd
from cuconv._layers.problem import Problem
from cuconv._layers.sweeps import Phase
from cuconv._primitives.epilogue import Epilogue
from cuconv._runtime.device import SECTOR_BYTES

_POINTWISE = (Phase(0, range(1)),)


class LayerAxis(NamedTuple):
    """A batch or spatial axis. Strides count elements, and the rest is as in `Sweep`."""

    n: int
    m: int
    stride: int
    dilation: int
    phases: tuple[Phase, ...]
    step: int
    x_stride: int
    y_stride: int
    weight_axis: int = 0  # A pointwise axis ignores this, since its only tap is the 0th.

    @property
    def taps(self) -> int:
        """The most of any phase."""
        phases = self.phases
        return max([len(phase.taps) for phase in phases]) if phases[1:] else len(phases[0].taps)

    @property
    def outputs(self) -> int:
        """The most of any phase."""
        return ceil_div(self.m - self.phases[0].first, self.step)

    @property
    def output_stride(self) -> int:
        """The stride in y from one output of a phase to its next."""
        return self.y_stride * self.step

    @property
    def is_pointwise(self) -> bool:
        """Whether each output is made from the sample in the same place."""
        if self.phases != _POINTWISE or self.m != self.n:
            return False
        return self.stride == self.step == 1 or self.n == 1


def pointwise_axis(n: int, x_stride: int = 0, y_stride: int = 0) -> LayerAxis:
    return LayerAxis(n, n, 1, 1, _POINTWISE, 1, x_stride, y_stride)


@dataclass(frozen=True)
class Geometry:
    """Strides count elements. So do the addresses, which are modulo the widest vector."""

    problem: Problem
    axes: tuple[LayerAxis, ...]
    x_channel_stride: int
    y_channel_stride: int
    weight_strides: Shape
    epilogue: Epilogue
    x_address: int
    weight_address: int
    y_address: int

    @cached_property
    def channels_inner(self) -> bool:
        """Whether neighbouring threads should read neighbouring channels."""
        steps = [abs(axis.x_stride) for axis in self.axes if axis.x_stride]
        return self.x_channel_stride != 0 and all(abs(self.x_channel_stride) < n for n in steps)

    @property
    def weight_channel_strides(self) -> tuple[int, int, int]:
        """The strides between groups, between output channels, and between input channels."""
        first, second = self.weight_strides[:2]
        if self.problem.transposed:
            return self.problem.in_channels * first, second, first
        return self.problem.out_channels * first, first, second

    @cached_property
    def phase_count(self) -> int:
        return math.prod(len(axis.phases) for axis in self.axes)

    def has_axes_of(self, other: "Geometry") -> bool:
        """Whether a plan for one can serve the other, as far as their axes go."""
        own, others = ([(a.weight_axis, a.phases) for a in each.axes] for each in (self, other))
        return own == others and self.channels_inner == other.channels_inner

    def phases(self) -> Iterator[tuple[Phase, ...]]:
        """Each combination of the axes' phases."""
        return itertools.product(*(axis.phases for axis in self.axes))

    @cached_property
    def misaligned_y_bytes(self) -> float:
        """The bytes of y in rows that begin inside a sector of memory."""
        itemsize = self.problem.dtype.itemsize
        strides = self.y_channel_stride, *(axis.y_stride for axis in self.axes)
        step = math.gcd(SECTOR_BYTES, *(each * itemsize for each in strides if abs(each) != 1))
        return math.prod(self.problem.shape) * itemsize * (1 - step / SECTOR_BYTES)

    def y_offset(self, phases: tuple[Phase, ...]) -> int:
        return sum(p.first * a.y_stride for a, p in zip(self.axes, phases, strict=True))

    def dense(self, dtype: DType) -> "Geometry":
        """This geometry with a new y of this dtype, whose axes have the same order in memory."""
        channels = self.problem.groups * self.problem.out_channels
        sides = [(self.y_channel_stride, channels), *((a.y_stride, a.m) for a in self.axes)]
        order = sorted(range(len(sides)), key=lambda index: -abs(sides[index][0]))
        strides = dict(zip(order, contiguous_strides([sides[i][1] for i in order]), strict=True))
        return replace(
            self,
            problem=replace(self.problem, dtype=dtype),
            axes=tuple(a._replace(y_stride=strides[i]) for i, a in enumerate(self.axes, 1)),
            y_channel_stride=strides[0],
            y_address=0,
        )

    def x_channel_run(self, most: int) -> int:
        """The longest aligned vector of channels, up to `most`, that can be read anywhere."""
        if self.x_channel_stride != 1:
            return 1
        return gcd(most, self.x_address, *(axis.x_stride for axis in self.axes))

    def y_channel_run(self, most: int) -> int:
        if self.y_channel_stride != 1:
            return 1
        return gcd(most, self.y_address, *(axis.y_stride for axis in self.axes))

    def x_column_run(self, most: int) -> int:
        """The longest such vector along the last axis. It lies wholly in x or wholly in padding."""
        *outer, last = self.axes
        if last.x_stride != 1 or self.problem.boundary:
            return 1
        strides = (axis.x_stride for axis in outer)
        return gcd(most, self.x_address, last.n, self.x_channel_stride, *strides)

    @property
    def has_adjacent_phases(self) -> bool:
        """Whether each two phases along the last axis can be stored as one vector."""
        phases = len(self.axes[-1].phases)
        fits = self.y_column_run(min(2, VECTOR_BYTES // self.problem.dtype.itemsize))
        return fits == 2 and phases == self.axes[-1].step and phases % 2 == 0

    def y_column_run(self, most: int) -> int:
        *outer, last = self.axes
        if last.y_stride != 1:
            return 1
        strides = (axis.y_stride for axis in outer)
        return gcd(most, self.y_address, last.m, self.y_channel_stride, *strides)


def lay_out(
    problem: Problem, x: ArraySpec, weight: ArraySpec, epilogue: Epilogue, y: ArraySpec
) -> Geometry:
    """The geometry of a problem that has products. The strides given here count bytes."""
    channel_axis, sweeps = problem.channel_axis, problem.sweeps
    x_size, y_size = problem.x_dtype.itemsize, problem.dtype.itemsize
    x_strides = _in_elements(x.strides, problem.x_shape, x_size)
    y_strides = _in_elements(y.strides, problem.shape, y_size)

    axes = [pointwise_axis(problem.shape[0], x_strides[0], y_strides[0])] * channel_axis
    for index, sweep in enumerate(sweeps):
        strides = x_strides[channel_axis + 1 + index], y_strides[channel_axis + 1 + index]
        axes.append(LayerAxis(*sweep, *strides, 2 + index))
    return Geometry(
        problem,
        _fold(axes),
        x_strides[channel_axis],
        y_strides[channel_axis],
        _in_elements(weight.strides, problem.weight_shape, x_size),
        epilogue,
        x.misalignment // x_size,
        weight.misalignment // x_size,
        y.misalignment // y_size,
    )


def _in_elements(strides: Shape, shape: Shape, itemsize: int) -> Shape:
    """An axis of one element has no stride, whatever its array says."""
    return tuple(step // itemsize if n > 1 else 0 for step, n in zip(strides, shape, strict=True))


def _fold(axes: list[LayerAxis]) -> tuple[LayerAxis, ...]:
    """Drop pointwise axes of one sample, and join neighbouring ones that are one axis in memory."""
    folded: list[LayerAxis] = []
    for axis in axes:
        if axis.is_pointwise:
            n = axis.n
            if n == 1:
                continue
            outer_strides = n * axis.x_stride, n * axis.y_stride
            if folded and folded[-1] == pointwise_axis(folded[-1].n, *outer_strides):
                n *= folded.pop().n
            axis = pointwise_axis(n, axis.x_stride, axis.y_stride)
        folded.append(axis)
    return tuple(folded) or (pointwise_axis(1),)
