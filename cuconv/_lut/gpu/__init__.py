"""Turns a lookup layer into launches, once for each layout, and runs them."""

from functools import lru_cache

import numpy as np

from cuconv._layers.geometry import Layout
from cuconv._lut import planner
from cuconv._lut.geometry import Geometry
from cuconv._lut.gpu.call import Call, Step
from cuconv._lut.gpu.direct import prepare_direct
from cuconv._lut.gpu.factored import prepare_factored
from cuconv._lut.gpu.lookup import prepare_lookup
from cuconv._lut.problem import Problem, Scales
from cuconv._lut.table import Table
from cuconv._planning.operands import Shape, layout_of
from cuconv._runtime.device import Array, Device, HostArray


def apply(
    problem: Problem,
    table: Table,
    scales: Scales,
    device: Device,
    x: Array,
    weight: Array,
    bias: Array | None,
    y: Array,
) -> None:
    """Fill `y`, for `Operands.compute`. It may overlap the table, which is copied first."""
    if not x.size:
        x = device.zeros(problem.x_shape(x.shape), x.dtype)
    bias = None if bias is None else bias.astype(y.dtype, copy=False)
    strides = x.strides, weight.strides, None if bias is None else bias.strides[0]
    step = prepared_step(device, problem, len(table.terms or ()), *strides, layout_of(device, y))
    step(describe_call(device, x, weight, bias, table, scales), y)


def describe_call(
    device: Device, x: Array, weight: Array, bias: Array | None, table: Table, scales: Scales
) -> Call:
    channel_scales, weight_scale = weight, scales.weight
    if isinstance(weight_scale, np.ndarray):
        channel_scales, weight_scale = device.upload(weight_scale), 0
    bias = weight if bias is None else bias
    return Call(x, weight, bias, table, channel_scales, _scales(scales.x, weight_scale))


@lru_cache(maxsize=512)
def _scales(x: float, weight: float) -> HostArray:
    """`Scales` of lut/numbers.cuh."""
    return np.array([x, weight], np.float64).view("V16")


@lru_cache(maxsize=512)
def prepared_step(
    device: Device,
    problem: Problem,
    terms: int,
    x_strides: Shape,
    weight_strides: Shape,
    bias_stride: int | None,
    y_layout: tuple[Shape, int],
) -> Step:
    """Plan and compile a problem whose arrays have these layouts."""
    geometry = Geometry(problem, x_strides, weight_strides, bias_stride, Layout(*y_layout))
    return prepare(device, planner.choose(geometry, terms, device.limits))


def prepare(device: Device, plan: planner.Plan) -> Step:
    if isinstance(plan, planner.DirectPlan):
        return prepare_direct(device, plan)
    if isinstance(plan, planner.LookupPlan):
        return prepare_lookup(device, plan)
    return prepare_factored(device, plan)
