"""Fills the structs of layers/tiled_layer.cuh, field for field."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._runtime.device import VECTOR_BYTES
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

_ROW_BITS = 9  # `RowOffsets::kBits`.

_AXIS = struct(
    **dict.fromkeys(["n", "tile_step", "halo_step", "x_stride", "y_stride"], np.int64),
    halo=DIVISOR,
    tiles=DIVISOR,
    **dict.fromkeys(["tile_outputs", "row_mask", "row_shift"], np.uint32),
)
_STAGE = struct(
    **dict.fromkeys(
        ["bytes", "weights", "halo", "position_pitch", "cell_pitch", "share_pitch", "zeros"],
        np.int32,
    )
)


def phase_layout(rank: int) -> DType:
    counts = dict.fromkeys(["whole_tiles", "rest"], (np.uint32, (rank,)))
    return struct(y_offset=np.int64, **counts, first_box=np.int32, boxes=np.int32)


def box_layout(rank: int) -> DType:
    return struct(origin=(np.int64, (rank,)), first_slice=np.int32, slices=np.int32)


@cache
def _layer_layout(rank: int) -> DType:
    counts = "column_tiles", "groups", "phases", "shares", "chunks", "positions", "sharers"
    return struct(
        axes=(_AXIS, (rank,)),
        y_rows=(np.int64, (_ROW_BITS,)),
        halo_rows=(np.int32, (_ROW_BITS,)),
        stage=_STAGE,
        **dict.fromkeys(["x_channel_stride", "x_share_stride", "x_chunk_stride"], np.int64),
        **dict.fromkeys(["y_channel_stride", "bias_stride", "y_share_stride"], np.int64),
        **dict.fromkeys(["in_channels", "out_channels", "chunk_channels", "slices"], np.int32),
        **dict.fromkeys(counts, DIVISOR),
        channels_inner=np.bool_,
        has_bias=np.bool_,
    )


def tiled_layer(plan: GemmPlan) -> NDArray[np.void]:
    geometry, problem, halo = plan.written, plan.written.problem, plan.halo
    rank, x_size, y_size = len(geometry.axes), problem.x_dtype.itemsize, problem.dtype.itemsize
    axes = []
    y_rows: list[int] = []
    halo_rows: list[int] = []
    for a in reversed(range(rank)):  # The last axis has the lowest bits of a row.
        axis, side, (samples, step) = geometry.axes[a], plan.outputs[a], halo.extents[a]
        run = halo.run if a == rank - 1 else 1
        shift = len(y_rows)
        # The first axis has any spare bits too, which puts their rows past its end.
        mask = (side << shift if a else plan.tile.rows) - (1 << shift)
        y_stride = axis.output_stride * y_size
        steps = axis.n, side * axis.stride, step * run, axis.x_stride * x_size, y_stride
        axes.append((*steps, divisor(samples // run), divisor(plan.tiles[a]), side, mask, shift))
        bits = range(side.bit_length() - 1)
        y_rows += [y_stride << bit for bit in bits]
        halo_rows += [axis.stride // step * halo.axis_pitches[a] << bit for bit in bits]

    spare = [0] * (_ROW_BITS - len(y_rows))
    position_pitch, cell_pitch = halo.pitches
    x_channel_stride = geometry.x_channel_stride * x_size
    zeros = plan.shared_bytes - VECTOR_BYTES
    counts = plan.column_tiles, problem.groups, geometry.phase_count, plan.shares, plan.chunks
    return by_value(
        _layer_layout(rank),
        axes[::-1],
        y_rows + spare,
        halo_rows + spare,
        (
            *plan.stage_layout,
            position_pitch * halo.run,
            cell_pitch,
            cell_pitch * halo.sharers,
            zeros,
        ),
        x_channel_stride,
        x_channel_stride * plan.chunk_channels // halo.cells_each,
        x_channel_stride * plan.chunk_channels,
        geometry.y_channel_stride * y_size,
        (geometry.bias_stride or 0) * plan.geometry.problem.dtype.itemsize,
        plan.share_bytes,
        problem.in_channels,
        problem.out_channels,
        plan.chunk_channels,
        plan.slices,
        *map(divisor, (*counts, halo.positions // halo.run, halo.sharers)),
        geometry.channels_inner,
        geometry.bias_stride is not None,
    )
