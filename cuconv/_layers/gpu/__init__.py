"""Turns a layer into launches, once for each layout, and runs them."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from cuconv._layers import planner
from cuconv._layers.geometry import Layout, lay_out
from cuconv._layers.gpu.direct import prepare_direct
from cuconv._layers.gpu.gemm import prepare_gemm
from cuconv._layers.gpu.pipeline import prepare_pipeline
from cuconv._layers.problem import Problem
from cuconv._planning.operands import Shape, bias_or, layout_of
from cuconv._planning.plain import Signature
from cuconv._runtime.copying import Side, prepare_copy
from cuconv._runtime.device import Array, Device

# Is called with x, weight, bias and y. Without a bias, the third may be any array.
Step: TypeAlias = Callable[[Array, Array, Array, Array], None]


def apply(
    problem: Problem, device: Device, x: Array, weight: Array, bias: Array | None, y: Array
) -> None:
    """Fill `y`, for `Operands.compute`."""
    bias, bias_stride = bias_or(weight, bias)
    layouts = layout_of(device, x), layout_of(device, weight), bias_stride, layout_of(device, y)
    for step in prepared_steps(device, problem, *layouts):
        step(x, weight, bias, y)


def prepare_call(
    device: Device,
    problem: Problem,
    x: Signature,
    weight: Signature,
    bias: Signature | None,
    channels_last: bool,
) -> Callable[..., Array]:
    """A function from such arrays to a new result."""
    y_layout = problem.strides(channels_last), 0
    layouts = x.layout, weight.layout, bias.strides[0] if bias else None, y_layout
    steps = () if 0 in problem.shape else prepared_steps(device, problem, *layouts)
    allocate = problem.allocator(device, channels_last)

    def call(x: Array, weight: Array, bias: Array | None = None) -> Array:
        y = allocate()
        for step in steps:
            step(x, weight, weight if bias is None else bias, y)
        return y

    return call


@lru_cache(maxsize=512)
def prepared_steps(
    device: Device,
    problem: Problem,
    x_layout: tuple[Shape, int],
    weight_layout: tuple[Shape, int],
    bias_stride: int | None,
    y_layout: tuple[Shape, int],
) -> tuple[Step, ...]:
    """Plan and compile a problem whose arrays have these layouts."""
    steps: list[Step] = []
    if problem.has_gaps:
        steps.append(_prepare_gaps(device, problem, bias_stride, y_layout[0]))
    if problem.has_products:
        x, weight, y = Layout(*x_layout), Layout(*weight_layout), Layout(*y_layout)
        geometry = lay_out(problem, x, weight, bias_stride, y)
        steps.append(prepare(device, planner.choose(geometry, device.limits)))
    return tuple(steps)


def prepare(device: Device, plan: planner.Plan) -> Step:
    if isinstance(plan, planner.DirectPlan):
        return prepare_direct(device, plan)
    if isinstance(plan, planner.PipelinePlan):
        return prepare_pipeline(device, plan)
    return prepare_gemm(device, plan)


def _prepare_gaps(device: Device, problem: Problem, bias_stride: int | None, y: Shape) -> Step:
    source = None
    if bias_stride is not None:
        strides = [bias_stride * (axis == problem.channel_axis) for axis in range(len(y))]
        source = Side(problem.dtype, tuple(strides))
    target = Side(problem.dtype, y)
    fill = prepare_copy(device, problem.shape, source, target, "outputs that no tap reaches")
    return lambda x, weight, bias, y: fill(bias, y)
