"""Launcher of the kernels in layers/gradient/."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cuconv._core import shares
from cuconv._core.device import Device, Grid
from cuconv._core.integers import contiguous_strides
from cuconv._core.launch import Launch
from cuconv._core.sources import Kernel
from cuconv._core.structs import DIVISOR, by_value, divisor, struct
from cuconv._layers.gradient import direct
from cuconv._layers.gradient.plan import PIPELINE_THREADS, Operand, Plan

_AXIS = struct(
    stride=np.int64,
    positions=DIVISOR,
    taps=DIVISOR,
    **dict.fromkeys(["samples", "step", "dilation", "origin"], np.int32),
)


def prepare(device: Device, plan: Plan | direct.DirectPlan) -> Callable[..., None]:
    """The result is called with dw, x and g."""
    if isinstance(plan, direct.DirectPlan):
        return direct.prepare(device, plan)
    tile, total = plan.sum.tile, plan.multiply.sum
    sides = plan.x.spelling(tile.rows), plan.g.spelling(tile.columns), plan.stages
    if plan.is_pipelined:
        kernel = Kernel.instance("layers/gradient/pipelined_gradient.cu", *sides)
        kernel, threads = kernel._replace(architecture="90a"), PIPELINE_THREADS
    else:
        arguments = plan.multiply.spelling(tile, 4), *sides, plan.resident_blocks(device.limits)
        kernel = Kernel.instance("layers/gradient/weight_gradient.cu", *arguments)
        threads = tile.threads
    grid = Grid(plan.sum.blocks, threads, plan.shared_bytes)
    label = str(plan), plan.sum.scratch_bytes(total)
    constants = plan.sum.struct, _layout(plan.x), _layout(plan.g)
    multiply = Launch(device, kernel, grid, constants, *label)
    dtypes = total, plan.x.dtype
    return shares.prepare_total(device, plan.sum, multiply, dtypes, _axes(plan), label)


def _layout(operand: Operand) -> Any:
    size = operand.dtype.itemsize
    layout = struct(
        axes=(_AXIS, (len(operand.axes),)),
        channel_stride=np.int64,
        item_stride=np.int64,
        channels=DIVISOR,
        rows=np.uint32,
        terms=np.uint32,
    )
    return by_value(
        layout,
        [(a.stride * size, divisor(a.positions), divisor(a.taps), *a[3:]) for a in operand.axes],
        operand.channel_stride * size,
        operand.channel_stride * size * operand.channels,
        divisor(operand.channels),
        operand.rows,
        math.prod(axis.positions for axis in operand.axes),
    )


def _axes(plan: Plan) -> Iterator[shares.Axis]:
    """Where each weight's sums lie among the partials."""
    geometry, pitch = plan.geometry, plan.sum.row_stride
    ins, outs = geometry.problem.in_channels, geometry.problem.out_channels
    group_stride, out_stride, in_stride = geometry.weight_channel_strides
    yield shares.Axis(plan.sum.items, plan.sum.item_stride, group_stride)
    yield shares.Axis(outs, 1, out_stride)
    yield shares.Axis(ins, pitch, in_stride)
    taps = geometry.problem.weight_shape[2:]
    strides = contiguous_strides(taps, plan.x.channels * pitch)
    yield from map(shares.Axis, taps, strides, geometry.weight_strides[2:])
