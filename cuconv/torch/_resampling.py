"""`upfirdn` and `resample_poly` with gradients, as zero padding on an extended signal."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cuconv._base.boundary import Boundary
from cuconv._base.integers import ceil_div
from cuconv._interop.torch_tensors import tensor_dtype
from cuconv._layers.problem import checked_options
from cuconv._resample.design import designed
from cuconv._resample.op import resample
from cuconv._resample.problem import Problem
from cuconv.torch._arguments import as_operands
from cuconv.torch._derivatives import Differentiable, Gradients, unchanged
from cuconv.torch._extension import EXTENSION
from cuconv.torch._layers import layer_gradients


def resampled(problem: Problem, x: Any, h: Any) -> Tensor:
    x, h = as_operands("upfirdn", x, designed(problem.design).host if h is None else h)
    dtype, n = tensor_dtype(problem.dtype), x.shape[problem.axis]
    x, h = x.to(dtype), h.to(dtype if h.is_complex() else dtype.to_real())
    if not problem.is_zero_padded:
        before = (len(h) - 1 - problem.shift) // problem.up
        after = max(sum(problem.reach(len(h))) - n, 0)
        x = _extended(x.movedim(problem.axis, -1), before, after, problem).movedim(-1, problem.axis)
        problem = problem._replace(shift=problem.shift + before * problem.up)
    return _POLYPHASE([x, h], problem._replace(extension=Boundary.CONSTANT, fill=0, design=None))


def less_level(x: Any, padtype: str, problem: Problem) -> tuple[Tensor, Tensor]:
    """x less the level at which it goes on past its ends, and that level."""
    x, axis = torch.as_tensor(x).to(tensor_dtype(problem.dtype)), problem.axis
    if not (n := x.shape[axis]):
        return x, x
    if padtype == "median":  # PyTorch's own would take the lower of two middle values.
        levels = x.sort(axis).values.narrow(axis, (n - 1) // 2, 2 - n % 2).mean(axis, keepdim=True)
    else:
        find: Any = {"mean": torch.mean, "minimum": torch.amin, "maximum": torch.amax}[padtype]
        levels = find(x, axis, keepdim=True)
    return x - levels, levels


def _extended(x: Tensor, before: int, after: int, problem: Problem) -> Tensor:
    """Along the last axis. Each rule is a sum of copies of samples, with weights by their place."""
    rule, n = problem.extension, x.shape[-1]
    if rule == Boundary.CONSTANT or not (before or after):
        ends = (x.new_full((*x.shape[:-1], count), problem.fill) for count in (before, after))
        return torch.cat([next(ends), x, next(ends)], -1)

    def copies(rows: Tensor, boundary: Boundary) -> Tensor:
        return EXTENSION([rows], x.ndim - 1, before, after, boundary)

    places = torch.arange(-before, n + after, device=x.device)
    if rule == Boundary.ANTISYMMETRIC:
        return copies(x, Boundary.SYMMETRIC) * (1 - places // n % 2 * 2)
    if rule <= Boundary.EDGE or n == 1:
        return copies(x, min(rule, Boundary.EDGE))
    first, last = x[..., :1], x[..., -1:]
    left, right = places[:before], places[before + n :]
    if rule == Boundary.ANTIREFLECT:  # Each lap there and back adds twice the row's rise.
        laps, mirrored = places // (n - 1), copies(x, Boundary.REFLECT)
        lap = torch.where(laps % 2 == 1, 2 * last - mirrored, mirrored)
        whole = lap + laps // 2 * 2 * (last - first)
        return torch.cat([whole[..., :before], x, whole[..., before + n :]], -1)
    slopes = [x[..., 1:2] - first, last - x[..., -2:-1]]
    if rule == Boundary.LINE:
        slopes = [(last - first) / (n - 1)] * 2
    return torch.cat([first + left * slopes[0], x, last + (right - (n - 1)) * slopes[1]], -1)


def _forward(operands: Sequence[Tensor], problem: Problem) -> Tensor:
    y: Tensor = resample(problem, *operands)
    return y


def _backward(
    g: Tensor, operands: Sequence[Tensor], wanted: Sequence[bool], problem: Problem
) -> Gradients:
    (x, h), dx = operands, None
    if not (g.numel() and x.numel()):
        return [operand.new_zeros(operand.shape) for operand in operands]
    if wanted[0]:  # The adjoint resamples the other way, with the taps reversed.
        ends = {"shift": len(h) - 1 - problem.shift, "outputs": x.shape[problem.axis]}
        adjoint = problem._replace(up=problem.down, down=problem.up, **ends)  # type: ignore[arg-type]
        dx = resample(adjoint, g, h.flip(0).conj_physical())
    return dx, _taps_gradient(g, x, len(h), problem) if wanted[1] else None


def _taps_gradient(g: Tensor, x: Tensor, count: int, problem: Problem) -> Tensor:
    """The outputs of a cycle are the channels of a strided layer, whose weights are the taps."""
    up, period, advance = problem.up, problem.period, problem.advance
    cycles = ceil_div(problem.outputs, period)
    positions = problem.shift + problem.down * torch.arange(period)
    first = -((count - 1 - problem.shift) // up)
    width = int(positions[-1]) // up + 1 - first
    g, x = (each.movedim(problem.axis, -1).reshape(-1, each.shape[problem.axis]) for each in (g, x))
    g = torch.nn.functional.pad(g, (0, cycles * period - problem.outputs))
    x = torch.nn.functional.pad(x, (-first, (cycles - 1) * advance + width + first - x.shape[1]))
    options = checked_options(False, advance, 0, 0, 1, 1, "zeros", "fp32")
    layer = g.unflatten(1, (cycles, period)).mT, x[:, None], x.new_empty(period, 1, width)
    sums = layer_gradients(*layer, (False, True), options)[1]
    assert sums is not None
    taps = (positions[:, None] - up * torch.arange(first, first + width)).ravel()
    (used,) = ((taps >= 0) & (taps < count)).nonzero().T
    dh = sums.new_zeros(count)
    dh[taps[used]] = problem.gain * sums.ravel()[used]
    return dh


_POLYPHASE = Differentiable(_forward, _backward, unchanged)
