"""Turns a sparse layer into launches, once for each layout and kind of cloud, and runs them."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from cuconv._planning.operands import Shape, bias_or, layout_of
from cuconv._runtime.device import Array, Device
from cuconv._runtime.launch import Launch
from cuconv._runtime.profile import stage
from cuconv._sparse import planner
from cuconv._sparse.geometry import lay_out
from cuconv._sparse.gpu.gemm import describe_gemm, prepare_packer
from cuconv._sparse.gpu.staged import prepare_staged
from cuconv._sparse.gpu.tables import Tables
from cuconv._sparse.problem import Problem

# Is called with the map's tables, the number of streams, x, weights, bias and y. Without a bias,
# that may be any array.
Step: TypeAlias = Callable[[Tables, int, Array, Array, Array, Array], None]


def apply(
    problem: Problem,
    tables_on: Callable[[Device], Tables],
    streams: int,
    device: Device,
    x: Array,
    weights: Array,
    bias: Array | None,
    y: Array,
) -> None:
    """Fill `y`, for `Operands.compute`."""
    if not x.size:
        with stage(device, "fill_bias", "outputs that no tap reaches"):
            y[...] = 0 if bias is None else bias
        return
    tables, (bias, bias_stride) = tables_on(device), bias_or(weights, bias)
    layouts = layout_of(device, x), weights.strides, bias_stride, layout_of(device, y)
    prepared_step(device, problem, tables.census, *layouts)(tables, streams, x, weights, bias, y)


@lru_cache(maxsize=512)
def prepared_step(
    device: Device,
    problem: Problem,
    census: planner.Census,
    x_layout: tuple[Shape, int],
    weight_strides: Shape,
    bias_stride: int | None,
    y_layout: tuple[Shape, int],
) -> Step:
    """Plan and compile a problem whose arrays have these layouts."""
    geometry = lay_out(problem, x_layout, weight_strides, bias_stride, y_layout)
    return prepare(device, planner.choose(geometry, census, device.limits))


def prepare(device: Device, plan: planner.Plan) -> Step:
    if plan.method == "staged":
        staged = prepare_staged(device, plan)
        return lambda tables, *arguments: staged(tables.lists, *arguments)

    geometry, label = plan.geometry, (str(plan), plan.tiling.packed_bytes)
    pack = prepare_packer(device, geometry, plan.tiling, geometry.y, label)
    gemm = describe_gemm(device, plan.tiling, geometry.x, geometry.y, geometry.bias_stride)
    multiply = Launch(device, *gemm, *label)

    def fused(tables: Tables, _: int, x: Array, weights: Array, bias: Array, y: Array) -> None:
        blocks = len(tables.schedule.turns) * gemm.grid.blocks
        multiply.over(blocks, x, pack(weights), bias, y, *tables.schedule)

    return fused
