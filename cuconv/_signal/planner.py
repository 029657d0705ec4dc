"""Chooses how a GPU runs a problem. Pure: the same geometry and limits give the same plan."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

from cuconv._base.dtypes import FLOAT64, DType, is_exact, transform_dtype
from cuconv._base.integers import ceil_div
from cuconv._planning.cost import fitted_rates
from cuconv._planning.descent import Descent, descend
from cuconv._runtime.device import Limits
from cuconv._signal.algorithms.cost import predicted_seconds
from cuconv._signal.algorithms.cufft import CufftPlan, cufft_plans
from cuconv._signal.algorithms.direct_general import GeneralPlan, general_plans
from cuconv._signal.algorithms.direct_lags import LagPlan, lag_plans
from cuconv._signal.algorithms.direct_line import LinePlan, line_plans
from cuconv._signal.algorithms.direct_tile import TilePlan, tile_plans
from cuconv._signal.algorithms.limbs import LimbPlan, limb_plans
from cuconv._signal.algorithms.memory import scratch_budget, spare_bytes
from cuconv._signal.algorithms.overlap_save import OverlapSavePlan, overlap_save_plans
from cuconv._signal.algorithms.partitioned import PartitionedPlan, partitioned_plans
from cuconv._signal.algorithms.passes import PassPlan, pass_plans
from cuconv._signal.algorithms.pieces import PiecePlan, piece_plans
from cuconv._signal.geometry import MAX_BATCH_RANK, Geometry
from cuconv._signal.problem import Problem

__all__ = [
    "CufftPlan",
    "GeneralPlan",
    "LagPlan",
    "LimbPlan",
    "LinePlan",
    "OverlapSavePlan",
    "PartitionedPlan",
    "PassPlan",
    "PiecePlan",
    "Plan",
    "TilePlan",
    "candidates",
    "choose",
    "predicted_seconds",
]

DirectPlan: TypeAlias = GeneralPlan | LinePlan | TilePlan | LagPlan
TransformPlan: TypeAlias = OverlapSavePlan | PartitionedPlan | PassPlan | CufftPlan | LimbPlan
Plan: TypeAlias = DirectPlan | TransformPlan | PiecePlan

# Below this the host's launch sets the time (row S15, H200). Such plans tie, and the first wins:
# the general kernel, which needs no new instance for each size of filter.
_LAUNCH_SECONDS = 1e-5
# These make floors under the fitted times: of a multiply-add on one SM, of the fused kernel's two
# launches, and of the launches of any other transform, whose results cross memory so many times.
_PRODUCT_SECONDS, _FUSED_SECONDS, _LARGE_SECONDS, _CROSSINGS = 2e-12, 1.5e-5, 4e-5, 6
_BATCH_RANK = MAX_BATCH_RANK // 2  # Plans add batch axes of their own.
# The least segment would round more often than a transform of so few samples needs to. Double
# precision makes up for that, and at this size takes no longer than the launch.
TINY_SAMPLES = 1024
_NEAR_THE_LEAST = 1.25
# A transform that needs more of the spare memory than the first takes pieces that need the second.
_MOST_MEMORY, _PIECE_MEMORY = 0.8, 0.5


class Needs(NamedTuple):
    """All that a planner reads of a `Problem`."""

    method: str
    dtype: DType
    fft_dtype: DType
    is_local: bool


def choose(problem: Needs | Problem, geometry: Geometry, limits: Limits) -> Plan:
    """The candidate that the cost model expects to be fastest."""

    def seconds(plan: Plan) -> float:
        return max(predicted_seconds(plan, geometry, limits), _LAUNCH_SECONDS)

    plan: Plan = descend(_kinds(problem, geometry, limits), seconds)
    return plan


def candidates(problem: Needs | Problem, geometry: Geometry, limits: Limits) -> Iterator[Plan]:
    """Every plan that can run the problem and keeps the promises of its method."""
    return (plan for kind in _kinds(problem, geometry, limits) for plan in kind.starts())


def _kinds(problem: Needs | Problem, geometry: Geometry, limits: Limits) -> Iterator[Descent]:
    """The candidates by kind. A search never makes those whose floor is above its best time."""
    partition, dtype = _launchable_shape(geometry, limits), _transform_dtype(problem, geometry)
    has_products = all(axis.n and axis.k for axis in geometry.axes)

    def tuned_direct() -> Iterator[Plan]:
        yield from line_plans(geometry, partition)
        yield from tile_plans(geometry, partition, limits)
        yield from lag_plans(geometry, partition, limits)

    def fitting(plans: list[TransformPlan]) -> bool:
        sizes = (plan.scratch_bytes(geometry.partition(plan.partition)) for plan in plans)
        most = _MOST_MEMORY * spare_bytes(geometry, limits)
        return problem.is_local or any(size <= most for size in sizes)

    @cache
    def fused() -> list[TransformPlan]:
        plans = _fused_plans(problem, geometry, partition, limits)
        return plans if fitting(plans) else []

    def others() -> Iterable[Plan]:
        plans = _large_plans(problem, geometry, partition, bool(fused()), limits)
        if fitting(plans) or fused():
            return plans
        budget = _PIECE_MEMORY * spare_bytes(geometry, limits)
        return piece_plans(geometry, partition, plans_of, budget, limits)

    def plans_of(piece: Geometry) -> list[TransformPlan]:
        plans = _fused_plans(problem, piece, piece.shape, limits)
        return plans + _large_plans(problem, piece, piece.shape, bool(plans), limits)

    if problem.method != "fft":
        products = math.prod(geometry.shape) * math.prod(min(a.n, a.k) for a in geometry.axes)
        floor = max(products * _PRODUCT_SECONDS / limits.sm_count, _LAUNCH_SECONDS)
        yield Descent(floor, lambda: general_plans(geometry, partition))
        if has_products:
            yield Descent(floor, tuned_direct)
    if problem.method == "fft" or (problem.method != "direct" and has_products):
        yield Descent(_FUSED_SECONDS, fused)
        moved = _CROSSINGS * math.prod(geometry.shape) * dtype.itemsize
        yield Descent(max(_LARGE_SECONDS, moved * fitted_rates()["memory"]), others)


def _transform_dtype(problem: Needs | Problem, geometry: Geometry) -> DType:
    is_tiny = geometry.samples <= TINY_SAMPLES
    return transform_dtype(problem.fft_dtype, FLOAT64) if is_tiny else problem.fft_dtype


def _fused_plans(
    problem: Needs | Problem, geometry: Geometry, partition: tuple[int, ...], limits: Limits
) -> list[TransformPlan]:
    if is_exact(problem.dtype):
        return []
    return [*overlap_save_plans(geometry, partition, _transform_dtype(problem, geometry), limits)]


def _large_plans(
    problem: Needs | Problem,
    geometry: Geometry,
    partition: tuple[int, ...],
    has_others: bool,
    limits: Limits,
) -> list[TransformPlan]:
    """Those within the budget of scratch, or if there is no other plan, those that come nearest."""
    dtype, plans = _transform_dtype(problem, geometry), list[TransformPlan]()
    budget = scratch_budget(geometry, dtype, limits)
    if is_exact(problem.dtype):
        plans += limb_plans(geometry, partition, budget, limits)
    elif problem.is_local:  # Only the fused kernel guards each output's accuracy.
        plans += partitioned_plans(geometry, partition, dtype, budget, limits)
    else:
        plans += pass_plans(geometry, partition, dtype, budget, limits)
        plans += cufft_plans(geometry, partition, dtype, budget, limits)
    sizes = [plan.scratch_bytes(geometry.partition(plan.partition)) for plan in plans]
    least = min(sizes, default=0)
    most = budget if has_others or least <= budget else _NEAR_THE_LEAST * least
    return [plan for plan, size in zip(plans, sizes, strict=True) if size <= most]


def _launchable_shape(geometry: Geometry, limits: Limits) -> tuple[int, ...]:
    """The outputs that one launch can index: few batch axes, and items that count in 31 bits."""
    shape = list(geometry.shape)
    longest_first = sorted(range(len(geometry.batch)), key=lambda axis: -shape[axis])
    for axis in longest_first[_BATCH_RANK:]:
        shape[axis] = 1
    while math.prod(shape) > limits.max_blocks // 2 + 1:
        longest = shape.index(max(shape))
        shape[longest] = ceil_div(shape[longest], 2)
    return tuple(shape)
