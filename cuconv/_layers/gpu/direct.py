"""Launcher of layers/direct_layer.cu, whose structs it fills field for field."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import BYTE, FLOAT32, DType, is_half
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._layers.algorithms.direct import THREADS, DirectPlan, Pass
from cuconv._runtime.copying import Side, prepare_copy
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch, capped
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

_AXIS = struct(
    **dict.fromkeys(["x_stride", "w_stride", "y_stride"], np.int32),
    **dict.fromkeys(["n", "outputs", "origin", "stride", "dilation"], np.int32),
    tiles=DIVISOR,
    patches=DIVISOR,
)


def prepare_direct(
    device: Device, plan: DirectPlan
) -> Callable[[Array, Array, Array, Array], None]:
    geometry, label = plan.passes[0].geometry, str(plan)
    problem = geometry.problem
    if not plan.copies_weights:
        launches = [_launch(device, each, problem.weight_dtype, label, 0) for each in plan.passes]

        def run(x: Array, weight: Array, bias: Array, y: Array) -> None:
            for launch in launches:
                launch(x, weight, bias, y)

        return launches[0] if len(launches) == 1 else run

    # Neighbouring threads take neighbouring channels, so a copy of the weights has them innermost.
    dtype = FLOAT32 if is_half(problem.dtype) else problem.weight_dtype
    channels, *rest = problem.weight_shape
    strides = (1, *contiguous_strides(rest, channels))
    scratch = math.prod(problem.weight_shape) * dtype.itemsize
    passes = [p._replace(geometry=replace(p.geometry, weight_strides=strides)) for p in plan.passes]
    launches = [_launch(device, each, dtype, label, scratch) for each in passes]
    source, target = Side.of(problem.weight_dtype, geometry.weight_strides), Side.of(dtype, strides)
    fill = prepare_copy(device, problem.weight_shape, source, target, label, scratch)

    def run_on_copy(x: Array, weight: Array, bias: Array, y: Array) -> None:
        copy = device.empty((scratch,), BYTE)
        fill(weight, copy)
        for launch in launches:
            launch(x, copy, bias, y)

    return run_on_copy


def _launch(device: Device, plan: Pass, weight_dtype: DType, label: str, scratch: int) -> Launch:
    problem, axes = plan.geometry.problem, plan.geometry.axes
    instance = partial(
        Kernel.instance,
        "layers/direct_layer.cu",
        problem.x_dtype,
        weight_dtype,
        problem.dtype,
        plan.sum,
        len(axes),
        template("Span", *plan.rows),
        template("Span", *plan.cols),
        plan.rounds > 1,
        axes[-1].taps > plan.cols.taps,
        axes[-1].taps % plan.cols.taps,
        template("Access", *plan.access, problem.boundary.spelling),
        THREADS,
    )
    kernel = capped(device, instance, plan.min_blocks, max(plan.min_blocks - 2, 2))
    grid = Grid(ceil_div(plan.threads, THREADS), THREADS)
    return Launch(device, kernel, grid, (_layer(plan, weight_dtype.itemsize),), label, scratch)


def _layer(plan: Pass, w_size: int) -> NDArray[np.void]:
    geometry, problem = plan.geometry, plan.geometry.problem
    x_size, y_size = problem.x_dtype.itemsize, problem.dtype.itemsize
    (phases,) = geometry.phases()
    axes, w_offset = [], 0
    for axis, phase, tiles, patches in zip(
        geometry.axes, phases, plan.tiles, plan.patches, strict=True
    ):
        tap_stride = geometry.weight_strides[axis.weight_axis] * w_size
        w_offset += phase.taps.start * tap_stride
        w_stride = phase.taps.step * tap_stride if axis.taps > 1 else 0
        strides = axis.x_stride * x_size, w_stride, axis.output_stride * y_size
        sizes = axis.n, axis.outputs, phase.origin, axis.stride, axis.dilation
        axes.append((*strides, *sizes, divisor(tiles), divisor(patches)))
    return by_value(
        _layout(len(axes)),
        axes,
        w_offset,
        geometry.y_offset(phases) * y_size,
        geometry.x_channel_stride * x_size,
        *(stride * w_size for stride in geometry.weight_channel_strides),
        geometry.y_channel_stride * y_size,
        (geometry.bias_stride or 0) * y_size,
        divisor(plan.channel_tiles),
        divisor(problem.out_channels),
        problem.in_channels,
        plan.rounds,
        plan.threads,
        geometry.bias_stride is not None,
    )


@cache
def _layout(rank: int) -> DType:
    return struct(
        axes=(_AXIS, (rank,)),
        w_offset=np.int64,
        y_offset=np.int64,
        x_channel_stride=np.int64,
        w_group_stride=np.int64,
        w_out_stride=np.int64,
        w_in_stride=np.int64,
        y_channel_stride=np.int64,
        bias_stride=np.int64,
        channel_tiles=DIVISOR,
        out_channels=DIVISOR,
        in_channels=np.int32,
        rounds=np.uint32,
        threads=np.uint32,
        has_bias=np.bool_,
    )
