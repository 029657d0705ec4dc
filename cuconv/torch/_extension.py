"""Continues an axis past its ends, and the adjoint of that, which adds in a fixed order."""

import torch
from torch import Tensor

from cuconv._base.boundary import Boundary
from cuconv.torch._derivatives import Differentiable, unchanged


def extend(
    x: Tensor, axis: int, before: int, after: int, boundary: Boundary, fill: complex = 0
) -> Tensor:
    n = x.shape[axis]
    if not (before or after):
        return x
    if boundary <= Boundary.CONSTANT:
        extended = x.new_full((*x.shape[:axis], before + n + after, *x.shape[axis + 1 :]), fill)
        extended.narrow(axis, before, n).copy_(x)
        return extended
    places = torch.arange(-before, n + after, device=x.device)
    if boundary == Boundary.EDGE:
        return x.index_select(axis, places.clamp(0, n - 1))
    period = _period(n, boundary)
    places %= period
    mirrored = period - places - int(boundary == Boundary.SYMMETRIC)
    return x.index_select(axis, torch.where(places < n, places, mirrored))


def fold(g: Tensor, axis: int, before: int, after: int, boundary: Boundary) -> Tensor:
    """Add each element of an extended axis to the sample that it stands for."""
    n = g.shape[axis] - before - after
    if not (before or after) or boundary <= Boundary.CONSTANT:
        return g.narrow(axis, before, n)
    if boundary == Boundary.EDGE:
        folded = g.narrow(axis, before, n).clone()
        folded.narrow(axis, 0, 1).add_(g.narrow(axis, 0, before).sum(axis, keepdim=True))
        folded.narrow(axis, n - 1, 1).add_(
            g.narrow(axis, before + n, after).sum(axis, keepdim=True)
        )
        return folded

    period = _period(n, boundary)
    folded = g.narrow(axis, before, n).clone()
    # Each pass runs forwards over the samples, or backwards over some of them.
    for start in range(-((before - 1) // period + 1) * period, n + after, period):
        for first, count, is_forward in (start, n, True), (start + n, period - n, False):
            low, high = max(first, -before), min(first + count, n + after)
            if low >= high or (is_forward and first == 0):
                continue
            part = g.narrow(axis, before + low, high - low)
            if is_forward:
                folded.narrow(axis, low - first, high - low).add_(part)
            else:
                source = start + period - (high - 1) - (boundary == Boundary.SYMMETRIC)
                folded.narrow(axis, source, high - low).add_(part.flip(axis))
    return folded


def _period(n: int, boundary: Boundary) -> int:
    return {Boundary.WRAP: n, Boundary.SYMMETRIC: 2 * n}.get(boundary, max(2 * n - 2, 1))


# `extend` with gradients. Its options are those of `fold`.
EXTENSION = Differentiable(
    lambda operands, *options: extend(operands[0], *options),
    lambda g, operands, wanted, *options: [fold(g, *options)],
    unchanged,
)
