"""Turns the phases of a transposed layer with few output channels into channels of their own.

An inverse STFT has one output channel and hundreds of phases, so each phase's GEMM would have one
column. But neighbouring phases read the same samples. As channels they fill a tile's columns.
"""

from collections.abc import Iterator
from dataclasses import replace

from cuconv._layers.problem import Placement, Problem
from cuconv._runtime.program import Buffer

_NARROWEST_TILE = 8


def gains(problem: Problem) -> bool:
    """Each output channel costs launches of its own, and so needs a longer stride to pay."""
    (stride, dilation, _), outs = problem.placements[-1], problem.out_channels
    suits = problem.transposed and problem.groups == dilation == 1
    return suits and outs < _NARROWEST_TILE and stride >= 4 * outs * outs


def as_channels(
    problem: Problem, weight: Buffer, bias: Buffer | None, residual: Buffer | None, y: Buffer
) -> Iterator[tuple[Problem, Buffer, Buffer | None, Buffer | None, Buffer]]:
    """Layers with a last stride of 1, and their views of the arrays. Together they write y."""
    sweep, axis = problem.sweeps[-1], problem.channel_axis
    ins, _, *kernel, _ = weight.spec.shape
    in_step, out_step, *tap_steps, tap_step = weight.spec.strides
    y_steps, y_step = y.spec.strides[:-1], y.spec.strides[-1]
    for bundle in sweep.bundles():
        (origin, taps, first), count = bundle[0], len(bundle)
        weight_shape = ins, count, *kernel, len(taps)
        weight_strides = in_step, tap_step, *tap_steps, tap_step * sweep.step
        shape = (
            *problem.shape[:axis],
            count,
            *problem.shape[axis + 1 : -1],
            sweep.outputs_of(bundle[0]),
        )
        strides = *y_steps[:axis], y_step, *y_steps[axis + 1 :], y_step * sweep.step
        placements = *problem.placements[:-1], Placement(1, 1, origin + len(taps) - 1)
        layer = replace(
            problem, placements=placements, out_channels=count, weight_shape=weight_shape
        )
        for channel in range(problem.out_channels):
            view = channel * y_steps[axis] + first * y_step, shape, strides
            yield (
                layer.over(problem.x_shape, shape),
                weight.shifted(
                    channel * out_step + taps[-1] * tap_step, weight_shape, weight_strides
                ),
                bias and bias.shifted(channel * bias.spec.strides[0], (count,), (0,)),
                residual and residual.shifted(*view),
                y.shifted(*view),
            )
