"""The gradients of a layer with zero padding: its adjoint for x, and a long sum for the weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cuconv._core.arrays import aligned, as_array, on_device
from cuconv._core.device import Array, Device
from cuconv._core.operands import Shape, layout_of
from cuconv._layers import cpu as layer_cpu
from cuconv._layers import gpu as layer_gpu
from cuconv._layers import sweeps
from cuconv._layers.geometry import Layout, lay_out
from cuconv._layers.gradient import plan as planner
from cuconv._layers.gradient.cpu import sum_on_host
from cuconv._layers.gradient.gpu import prepare
from cuconv._layers.problem import Options, Problem, allocate, is_channels_last, state_problem


def gradients(
    g: Array, x: Array, weight: Array, options: Options, wanted: tuple[bool, bool]
) -> tuple[Array | None, Array | None]:
    """The derivatives of `sum(g * y)` by x and by weight, each laid out as that array is.

    The arrays are in one place, and `options` are `checked`. Nothing is conjugated.
    """
    device = as_array("x", x)[1]
    problem = state_problem((x.shape, x.dtype), (weight.shape, weight.dtype), None, options)
    adjoint, rank = adjoint_of(problem), len(problem.sweeps)
    empty = device.empty if device else np.empty
    dx = dw = None
    with on_device(device):
        if device:
            g, x, weight = aligned(device, g), aligned(device, x), aligned(device, weight)
        if wanted[0]:
            dx = adjoint.allocate(empty, is_channels_last(x.shape, x.strides, rank))
            if dx.size and device:
                layer_gpu.apply(adjoint, device, g, weight, None, dx)
            elif dx.size:
                layer_cpu.apply(adjoint, g, weight, None, dx)
        if wanted[1]:
            channels_last = is_channels_last(weight.shape, weight.strides, rank)
            dw = allocate(empty, weight.shape, problem.dtype, 1, channels_last)
            # A transposed layer's weights are those of its adjoint, in which x and g change places.
            forward, x, g = (adjoint, g, x) if problem.transposed else (problem, x, g)
            if not (x.size and g.size):
                dw[...] = 0
            elif device:
                layouts = layout_of(device, x), layout_of(device, g), dw.strides
                prepared_step(device, forward, *layouts)(dw, x, g)
            else:
                sum_on_host(forward, x, g, dw)
    return dx, dw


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


@lru_cache(maxsize=512)
def prepared_step(
    device: Device,
    problem: Problem,
    x_layout: tuple[Shape, int],
    g_layout: tuple[Shape, int],
    dw_strides: Shape,
) -> Callable[..., None]:
    """Plan and compile the weights' gradient of a forward layer whose arrays have these layouts."""
    geometry = lay_out(problem, Layout(*x_layout), Layout(dw_strides, 0), None, Layout(*g_layout))
    return prepare(device, planner.choose(geometry, device.limits))
