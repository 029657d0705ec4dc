"""Launcher of the kernels in layers/gradient/."""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from cuconv._base.dtypes import FLOAT32
from cuconv._base.integers import contiguous_strides
from cuconv._layers.gradient import direct
from cuconv._layers.gradient.plan import PIPELINE_THREADS, Operand, Plan
from cuconv._primitives import shares
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

_AXIS = struct(
    stride=np.int64,
    positions=DIVISOR,
    taps=DIVISOR,
    **dict.fromkeys(["samples", "step", "dilation", "origin"], np.int32),
)


# Fills dw from x and g. It returns the bias's gradient if that was asked for and comes for free.
Step: TypeAlias = Callable[[Array, Array, Array], Array | None]


def prepare(device: Device, plan: Plan | direct.DirectPlan, with_bias: bool = False) -> Step:
    if isinstance(plan, direct.DirectPlan):
        return direct.prepare(device, plan)
    if plan.is_pipelined:
        return _prepare_pipeline(device, plan, with_bias)
    multiply, blocks = plan.multiply.spelling(plan.sum.tile, 4), plan.resident_blocks(device.limits)
    kernel = Kernel.instance("layers/gradient/weight_gradient.cu", multiply, *_sides(plan), blocks)
    return _prepare_total(device, plan, kernel, plan.sum.tile.threads)


def _prepare_pipeline(device: Device, plan: Plan, with_bias: bool) -> Step:
    kernel = Kernel.instance("layers/gradient/pipelined_gradient.cu", *_sides(plan), with_bias)
    total = _prepare_total(device, plan, kernel._replace(architecture="90a"), PIPELINE_THREADS)
    if not with_bias:
        return lambda dw, x, g: total(dw, x, g, dw)

    cut, outs = plan.sum, plan.g.channels
    axes = shares.Axis(cut.items, cut.row_stride, outs), shares.Axis(outs, 1, 1)
    size = cut.items * cut.row_stride
    add = shares.prepare_adding(device, (FLOAT32, FLOAT32), axes, cut.shares, size, _label(plan))
    shapes = (cut.shares * size,), (cut.items * outs,)

    def run(dw: Array, x: Array, g: Array) -> Array:
        partials, db = device.empty(shapes[0], FLOAT32), device.empty(shapes[1], FLOAT32)
        total(dw, x, g, partials)
        add(partials, db)
        return db

    return run


def _sides(plan: Plan) -> tuple[str, str, int]:
    return plan.x.spelling(plan.sum.tile.rows), plan.g.spelling(plan.sum.tile.columns), plan.stages


def _label(plan: Plan) -> tuple[str, int]:
    return str(plan), plan.sum.scratch_bytes(plan.multiply.sum)


def _prepare_total(device: Device, plan: Plan, kernel: Kernel, threads: int) -> Callable[..., None]:
    grid = Grid(plan.sum.blocks, threads, plan.shared_bytes)
    constants = plan.sum.struct, _layout(plan.x), _layout(plan.g)
    multiply = Launch(device, kernel, grid, constants, *_label(plan))
    dtypes = plan.multiply.sum, plan.x.dtype
    return shares.prepare_total(device, plan.sum, multiply, dtypes, _axes(plan), _label(plan))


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
