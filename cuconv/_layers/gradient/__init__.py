"""The gradients of a layer with zero padding: its adjoint for x, and a long sum for the weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

from cuconv._interop.arrays import aligned, as_array
from cuconv._layers import gpu as layer_gpu
from cuconv._layers import host as layer_cpu
from cuconv._layers import sweeps
from cuconv._layers.geometry import Layout, lay_out
from cuconv._layers.gradient import plan as planner
from cuconv._layers.gradient.cpu import sum_on_host
from cuconv._layers.gradient.gpu import prepare
from cuconv._layers.problem import (
    Options,
    Problem,
    allocator,
    dense_strides,
    is_channels_last,
    state_problem,
)
from cuconv._planning.plain import PlainCalls, Signature
from cuconv._runtime.device import Array, Device, HostArray

Wanted: TypeAlias = tuple[bool, bool, bool]  # By x, by the weights and by the bias.
Gradients: TypeAlias = tuple[Array | None, Array | None, Array | None]


def gradients(g: Array, x: Array, weight: Array, options: Options, wanted: Wanted) -> Gradients:
    """The derivatives of `sum(g * y)` by x and by weight, each laid out as that array is.

    That by the bias follows if it came for free; else it is None, and the caller sums g.
    The arrays are in one place, and `options` are checked. Nothing is conjugated.
    """
    device = as_array("x", x)[1]
    if device is None:
        return _on_host(g, x, weight, options, wanted)
    with device.make_current():
        arrays = [aligned(device, array) for array in (g, x, weight)]
    found: Gradients = plain_gradients((options, wanted), arrays)
    return found


def _on_host(
    g: HostArray, x: HostArray, weight: HostArray, options: Options, wanted: Wanted
) -> Gradients:
    problem = state_problem((x.shape, x.dtype), (weight.shape, weight.dtype), None, options)
    adjoint, rank = adjoint_of(problem), len(problem.sweeps)
    dx = dw = None
    if wanted[0]:
        dx = adjoint.allocate(None, is_channels_last(x.shape, x.strides, rank))
        if dx.size:
            layer_cpu.apply(adjoint, g, weight, None, dx)
    if wanted[1]:
        channels_last = is_channels_last(weight.shape, weight.strides, rank)
        dw = allocator(None, weight.shape, problem.dtype, 1, channels_last)()
        if x.size and g.size:
            sum_on_host(*_as_forward(problem, x, g), dw)
        else:
            dw[...] = 0
    return dx, dw, None


@PlainCalls
def plain_gradients(
    device: Device, options: tuple[Options, Wanted], g: Signature, x: Signature, weight: Signature
) -> Callable[..., Gradients]:
    problem, wanted = state_problem(x.form, weight.form, None, options[0]), options[1]
    of_x = of_weights = None
    if wanted[0]:
        channels_last = is_channels_last(x.shape, x.strides, len(problem.sweeps))
        of_x = layer_gpu.prepare_call(device, adjoint_of(problem), g, weight, None, channels_last)
    if wanted[1]:
        with_bias = wanted[2] and not problem.transposed
        of_weights = _prepare_weights(device, *_as_forward(problem, x, g), weight, with_bias)

    def call(g: Array, x: Array, weight: Array) -> Gradients:
        pair = (g, x) if problem.transposed else (x, g)
        dx = of_x(g, weight) if of_x else None
        dw, db = of_weights(*pair) if of_weights else (None, None)
        return dx, dw, db

    return call


def _prepare_weights(
    device: Device, problem: Problem, x: Signature, g: Signature, weight: Signature, with_bias: bool
) -> Callable[[Array, Array], tuple[Array, Array | None]]:
    channels_last = is_channels_last(weight.shape, weight.strides, len(problem.sweeps))
    allocate, fill = allocator(device, weight.shape, problem.dtype, 1, channels_last), None
    if 0 not in x.shape + g.shape:
        dw = Layout(dense_strides(weight.shape, problem.dtype.itemsize, 1, channels_last), 0)
        geometry = lay_out(problem, Layout(*x.layout), dw, None, Layout(*g.layout))
        fill = prepare(device, planner.choose(geometry, device.limits), with_bias)

    def call(x: Array, g: Array) -> tuple[Array, Array | None]:
        dw = allocate()
        if fill:
            return dw, fill(dw, x, g)
        dw[...] = 0
        return dw, None

    return call


def _as_forward(problem: Problem, x: Array, g: Array) -> tuple[Problem, Array, Array]:
    """A transposed layer's weights are those of its adjoint, in which x and g change places."""
    return (adjoint_of(problem), g, x) if problem.transposed else (problem, x, g)


@lru_cache(maxsize=1024)
def adjoint_of(problem: Problem) -> Problem:
    """The layer with the same weights that leads from the outputs back to the samples."""
    make = sweeps.forward if problem.transposed else sweeps.transposed
    axes = zip(problem.sweeps, problem.weight_shape[2:], problem.placements, strict=True)
    batch, ins = problem.shape[: problem.channel_axis], problem.in_channels
    return replace(
        problem,
        shape=(*batch, problem.groups * ins, *(sweep.n for sweep in problem.sweeps)),
        sweeps=tuple(make(sweep.m, k, sweep.n, *placement) for sweep, k, placement in axes),
        in_channels=problem.out_channels,
        out_channels=ins,
        transposed=not problem.transposed,
    )
