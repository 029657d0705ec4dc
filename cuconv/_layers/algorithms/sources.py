"""How the pipeline reaches x and the weights: where they lie, or through layers/repack.cu."""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, contiguous_strides, even_part
from cuconv._base.spec import VECTOR_BYTES, Shape
from cuconv._layers.algorithms.tiling import Tiling
from cuconv._layers.geometry import Geometry, LayerAxis, pointwise_axis
from cuconv._runtime.tensor_map import MAP_RANK, MAX_STRIDE_BYTES

AXES = MAP_RANK - 1
COPY_BYTES = 500 << 20  # With this much for copies of x, a call's scratch stays within 512 MiB.
STREAMS = (
    2  # Streams that take partitions in turn, so that one fills the other's last wave of tasks.
)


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
        return abs(self.channel_stride) < min(steps, default=math.inf)

    @property
    def is_mappable(self) -> bool:
        """Whether the TMA can read it where it lies."""
        axes = zip((*self.strides, self.group_stride), (*self.shape, self.groups), strict=True)
        steps = [step * self.dtype.itemsize for step, n in axes if n > 1]
        start = (self.address + self.offset) * self.dtype.itemsize
        return (
            self.channel_stride == 1
            and self.boundary == Boundary.ZERO
            and math.gcd(start, *steps) % VECTOR_BYTES == 0
            and all(0 < step < MAX_STRIDE_BYTES for step in steps)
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

    tiles: tuple[range, ...]
    samples: tuple[range, ...]

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.samples))


def whole_partition(tiling: Tiling) -> Partition:
    return Partition(tuple(map(range, tiling.tiles)), tuple(range(axis.n) for axis in tiling.axes))


def cut_partitions(tiling: Tiling, boundary: Boundary, position_bytes: int) -> Iterator[Partition]:
    """One partition, or else some that fit a stream's part of `COPY_BYTES`. None, if no tile does.

    They are cut where they overlap least.
    """

    def pieces(a: int, count: int) -> list[tuple[range, range]]:
        axis, side, tiles = tiling.axes[a], tiling.outputs[a], range(tiling.tiles[a])
        parts = (tiles[first : first + count] for first in tiles[::count])
        return [(part, _samples(axis, side, part, boundary)) for part in parts]

    def size(counts: Shape) -> int:
        """The bytes of a partition that is not at an edge."""
        return position_bytes * math.prod(map(extent, range(AXES), counts))

    @cache
    def extent(a: int, count: int) -> int:
        axis = tiling.axes[a]
        samples = len(_samples(axis, tiling.outputs[a], range(count), Boundary.EDGE))
        return min(samples, axis.n) if boundary == Boundary.ZERO else samples

    def narrowed(counts: Shape, a: int) -> Shape:
        room = limit * extent(a, counts[a]) // size(counts) - extent(a, 1)
        fitting = 1 + max(room, 0) // (tiling.outputs[a] * tiling.axes[a].stride)
        return (*counts[:a], even_part(tiling.tiles[a], fitting), *counts[a + 1 :])

    counts = tiling.tiles
    limit = COPY_BYTES if size(counts) <= COPY_BYTES else COPY_BYTES // STREAMS
    while size(counts) > limit:
        options = [narrowed(counts, a) for a in range(AXES) if counts[a] > 1]
        if not options:
            return
        counts = min(options, key=lambda each: size(each) / math.prod(each))
    for parts in itertools.product(*map(pieces, range(AXES), counts)):
        yield Partition(*zip(*parts, strict=True))


def _samples(axis: LayerAxis, side: int, tiles: range, boundary: Boundary) -> range:
    """The samples under these tiles. TMA supplies the zeros, but needs one sample to map."""
    low = min(phase.origin for phase in axis.phases) + tiles.start * side * axis.stride
    high = max(phase.origin + (len(phase.taps) - 1) * axis.dilation for phase in axis.phases)
    high += (min(tiles.stop * side, axis.outputs) - 1) * axis.stride
    if boundary == Boundary.ZERO:
        low, high = (min(max(end, 0), axis.n - 1) for end in (low, high))
    return range(low, high + 1)
