"""Turns a lookup layer into launches, once for each layout, and runs them."""

from functools import lru_cache

import numpy as np

from cuconv._core.arrays import aligned, fill_out
from cuconv._core.device import VECTOR_BYTES, Array, Device
from cuconv._layers.geometry import Layout
from cuconv._layers.problem import Shape
from cuconv._lut import plan as planner
from cuconv._lut.geometry import Geometry
from cuconv._lut.gpu.call import Call, Step
from cuconv._lut.gpu.direct import prepare_direct
from cuconv._lut.gpu.factored import prepare_factored
from cuconv._lut.gpu.lookup import prepare_lookup
from cuconv._lut.problem import Problem, Scales
from cuconv._lut.table import Table


def apply(
    device: Device,
    problem: Problem,
    x: Array,
    weight: Array,
    table: Table,
    bias: Array | None,
    scales: Scales,
    y: Array,
    *,
    may_overlap: bool,
) -> None:
    """Fill `y`, which has elements. The arrays are on `device`, the current one."""
    x, weight = aligned(device, x), aligned(device, weight)
    bias_stride = None
    if bias is None:
        bias = weight
    else:
        bias = aligned(device, bias)
        (bias_stride,) = bias.strides
    channel_scales, weight_scale = weight, scales.weight
    if isinstance(weight_scale, np.ndarray):
        channel_scales, weight_scale = device.upload(weight_scale), 0
    struct = np.array([scales.x, weight_scale]).view("V16")
    call = Call(x, weight, bias, table, channel_scales, struct)

    def fill(target: Array) -> None:
        y_layout = target.strides, device.address(target) % VECTOR_BYTES
        layouts = x.strides, weight.strides, bias_stride, y_layout
        prepared_step(device, problem, len(table.terms or ()), *layouts)(call, target)

    if may_overlap:  # The table is copied before anything is written.
        fill_out(device, y, (x, weight, bias), fill)
    else:
        fill(y)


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
