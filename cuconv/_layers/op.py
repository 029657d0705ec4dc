"""A dense layer, forward or transposed, as an `Op`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cuconv._base.spec import Array, HostArray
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
from cuconv._primitives.epilogue import (
    Addends,
    Epilogue,
    check_residual,
    laid_out_as,
    without_products,
)
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer


class Layer(Op):
    names, varying = ("x", "weight", "bias", "residual"), (0, 3)

    def as_arrays(self, values: Sequence[Any]) -> list[Array]:
        x, _ = as_array("x", values[0])
        weight = as_parameter("weight", values[1], x.dtype)
        dtype = result_dtype(x.dtype)
        return [x, weight, *(as_parameter(self.names[n], values[n], dtype) for n in (2, 3))]

    def check(
        self, options: Options, device: Device | None, *specs: Any
    ) -> tuple[Problem, Outputs]:
        x, weight, bias, residual = specs
        problem = state_problem(x, weight, bias, options)
        check_residual(residual, y := problem.result_like(x))
        return problem, (y,)

    def host(self, problem: Problem, outputs: Any, *arrays: Any) -> Array:
        (x, weight, bias, residual), y = arrays, outputs[0].empty()
        host.apply(problem, x, weight, bias, residual, y)
        return y

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        x, weight, bias, residual, y = buffers
        residual = laid_out_as(build, residual, y)
        if problem.has_gaps:
            epilogue = Epilogue.of(bias, problem.activation, residual)
            addends = Addends.of(bias, residual, weight)
            without_products(build, epilogue, problem.channel_axis, addends, y)
        if not problem.has_products:
            return
        parts: Iterable[Any] = [(problem, weight, bias, residual, y)]
        if phase_channels.gains(problem):
            parts = phase_channels.as_channels(problem, weight, bias, residual, y)
        for layer, weight, bias, residual, y in parts:
            layouts = x.spec, weight.spec, Epilogue.of(bias, layer.activation, residual), y.spec
            plan = plan_for(layer, layouts, build.limits)
            bind_plan(build, plan, x, weight, Addends.of(bias, residual, weight), y)


LAYER = Layer()


class OwnedLayer(Layer):
    """A layer that owns its weights, and so packs them only once. A call passes None for them."""

    kept_calls = 64  # A model has many such ops, and Python's garbage collector walks their calls.

    def __init__(self, weight: HostArray) -> None:
        super().__init__()
        self._weight = Table.of(weight)

    def check(
        self, options: Options, device: Device | None, *specs: Any
    ) -> tuple[Problem, Outputs]:
        return super().check(options, device, specs[0], self._weight.spec, *specs[2:])

    def host(self, problem: Problem, outputs: Any, *arrays: Any) -> Array:
        return super().host(problem, outputs, arrays[0], self._weight.host, *arrays[2:])

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        super().bind(build, problem, buffers[0], build.buffer(self._weight), *buffers[2:])


_BINDERS: dict[type, Callable[..., None]] = {
    ConvolutionPlan: bind_convolution,
    DirectPlan: bind_direct,
    GemmPlan: bind_gemm,
    PipelinePlan: bind_pipeline,
}


def bind_plan(
    build: Builder, plan: planner.Plan, x: Buffer, weight: Buffer, addends: Addends, y: Buffer
) -> None:
    build.plan = str(plan)
    _BINDERS[type(plan)](build, plan, x, weight, addends, y)
