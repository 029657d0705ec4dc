"""The launches around the plans that re-encode both operands (lut/operand.cuh)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cuconv._base.dtypes import is_exact
from cuconv._base.integers import round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._base.symbolic import larger
from cuconv._lut.algorithms.operands import INDEX_LIMIT, Operands, direct_layer, encoding_struct
from cuconv._lut.encoding import Encoding
from cuconv._lut.geometry import Geometry
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import ITEM_THREADS, Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, divisors, ints, uint


def copies_fit(geometry: Geometry, channels: int, vector_bytes: int, limits: Limits) -> bool:
    """Whether the re-encoded operands are modest. Wide padding, for one, would swell them."""
    vectors = geometry.vectors(channels)
    return larger(*vectors) < INDEX_LIMIT and 8 * sum(vectors) * vector_bytes < limits.memory_bytes


class Encoded(NamedTuple):
    """`Operand` of lut/operand.cuh, with the number of vectors that it makes."""

    vectors: int
    struct: Struct


def x_operand(geometry: Geometry, vectors: int) -> Encoded:
    """x, with this many vectors for a group's channels."""
    problem, layer, stride = geometry.problem, geometry.problem.layer, geometry.x_channel_stride
    axes = [(a.n, a.origin, a.x_stride, a.padded, False) for a in geometry.axes]
    channels = layer.groups, layer.in_channels, 0, vectors
    strides = layer.in_channels * stride, stride
    return _operand(problem.x_encoding, axes, channels, strides)


def weight_operand(geometry: Geometry, vectors: int, groups: int) -> Encoded:
    """The weights. With one of `groups`, the output channels of all the layer's lie together."""
    problem, layer = geometry.problem, geometry.problem.layer
    outs, (out_stride, in_stride) = layer.weight_shape[0] // groups, geometry.weight_strides[:2]
    axes = [(a.taps, 0, a.weight_stride, a.taps, False) for a in geometry.axes[1:]]
    axes.append((outs, 0, out_stride, outs, True))
    channels, strides = (groups, layer.in_channels, outs, vectors), (outs * out_stride, in_stride)
    return _operand(problem.weight_encoding, axes, channels, strides)


def _operand(
    encoding: Encoding,
    axes: Sequence[tuple[int, int, int, int, bool]],
    channels: tuple[int, int, int, int],
    strides: tuple[int, int],
) -> Encoded:
    groups, ins, outs, vectors = channels
    positions = math.prod(axis[3] for axis in axes)
    items = positions * vectors * groups
    fields = [
        Struct(
            n=n,
            origin=origin,
            stride=stride,
            positions=divisor(count),
            **ints(is_out_channel=is_out),
        )
        for n, origin, stride, count, is_out in axes
    ]
    struct = Struct(
        axes=fields,
        group_stride=strides[0],
        channel_stride=strides[1],
        items=items,
        **ints(channels=ins, out_channels=outs),
        encoding=encoding_struct(encoding),
        **divisors(positions=positions, vectors=vectors, groups=groups),
    )
    return Encoded(items, struct)


def encoder(path: str, geometry: Geometry, last: bool | int) -> Kernel:
    layer = geometry.problem.layer
    return Kernel.instance(path, layer.x_dtype, layer.weight_dtype, len(geometry.axes), last)


def nan_flags(build: Builder, encoding: Grid) -> Buffer:
    """Scratch for the flags of common/block_flags.cuh, for an encoder with this grid."""
    return build.scratch(round_up(encoding.blocks, VECTOR_BYTES))


def spread_nan(build: Builder, geometry: Geometry, operands: Operands, flags: Buffer) -> None:
    layer = geometry.problem.layer
    if not is_exact(layer.dtype):
        dtypes = layer.x_dtype, layer.weight_dtype, layer.dtype
        taps, fields = direct_layer(geometry)
        kernel = Kernel.instance("lut/spread_nan.cu", *dtypes, len(geometry.axes))
        arrays = operands.x, operands.weight, operands.y, taps, flags
        grid = Grid(build.limits.sm_count, ITEM_THREADS)
        build.launch(kernel, grid, *arrays, uint(flags.spec.size // VECTOR_BYTES), fields)
