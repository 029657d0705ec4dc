"""How the pipeline reaches x and the weights: where they lie, or through layers/repack.cu."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, contiguous_strides, even_part
from cuconv._base.spec import VECTOR_BYTES, Shape
from cuconv._base.symbolic import gcd, larger, smaller
from cuconv._layers.algorithms.tiling import Tiling
from cuconv._layers.geometry import Geometry, LayerAxis, pointwise_axis
from cuconv._runtime.tensor_map import MAP_RANK, MAX_STRIDE_BYTES

AXES = MAP_RANK - 1
COPY_BYTES = 500 << 20  # With this much for copies of x, a call's scratch stays within 512 MiB.
STREAMS = 2  # They take partitions in turn, so that one fills the other's last wave of tasks.


class Source(NamedTuple):
    """An operand as positions along `AXES` axes, each with groups of channels. Counts elements."""

    dtype: DType
    address: int  # Modulo the widest vector.
    offset: int
    shape: Shape
    strides: Shape
    groups: int
    group_stride: int
    channels: int
    channel_stride: int
    boundary: Boundary = Boundary.ZERO

    @property
    def channels_inner(self) -> bool:
        steps = [abs(step) for step, n in zip(self.strides, self.shape, strict=True) if n > 1]
        return all(abs(self.channel_stride) < step for step in steps)

    @property
    def is_mappable(self) -> bool:
        """Whether the TMA can read it where it lies."""
        axes = zip((*self.strides, self.group_stride), (*self.shape, self.groups), strict=True)
        steps = [step * self.dtype.itemsize for step, n in axes if n > 1]
        start = (self.address + self.offset) * self.dtype.itemsize
        return (
            self.channel_stride == 1
            and self.boundary == Boundary.ZERO
            and gcd(VECTOR_BYTES, start, *steps) == VECTOR_BYTES
            and all(0 < step < MAX_STRIDE_BYTES for step in steps)
        )

    @property
    def swapped(self) -> "Source":
        """The same operand, with its first axis and its channels in each other's place."""
        return self._replace(
            shape=(self.channels, *self.shape[1:]),
            strides=(self.channel_stride, *self.strides[1:]),
            channels=self.shape[0],
            channel_stride=self.strides[0],
        )

    def repacked(self, shape: Shape, channels: int) -> "Source":
        """The copy of a box of this shape, in which each group has so many channels."""
        *strides, _ = contiguous_strides((*shape, self.groups * channels))
        return Source(self.dtype, 0, 0, shape, tuple(strides), self.groups, channels, channels, 1)


def sample_source(geometry: Geometry) -> tuple[Source, tuple[LayerAxis, ...]]:
    """x without the samples that a stride always skips, and the layer's `AXES` axes over that."""
    problem, offset = geometry.problem, 0
    axes = [pointwise_axis(1)] * (AXES - len(geometry.axes))
    for axis in geometry.axes:
        step = math.gcd(axis.stride, axis.dilation * (axis.taps > 1))
        origin, first = divmod(axis.phases[0].origin, step)
        if step > 1 and first < axis.n and problem.boundary == Boundary.ZERO:
            offset += first * axis.x_stride
            axis = axis._replace(
                n=ceil_div(axis.n - first, step),
                stride=axis.stride // step,
                dilation=max(axis.dilation // step, 1),
                phases=(axis.phases[0]._replace(origin=origin),),
                x_stride=axis.x_stride * step,
            )
        axes.append(axis)
    positions = tuple(axis.n for axis in axes), tuple(axis.x_stride for axis in axes)
    groups = problem.groups, problem.in_channels * geometry.x_channel_stride
    channels = problem.in_channels, geometry.x_channel_stride
    start = geometry.x_address, offset
    source = Source(problem.x_dtype, *start, *positions, *groups, *channels, problem.boundary)
    return source, tuple(axes)


def result_source(geometry: Geometry, axes: tuple[LayerAxis, ...]) -> Source:
    """y, whose gradient is an operand of the weights'."""
    problem, stride = geometry.problem, geometry.y_channel_stride
    positions = tuple(axis.m for axis in axes), tuple(axis.y_stride for axis in axes)
    channels = problem.groups, problem.out_channels * stride, problem.out_channels, stride
    return Source(problem.dtype, geometry.y_address, 0, *positions, *channels)


def weight_source(geometry: Geometry, axes: tuple[LayerAxis, ...]) -> Source:
    """The positions are the output channels, and the taps of the axes after the first."""
    problem = geometry.problem
    group_stride, out_stride, in_stride = geometry.weight_channel_strides
    taps = [problem.weight_shape[a.weight_axis] if a.weight_axis else 1 for a in axes[1:]]
    strides = [geometry.weight_strides[a.weight_axis] if a.weight_axis else 0 for a in axes[1:]]
    positions = (problem.out_channels, *taps), (out_stride, *strides)
    channels = problem.groups, group_stride, problem.in_channels, in_stride
    return Source(problem.weight_dtype, geometry.weight_address, 0, *positions, *channels)


class Partition(NamedTuple):
    """A box of tiles, and the box of samples that they read."""

    first_tile: Shape
    tiles: Shape
    first_sample: Shape
    shape: Shape


def whole_partition(tiling: Tiling) -> Partition:
    corner = (0,) * AXES
    return Partition(corner, tiling.tiles, corner, tuple(axis.n for axis in tiling.axes))


def cut_partitions(tiling: Tiling, boundary: Boundary, position_bytes: int) -> Iterator[Partition]:
    """One partition, or else some that fit a stream's part of `COPY_BYTES`. None, if no tile does.

    They are cut where they overlap least.
    """

    def pieces(a: int, count: int) -> list[tuple[int, int, int, int]]:
        axis, side, tiles = tiling.axes[a], tiling.outputs[a], tiling.tiles[a]
        firsts = (index * count for index in range(ceil_div(tiles, count)))
        parts = ((first, smaller(count, tiles - first)) for first in firsts)
        return [(*part, *_samples(axis, side, *part, boundary)) for part in parts]

    def size(counts: Shape) -> int:
        """The bytes of a partition that is not at an edge."""
        return position_bytes * math.prod(map(extent, range(AXES), counts))

    def extent(a: int, count: int) -> int:
        axis = tiling.axes[a]
        _, samples = _samples(axis, tiling.outputs[a], 0, count, Boundary.EDGE)
        return smaller(samples, axis.n) if boundary == Boundary.ZERO else samples

    def narrowed(counts: Shape, a: int) -> Shape:
        room = limit * extent(a, counts[a]) // size(counts) - extent(a, 1)
        fitting = 1 + max(room, 0) // (tiling.outputs[a] * tiling.axes[a].stride)
        return (*counts[:a], even_part(tiling.tiles[a], fitting), *counts[a + 1 :])

    counts, limit = tiling.tiles, COPY_BYTES // STREAMS
    is_whole = size(counts) <= COPY_BYTES
    while not is_whole and size(counts) > limit:
        options = [narrowed(counts, a) for a in range(AXES) if counts[a] > 1]
        if not options:
            return
        counts = min(options, key=lambda each: int(size(each)) / int(math.prod(each)))
    for parts in itertools.product(*map(pieces, range(AXES), counts)):
        yield Partition(*zip(*parts, strict=True))


def _samples(
    axis: LayerAxis, side: int, first: int, tiles: int, boundary: Boundary
) -> tuple[int, int]:
    """The first sample under these tiles, and the count. TMA supplies zeros, but needs a sample."""
    low = min(phase.origin for phase in axis.phases) + first * side * axis.stride
    high = max(phase.origin + (len(phase.taps) - 1) * axis.dilation for phase in axis.phases)
    high += (smaller((first + tiles) * side, axis.outputs) - 1) * axis.stride
    if boundary == Boundary.ZERO:
        low, high = (smaller(larger(end, 0), axis.n - 1) for end in (low, high))
    return low, high + 1 - low
