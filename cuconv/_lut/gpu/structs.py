"""Fills the structs of kernels_cu/lut/, field for field."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._layers.problem import is_channels_last
from cuconv._lut.encoding import Encoding
from cuconv._lut.geometry import Geometry
from cuconv._runtime.device import Array, Device
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

ENCODING = struct(least=np.int32, greatest=np.int32, by_magnitude=np.int32)
_OPERAND_AXIS = struct(
    n=np.int64, origin=np.int64, stride=np.int64, positions=DIVISOR, is_out_channel=np.int32
)


def encoding_fields(encoding: Encoding) -> tuple[int, int, bool]:
    return encoding.least, encoding.greatest, encoding.by_magnitude


class Operand(NamedTuple):
    """`Operand` of lut/operand.cuh, with what its kernels are instances of."""

    dtype: DType
    rank: int
    cells: int
    struct: NDArray[np.void]


def x_operand(geometry: Geometry, cells: int) -> Operand:
    """x, with this many cells for a group's channels."""
    problem, layer, stride = geometry.problem, geometry.problem.layer, geometry.x_channel_stride
    axes = [(a.n, a.origin, a.x_stride, a.padded, False) for a in geometry.axes]
    channels = layer.groups, layer.in_channels, 0, cells
    strides = layer.in_channels * stride, stride
    return _operand(layer.x_dtype, problem.x_encoding, axes, channels, strides)


def weight_operand(geometry: Geometry, cells: int, groups: int) -> Operand:
    """The weights. With one of `groups`, the output channels of all the layer's lie together."""
    problem, layer = geometry.problem, geometry.problem.layer
    outs, (out_stride, in_stride) = layer.weight_shape[0] // groups, geometry.weight_strides[:2]
    axes = [(a.taps, 0, a.weight_stride, a.taps, False) for a in geometry.axes[1:]]
    axes.append((outs, 0, out_stride, outs, True))
    channels, strides = (groups, layer.in_channels, outs, cells), (outs * out_stride, in_stride)
    return _operand(layer.weight_dtype, problem.weight_encoding, axes, channels, strides)


def _operand(
    dtype: DType,
    encoding: Encoding,
    axes: Sequence[tuple[int, int, int, int, bool]],
    channels: tuple[int, int, int, int],
    strides: tuple[int, int],
) -> Operand:
    groups, ins, outs, cells = channels
    positions = math.prod(axis[3] for axis in axes)
    items = positions * cells * groups
    layout = struct(
        axes=(_OPERAND_AXIS, (len(axes),)),
        **dict.fromkeys(["group_stride", "channel_stride", "items"], np.int64),
        **dict.fromkeys(["channels", "out_channels"], np.int32),
        encoding=ENCODING,
        **dict.fromkeys(["positions", "cells", "groups"], DIVISOR),
    )
    fields = by_value(
        layout,
        [(*axis[:3], divisor(axis[3]), axis[4]) for axis in axes],
        *(*strides, items, ins, outs, encoding_fields(encoding)),
        *map(divisor, (positions, cells, groups)),
    )
    return Operand(dtype, len(axes), items, fields)


def sides_layout(rank: int) -> DType:
    walk = struct(strides=(np.int64, (rank,)), extents=(DIVISOR, (rank,)))
    side = struct(walk=walk, group_stride=np.int64, count=np.uint32, tiles=DIVISOR)
    return struct(rows=side, columns=side)


def side(
    extents: Sequence[int], strides: Sequence[int], group_stride: int, tiles: int, rank: int
) -> tuple[Any, ...]:
    """The fields of a `Side`. Axes of one element follow, up to the rank."""
    spare = rank - len(extents)
    walk = [*strides, *[0] * spare], list(map(divisor, [*extents, *[1] * spare]))
    return walk, group_stride, math.prod(extents), divisor(tiles)


def direct_layer(device: Device, geometry: Geometry) -> tuple[Array, NDArray[np.void]]:
    """The table of `DirectTap` and the `DirectLayer` of lut/layer.cuh."""
    problem, layer = geometry.problem, geometry.problem.layer
    axes, rank = geometry.axes, len(geometry.axes)
    places = np.indices([axis.taps for axis in axes], np.int64).reshape(rank, -1).T
    reaches = places * [axis.dilation for axis in axes]
    offsets = reaches @ [a.x_stride for a in axes], places @ [a.weight_stride for a in axes]
    taps = device.upload(np.ascontiguousarray(np.column_stack([reaches, *offsets])), wait=True)

    layout = struct(
        axes=(np.int64, (rank, 6)),
        counts=(np.int64, (5,)),
        strides=(np.int64, (5,)),
        encodings=(ENCODING, (2,)),
        has_bias=np.bool_,
        channels_inner=np.bool_,
    )
    channels = layer.in_channels, layer.out_channels, layer.groups * layer.out_channels
    strides = geometry.x_channel_stride, geometry.y_channel_stride, *geometry.weight_strides[:2]
    fields = by_value(
        layout,
        [(a.n, a.outputs, a.origin, a.step, a.x_stride, a.y_stride) for a in axes],
        (geometry.outputs, geometry.taps, *channels),
        (*strides, geometry.bias_stride or 0),
        [encoding_fields(problem.x_encoding), encoding_fields(problem.weight_encoding)],
        geometry.bias_stride is not None,
        is_channels_last(layer.shape, geometry.y.strides, rank - 1),
    )
    return taps, fields
