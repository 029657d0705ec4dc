"""A lookup layer over the strides of its arrays, and the padded copy of x that most plans make."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape
from cuconv._lut.problem import Problem
from cuconv._primitives.epilogue import Epilogue


class PaddedAxis(NamedTuple):
    """The batch or a spatial axis, as in `Sweep`. Strides count bytes."""

    n: int
    outputs: int
    taps: int
    origin: int
    step: int
    dilation: int
    x_stride: int
    y_stride: int
    weight_stride: int

    @property
    def padded(self) -> int:
        """The samples from the first output's first tap to the last one's last."""
        return (self.outputs - 1) * self.step + (self.taps - 1) * self.dilation + 1


@dataclass(frozen=True)
class Geometry:
    """Strides count bytes."""

    problem: Problem
    x_strides: Shape
    weight_strides: Shape
    epilogue: Epilogue
    y: ArraySpec

    @cached_property
    def axes(self) -> tuple[PaddedAxis, ...]:
        """The batch first, even where there is none."""
        layer = self.problem.layer
        rank, batched = len(layer.sweeps), layer.channel_axis
        members = layer.shape[0] if batched else 1
        strides = self.x_strides[0] * batched, self.y.strides[0] * batched, 0
        spatial = zip(
            *(each[-rank:] for each in (self.x_strides, self.y.strides, self.weight_strides)),
            strict=True,
        )
        axes = [PaddedAxis(members, members, 1, 0, 1, 1, *strides)]
        for (n, m, step, dilation, (phase,), _), strides in zip(layer.sweeps, spatial, strict=True):
            axes.append(PaddedAxis(n, m, len(phase.taps), phase.origin, step, dilation, *strides))
        return tuple(axes)

    @property
    def x_channel_stride(self) -> int:
        return self.x_strides[self.problem.layer.channel_axis]

    @property
    def y_channel_stride(self) -> int:
        return self.y.strides[self.problem.layer.channel_axis]

    @property
    def taps(self) -> int:
        return math.prod(axis.taps for axis in self.axes)

    @property
    def positions(self) -> int:
        """The output positions, over the whole batch."""
        return math.prod(axis.outputs for axis in self.axes)

    @property
    def padded_shape(self) -> Shape:
        return tuple(axis.padded for axis in self.axes)

    @property
    def outputs(self) -> int:
        return math.prod(self.problem.layer.shape)

    def vectors(self, channels: int) -> tuple[int, int]:
        """The vectors of the padded x and of the weights, with this many channels in each."""
        layer = self.problem.layer
        each = layer.groups * ceil_div(layer.in_channels, channels)
        return each * math.prod(self.padded_shape), each * self.taps * layer.out_channels
