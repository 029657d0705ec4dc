"""Launcher of the table lookup: it encodes both operands, looks up, and adds the partial sums."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import BYTE, INT32
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._lut.gpu import structs
from cuconv._lut.gpu.call import Call, Step, planes_of
from cuconv._lut.gpu.nan import flag_bytes, prepare_spreading
from cuconv._lut.planner import STEP_CODES, LookupPlan
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct


def prepare_lookup(device: Device, plan: LookupPlan) -> Step:
    geometry, problem, limits = plan.geometry, plan.geometry.problem, device.limits
    rank, signs, most_tiles = len(geometry.axes), problem.has_signs, plan.pass_tiles(limits)
    cells, groups = ceil_div(problem.layer.in_channels, STEP_CODES), problem.layer.groups
    of_x = structs.x_operand(geometry, cells)
    of_weights = structs.weight_operand(geometry, cells, groups)
    codes_shape = ((of_x.cells + of_weights.cells) * (STEP_CODES << signs),)
    partials_shape = problem.planes, most_tiles * plan.tile_partials
    label = str(plan), codes_shape[0] + 4 * partials_shape[0] * partials_shape[1]

    encode_blocks = item_blocks(of_x.cells + of_weights.cells)
    flags_shape = (flag_bytes(encode_blocks),)
    spread = prepare_spreading(device, geometry, encode_blocks, label)
    encode = Launch(
        device,
        Kernel.instance("lut/encode_codes.cu", of_x.dtype, of_weights.dtype, of_x.rank, signs),
        Grid(encode_blocks, ITEM_THREADS),
        (of_x.struct, of_weights.struct),
        *label,
    )
    top = "short" if problem.entry_dtype.kind == "i" else "unsigned short"
    shape = signs, plan.resident, rank, plan.threads, plan.rows_each, plan.resident_blocks(limits)
    lookups = [
        Launch(
            device,
            Kernel.instance("lut/table_lookup.cu", entry, *shape),
            Grid(0, plan.threads, plan.shared_bytes),
            (_lookup(plan),),
            *label,
        )
        for entry in ["unsigned short", top][-problem.planes :]
    ]
    adder = Kernel.instance("lut/add_partials.cu", problem.layer.dtype, rank)
    add = Launch(device, adder, Grid(0, ITEM_THREADS), (_totals(plan, partials_shape[1]),), *label)
    steps = device.upload(_steps(plan, of_x.cells), wait=True)
    firsts = range(0, plan.tiles, most_tiles)
    passes = [(np.uint32(t), np.uint32(min(most_tiles, plan.tiles - t))) for t in firsts]
    shares, tile_rows, swapped = plan.shares, plan.tile_rows, plan.streams_weights

    def run(call: Call, y: Array) -> None:
        planes = planes_of(device, problem, call.table, x_picks=swapped)
        scales = call.channel_scales, call.scales
        codes, flags = device.empty(codes_shape, BYTE), device.empty(flags_shape, BYTE)
        encode(call.x, call.weight, codes, flags, *scales)
        partials = device.empty(partials_shape, INT32)
        # An array stands for its first plane, and indexing costs half as much as a launch.
        by_plane = [(planes, partials), *[(planes[n], partials[n]) for n in range(1, len(lookups))]]
        for first, tiles in passes:
            for look_up, (plane, sums) in zip(lookups, by_plane, strict=True):
                look_up.over(int(tiles) * shares, codes, codes, plane, steps, sums, first)
            blocks = item_blocks(int(tiles) * tile_rows)
            add.over(blocks, partials, call.bias, y, *scales, first, tiles)
        spread(call, y, flags)

    return run


def _sides(
    plan: LookupPlan, positions: tuple[list[int], int], channels: tuple[list[int], int]
) -> tuple[Any, ...]:
    """Each is given as its strides, and its stride between groups."""
    axes, outs = plan.geometry.axes, plan.geometry.problem.layer.out_channels
    sides = [([axis.outputs for axis in axes], *positions), ([outs], *channels)]
    rows, columns = sides[::-1] if plan.streams_weights else sides
    row_tiles, column_tiles = plan.tile_counts
    return structs.side(*rows, row_tiles, len(axes)), structs.side(
        *columns, column_tiles, len(axes)
    )


def _lookup(plan: LookupPlan) -> NDArray[np.void]:
    geometry, groups = plan.geometry, plan.geometry.problem.layer.groups
    x_cells, weight_cells = geometry.cells(STEP_CODES)
    pitches = contiguous_strides(geometry.padded_shape)
    strides = [axis.step * pitch for axis, pitch in zip(geometry.axes, pitches, strict=True)]
    sides = _sides(plan, (strides, x_cells // groups), ([1], weight_cells // groups))
    layout = struct(
        sides=structs.sides_layout(len(pitches)),
        steps=np.uint32,
        share_steps=np.uint32,
        shares=DIVISOR,
    )
    return by_value(layout, sides, plan.steps, plan.share_steps, divisor(plan.shares))


def _totals(plan: LookupPlan, plane_size: int) -> NDArray[np.void]:
    geometry, channel_stride = plan.geometry, plan.geometry.y_channel_stride
    group_stride = geometry.problem.layer.out_channels * channel_stride
    strides = [axis.y_stride for axis in geometry.axes]
    layout = struct(
        sides=structs.sides_layout(len(strides)),
        **dict.fromkeys(["plane_size", "bias_stride"], np.int64),
        **dict.fromkeys(["planes", "shares"], np.int32),
        tile_rows=DIVISOR,
        **dict.fromkeys(["channels_are_rows", "has_bias"], np.bool_),
    )
    return by_value(
        layout,
        _sides(plan, (strides, group_stride), ([channel_stride], group_stride)),
        *(plane_size, geometry.bias_stride or 0, geometry.problem.planes, plan.shares),
        *(divisor(plan.tile_rows), plan.streams_weights, geometry.bias_stride is not None),
    )


def _steps(plan: LookupPlan, x_cells: int) -> NDArray[np.uint32]:
    """[cell][tap] of the kernel's `Step`. The taps of one cell read nearly the same part of x."""
    geometry, layer = plan.geometry, plan.geometry.problem.layer
    shape = ceil_div(layer.in_channels, STEP_CODES), *(axis.taps for axis in geometry.axes)
    places = np.indices(shape).reshape(len(shape), -1).T
    pitches = contiguous_strides((shape[0], *geometry.padded_shape))
    in_x = places * [1, *(axis.dilation for axis in geometry.axes)] @ pitches
    in_weights = x_cells + np.arange(len(places)) * layer.out_channels
    offsets = (in_weights, in_x) if plan.streams_weights else (in_x, in_weights)
    steps = np.column_stack([*offsets, layer.in_channels - STEP_CODES * places[:, 0]])
    return steps.astype(np.uint32, order="C")
