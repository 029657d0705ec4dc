"""A dense layer, forward or transposed, as an `Op`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.arrays import as_array
from cuconv._layers import host, phase_channels, planner
from cuconv._layers.algorithms.convolution import ConvolutionPlan, bind_convolution
from cuconv._layers.algorithms.direct import DirectPlan
from cuconv._layers.algorithms.direct_launch import bind_direct
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.gemm_launch import bind_gemm
from cuconv._layers.algorithms.pipeline import PipelinePlan
from cuconv._layers.algorithms.pipeline_launch import bind_pipeline
from cuconv._layers.buckets import plan_for
from cuconv._layers.problem import Options, Problem, result_dtype, state_problem
from cuconv._planning.op import Op, Outputs, as_parameter
from cuconv._primitives.activation import IDENTITY
from cuconv._primitives.epilogue import Epilogue, apply_epilogue
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.program import Buffer
from cuconv._runtime.strided_copy import copy


class Layer(Op):
    names, varying = ("x", "weight", "bias"), (0,)

    def as_arrays(self, values: Sequence[Any]) -> list[Array]:
        x, _ = as_array("x", values[0])
        weight = as_parameter("weight", values[1], x.dtype)
        return [x, weight, as_parameter("bias", values[2], result_dtype(x.dtype))]

    def check(
        self, options: Options, device: Device | None, *specs: Any
    ) -> tuple[Problem, Outputs]:
        x, weight, bias = specs
        problem = state_problem(x, weight, bias, options)
        return problem, (problem.result_like(x),)

    def host(self, problem: Problem, outputs: Any, *arrays: Any) -> Array:
        (x, weight, bias), y = arrays, outputs[0].empty()
        host.apply(problem, x, weight, bias, y)
        return y

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        x, weight, bias, y = buffers
        if problem.has_gaps and problem.activation:
            self.bind(build, replace(problem, activation=IDENTITY), *buffers)
            _activate(build, problem, y)
            return
        if problem.has_gaps:
            step, axes = bias.spec.strides[0] if bias else 0, range(len(problem.shape))
            strides = tuple(step * (axis == problem.channel_axis) for axis in axes)
            build.plan = "outputs that no tap reaches"
            source = (bias or weight).viewed(ArraySpec(problem.shape, problem.dtype, strides))
            copy(build, source, y, has_source=bool(bias))
        if not problem.has_products:
            return
        parts: Iterable[Any] = [(problem, weight, bias, y)]
        if phase_channels.gains(problem):
            parts = phase_channels.as_channels(problem, weight, bias, y)
        for layer, weight, bias, y in parts:
            layouts = x.spec, weight.spec, Epilogue.of(bias, layer.activation), y.spec
            # A kernel that is told of no bias never reads that argument.
            bind_plan(build, plan_for(layer, layouts, build.limits), x, weight, bias or weight, y)


LAYER = Layer()

_BINDERS: dict[type, Callable[..., None]] = {
    ConvolutionPlan: bind_convolution,
    DirectPlan: bind_direct,
    GemmPlan: bind_gemm,
    PipelinePlan: bind_pipeline,
}


def bind_plan(build: Builder, plan: planner.Plan, *buffers: Buffer) -> None:
    """The buffers are x, the weights, the bias and y."""
    build.plan = str(plan)
    _BINDERS[type(plan)](build, plan, *buffers)
    if isinstance(plan, GemmPlan | PipelinePlan) and plan.geometry.problem.activation:
        _activate(build, plan.geometry.problem, buffers[-1])


def _activate(build: Builder, problem: Problem, y: Buffer) -> None:
    apply_epilogue(build, Epilogue(activation=problem.activation), problem.channel_axis, y, y, y)
