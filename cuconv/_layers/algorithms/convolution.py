"""Hands a layer with one input channel a group and a long kernel to the signal plans.

That is a batch of signals with a bank of filters. The transforms keep local accuracy.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import is_exact, sum_dtype
from cuconv._layers.geometry import Geometry
from cuconv._planning.cost import Cost, slowdowns
from cuconv._planning.descent import Descent
from cuconv._primitives.epilogue import Addends, apply_epilogue
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer
from cuconv._signal import geometry as signal
from cuconv._signal.algorithms.cost import partition_count
from cuconv._signal.algorithms.overlap_save import MAX_RANK
from cuconv._signal.buckets import local_plan
from cuconv._signal.op import bind_plan

LEAST_TAPS = 32
_SAMPLE_SECONDS = 3e-10  # No transform takes one SM less for a sample.


def as_signals(geometry: Geometry) -> signal.Geometry | None:
    """The layer as signals, without its epilogue. It needs plain steps along every axis."""
    problem, axes, batch, h_offset = geometry.problem, [], [], 0
    if problem.in_channels != 1 or geometry.phase_count != 1 or is_exact(problem.dtype):
        return None
    for axis in geometry.axes:
        ((origin, taps, _),) = axis.phases
        tap_stride = geometry.weight_strides[axis.weight_axis]
        if axis.is_pointwise:
            batch.append(signal.batch_axis(axis.n, axis.x_stride, 0, axis.y_stride))
        elif axis.stride == axis.step == 1 and (axis.dilation == 1 or len(taps) == 1):
            strides = axis.x_stride, taps.step * tap_stride, axis.y_stride
            axes.append(signal.SignalAxis(axis.n, len(taps), axis.m, origin, *strides))
            h_offset += taps.start * tap_stride
        else:
            return None
    if len(axes) > MAX_RANK or math.prod(axis.k for axis in axes) < LEAST_TAPS:
        return None
    outs = problem.out_channels
    x_stride, y_stride = geometry.x_channel_stride, geometry.y_channel_stride
    group_stride, out_stride, _ = geometry.weight_channel_strides
    batch.append(signal.batch_axis(problem.groups, x_stride, group_stride, outs * y_stride))
    batch.append(signal.batch_axis(outs, 0, out_stride, y_stride))
    axes, batch = (sorted(each, key=lambda axis: -abs(axis.y_stride)) for each in (axes, batch))
    dtypes = problem.x_dtype, problem.weight_dtype, problem.dtype
    boundary = problem.boundary or Boundary.CONSTANT  # Zero padding is multiplied like any sample.
    return signal.Geometry(
        tuple(axes), tuple(signal.merged(batch)), *dtypes, h_offset=h_offset, boundary=boundary
    )


@dataclass(frozen=True)
class ConvolutionPlan:
    """The signal planner chooses the transform anew for each bucket, so these plans are equal."""

    geometry: Geometry = field(compare=False)

    def __str__(self) -> str:
        return "a convolution of signals"

    @property
    def has_epilogue(self) -> bool:
        return bool(self.geometry.epilogue)

    @property
    def launches(self) -> int:
        return 2 + self.has_epilogue

    def moved(self, geometry: Geometry, limits: Limits) -> "ConvolutionPlan | None":
        return ConvolutionPlan(geometry) if as_signals(geometry) else None

    def cost(self, limits: Limits) -> Cost:
        signals = as_signals(self.geometry)
        assert signals
        plan = local_plan(signals, limits, "fft")
        works = plan.works(signals.partition(plan.partition))
        costs = [work.cost(limits) for work in works] * partition_count(plan.partition, signals)
        moved = math.prod(signals.shape) * 2 * sum_dtype(signals.y_dtype).itemsize
        second_pass = {"memory": self.has_epilogue * moved * slowdowns(limits)[1]}
        return Cost.total(costs)._replace(serial=second_pass)


def convolution_descents(geometry: Geometry, limits: Limits) -> Iterator[Descent]:
    if signals := as_signals(geometry):
        floor = signals.samples * _SAMPLE_SECONDS / limits.sm_count
        yield Descent(floor, lambda: [ConvolutionPlan(geometry)])


def bind_convolution(
    build: Builder, plan: ConvolutionPlan, x: Buffer, weight: Buffer, addends: Addends, y: Buffer
) -> None:
    geometry, sums = plan.geometry, y
    if plan.has_epilogue and (total := sum_dtype(y.spec.dtype)) != y.spec.dtype:
        # A result is rounded to 16 bits only once, so its sums wait in scratch.
        sums = build.scratch(y.spec.dense_like(total))
        geometry = geometry.dense(total)
    signals = as_signals(geometry)
    assert signals
    bind_plan(build, local_plan(signals, build.limits, "fft"), signals, x, weight, sums)
    apply_epilogue(build, geometry.epilogue, geometry.problem.channel_axis, sums, addends, y)
