"""The launches of a direct plan: layers/direct_layer.cu, perhaps on a copy of the weights."""

from dataclasses import replace
from functools import partial

import numpy as np

from cuconv._base.dtypes import FLOAT32, is_half
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec
from cuconv._layers.algorithms.direct import THREADS, DirectPlan, Pass
from cuconv._primitives.epilogue import Addends
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.strided_copy import copy
from cuconv._runtime.structs import Struct, divisors, ints, uints


def bind_direct(
    build: Builder, plan: DirectPlan, x: Buffer, weight: Buffer, addends: Addends, y: Buffer
) -> None:
    passes = list(plan.passes)
    if plan.copies_weights:
        # Neighbouring threads take neighbouring channels, so the copy has them innermost.
        geometry = passes[0].geometry
        shape, dtype = geometry.problem.weight_shape, geometry.problem.weight_dtype
        held = FLOAT32 if is_half(geometry.problem.dtype) else dtype
        spec = ArraySpec.dense(shape, held, [*range(1, len(shape)), 0])
        strides = tuple(step * dtype.itemsize for step in geometry.weight_strides)
        (weight,) = build.derived(
            weight.viewed(ArraySpec(shape, dtype, strides)),
            spec,
            [spec.nbytes],
            lambda build, given, target: copy(build, given, target.viewed(spec)),
        )
        weight, steps = weight.viewed(spec), spec.steps
        passes = [p._replace(geometry=replace(p.geometry, weight_strides=steps)) for p in passes]
    for each in passes:
        _launch(build, each, x, weight, addends, y)


def _launch(
    build: Builder, plan: Pass, x: Buffer, weight: Buffer, addends: Addends, y: Buffer
) -> None:
    problem, axes, weight_dtype = plan.geometry.problem, plan.geometry.axes, weight.spec.dtype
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
        plan.geometry.epilogue.output_op,
        THREADS,
    )
    kernel = Kernel.capped(instance, plan.min_blocks, max(plan.min_blocks - 2, 2))
    kernel = kernel._replace(starts_early=plan.copies_weights and build.limits.capability >= 90)
    grid = Grid(ceil_div(plan.threads, THREADS), THREADS)
    build.launch(kernel, grid, x, weight, *addends, y, _layer(plan, weight_dtype.itemsize))


def _layer(plan: Pass, w_size: int) -> Struct:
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
        strides = ints(
            x_stride=axis.x_stride * x_size, w_stride=w_stride, y_stride=axis.output_stride * y_size
        )
        sizes = ints(
            n=axis.n,
            outputs=axis.outputs,
            origin=phase.origin,
            stride=axis.stride,
            dilation=axis.dilation,
        )
        axes.append(Struct(**strides, **sizes, **divisors(tiles=tiles, patches=patches)))
    group_stride, out_stride, in_stride = geometry.weight_channel_strides
    return Struct(
        axes=axes,
        w_offset=w_offset,
        y_offset=geometry.y_offset(phases) * y_size,
        x_channel_stride=geometry.x_channel_stride * x_size,
        w_group_stride=group_stride * w_size,
        w_out_stride=out_stride * w_size,
        w_in_stride=in_stride * w_size,
        y_channel_stride=geometry.y_channel_stride * y_size,
        epilogue=geometry.epilogue.struct,
        **divisors(channel_tiles=plan.channel_tiles, out_channels=problem.out_channels),
        in_channels=np.int32(problem.in_channels),
        **uints(rounds=plan.rounds, threads=plan.threads),
    )
