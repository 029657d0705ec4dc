"""Chooses how a GPU runs a problem. Pure: the same geometry and limits give the same plan."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from cuconv._core.device import Limits
from cuconv._core.dtypes import is_exact
from cuconv._core.integers import ceil_div
from cuconv._signal.geometry import MAX_BATCH_RANK, Geometry
from cuconv._signal.plan.cost import seconds
from cuconv._signal.plan.cufft import CufftPlan, cufft_plans
from cuconv._signal.plan.direct_general import GeneralPlan, general_plans
from cuconv._signal.plan.direct_line import LinePlan, line_plans
from cuconv._signal.plan.direct_tile import TilePlan, tile_plans
from cuconv._signal.plan.overlap_save import OverlapSavePlan, overlap_save_plans
from cuconv._signal.problem import Problem

__all__ = [
    "CufftPlan",
    "GeneralPlan",
    "LinePlan",
    "OverlapSavePlan",
    "Plan",
    "TilePlan",
    "candidates",
    "choose",
    "predicted_seconds",
    "slab_count",
]

Plan: TypeAlias = GeneralPlan | LinePlan | TilePlan | OverlapSavePlan | CufftPlan

# Below this the host's launch sets the time (row S15, H200). Such plans tie, and the first wins:
# the general kernel, which needs no new instance for each size of filter.
_LAUNCH_SECONDS = 1e-5


def choose(problem: Problem, geometry: Geometry, limits: Limits) -> Plan:
    """The candidate that the cost model expects to be fastest."""
    plans = list(candidates(problem, geometry, limits))
    if not plans:
        raise ValueError(
            f"method='fft' with {geometry.taps:,} taps needs a transform of more than 2^31 points, "
            "which is the limit. Convolve with the filter in pieces, and add the results."
        )
    return min(
        plans, key=lambda plan: max(predicted_seconds(plan, geometry, limits), _LAUNCH_SECONDS)
    )


def candidates(problem: Problem, geometry: Geometry, limits: Limits) -> Iterator[Plan]:
    """Every plan that can run the problem and keeps the promises of its method."""
    slab = _launchable_shape(geometry, limits)
    if problem.method != "fft":
        yield from general_plans(geometry, slab)
        if all(axis.n and axis.k for axis in geometry.axes):
            yield from line_plans(geometry, slab)
            yield from tile_plans(geometry, slab, limits)
    if problem.method == "fft" or (problem.method == "auto" and not is_exact(problem.dtype)):
        yield from overlap_save_plans(geometry, slab, problem.fft_dtype, limits)
        yield from cufft_plans(geometry, slab, problem.fft_dtype, limits)


def predicted_seconds(plan: Plan, geometry: Geometry, limits: Limits) -> float:
    return slab_count(plan, geometry) * seconds(plan.work(geometry.slab(plan.slab)), limits)


def slab_count(plan: Plan, geometry: Geometry) -> int:
    return math.prod(map(ceil_div, geometry.shape, plan.slab))


def _launchable_shape(geometry: Geometry, limits: Limits) -> tuple[int, ...]:
    """The outputs that one launch can index: few batch axes, and items that count in 31 bits."""
    shape = list(geometry.shape)
    longest_first = sorted(range(len(geometry.batch)), key=lambda axis: -shape[axis])
    for axis in longest_first[MAX_BATCH_RANK:]:
        shape[axis] = 1
    while math.prod(shape) > limits.max_blocks // 2 + 1:
        longest = shape.index(max(shape))
        shape[longest] = ceil_div(shape[longest], 2)
    return tuple(shape)
