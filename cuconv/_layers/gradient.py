"""The gradients of a layer with zero padding: its adjoint for x, and a GEMM for the weights."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._layers import gradient_planner, host
from cuconv._layers.algorithms import gradient_gemm
from cuconv._layers.geometry import lay_out
from cuconv._layers.op import LAYER
from cuconv._layers.problem import Options, Problem, laid_out_like, state_problem
from cuconv._planning.binding import as_launched
from cuconv._planning.op import Op, Outputs
from cuconv._planning.run import run
from cuconv._primitives.epilogue import Epilogue
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device

Wanted: TypeAlias = tuple[bool, bool, bool]  # The flags stand for x, the weights and the bias.
Gradients: TypeAlias = tuple[Array | None, Array | None, Array | None]


def gradients(g: Array, x: Array, weight: Array, options: Options, wanted: Wanted) -> Gradients:
    """The derivatives of `sum(g * y)` by x and by weight, each laid out as that array is.

    That by the bias follows if it came for free; else it is None, and the caller sums g.
    The arrays are in one place, and `options` are checked. Nothing is conjugated.
    """
    found: Gradients = run(_GRADIENTS, (options, wanted), (g, x, weight))
    return found


def extensions_of(problem: Problem) -> Iterator[tuple[int, int, int]]:
    """Each spatial axis of x, and the padding that a forward layer reads before and after it."""
    axes = zip(problem.sweeps, problem.weight_shape[2:], problem.placements, strict=True)
    for axis, (sweep, taps, (stride, dilation, before)) in enumerate(
        axes, problem.channel_axis + 1
    ):
        end = (sweep.m - 1) * stride + (taps - 1) * dilation + 1 - before
        yield axis, before, max(end - sweep.n, 0)


class _Gradients(Op):
    """A layer's gradients. The problem is the layer, and on a GPU the plan for the weights'."""

    names, varying = ("g", "x", "weight"), (0, 1)

    def check(self, options: Any, device: Device | None, *specs: ArraySpec) -> tuple[Any, Outputs]:
        (g, x, weight), (settings, (of_x, of_weight, of_bias)) = specs, options
        layer, plan, db = state_problem(x, weight, None, settings), None, None
        shapes = (x, layer.x_shape), (weight, weight.shape)
        dx, dw = (laid_out_like(a, len(layer.sweeps), shape, layer.dtype) for a, shape in shapes)
        if device and of_weight and x.size and g.size:
            forward, samples, results = _as_forward(layer, as_launched(x), as_launched(g))
            plan = gradient_planner.choose(
                lay_out(forward, samples, dw, Epilogue(), results), device.limits
            )
            if (
                of_bias
                and isinstance(plan, gradient_gemm.Plan)
                and plan.is_pipelined
                and not layer.transposed
            ):
                db = ArraySpec.dense(weight.shape[:1], layer.dtype)
        return (layer, plan), (dx if of_x else None, dw if of_weight else None, db)

    def host(self, problem: Any, outputs: Outputs, *arrays: HostArray) -> Gradients:
        (layer, _), (g, x, weight) = problem, arrays
        dx, dw = (spec and spec.empty() for spec in outputs[:2])
        if dx is not None and dx.size:
            host.apply(adjoint_of(layer), g, weight, None, None, dx)
        if dw is not None:
            dw[...] = 0
            if x.size and g.size:
                host.weight_gradient(*_as_forward(layer, x, g), dw)
        return dx, dw, None

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        (layer, plan), (g, x, weight, dx, dw, db) = problem, buffers
        if dx and dx.spec.size:
            LAYER.bind(build, adjoint_of(layer), g, weight, None, None, dx)
        if plan:
            build.plan = str(plan)
            plan.bind(build, *_as_forward(layer, x, g)[1:], dw, db)
        elif dw:
            build.clear(dw)


_GRADIENTS = _Gradients()


def _as_forward(problem: Problem, x: Array, g: Array) -> tuple[Problem, Array, Array]:
    """A transposed layer's weights are those of its adjoint, in which x and g change places."""
    return (adjoint_of(problem), g, x) if problem.transposed else (problem, x, g)


def adjoint_of(problem: Problem) -> Problem:
    """The layer with the same weights that leads from the outputs back to the samples."""
    return problem.over(problem.shape, problem.x_shape, is_adjoint=True)
