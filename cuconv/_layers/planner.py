"""Chooses how a GPU runs a layer. Pure: the same geometry and limits give the same plan."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from cuconv._layers.algorithms.convolution import ConvolutionPlan, convolution_descents
from cuconv._layers.algorithms.direct import DirectPlan, direct_plans
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.gemm_search import gemm_descents, layer_plans
from cuconv._layers.algorithms.pipeline import PipelinePlan
from cuconv._layers.algorithms.pipeline_search import pipeline_descents, pipeline_plans
from cuconv._layers.geometry import Geometry
from cuconv._planning.cost import HOST_LAUNCH_SECONDS, smooth_maximum
from cuconv._planning.descent import Descent, descend
from cuconv._runtime.device import Limits

__all__ = [
    "ConvolutionPlan",
    "DirectPlan",
    "GemmPlan",
    "PipelinePlan",
    "Plan",
    "candidates",
    "choose",
]

Plan: TypeAlias = DirectPlan | GemmPlan | PipelinePlan | ConvolutionPlan

_HOST_CALL_SECONDS = 5e-6  # The host takes this long to find a call's plan.
_HOST_STEP_SECONDS = 1.5 * HOST_LAUNCH_SECONDS  # To allocate an array, and launch what fills it.


def choose(geometry: Geometry, limits: Limits) -> Plan:
    """A plan that is expected to be about as fast as the best candidate."""
    kinds: list[tuple[int, Iterable[Descent]]] = [
        (geometry.phase_count, [Descent(0, lambda: direct_plans(geometry))]),
        (1, pipeline_descents(geometry, limits)),
        (2, gemm_descents(geometry, limits)),
        (2, convolution_descents(geometry, limits)),
    ]
    descents = [
        each._replace(floor=_with_host(each.floor, least_launches))
        for least_launches, some in kinds
        for each in some
    ]
    plan: Plan | None = descend(descents, lambda each: _seconds(each, limits))
    if plan is None:
        raise ValueError(
            f"a result of shape {geometry.problem.shape} needs more than {limits.max_blocks:,} "
            "blocks in one launch, which is the limit. Split the batch."
        )
    return plan


def _seconds(plan: Plan, limits: Limits) -> float:
    return _with_host(plan.cost(limits).seconds(), plan.launches)


def _with_host(seconds: float, launches: int) -> float:
    return smooth_maximum([seconds, _HOST_CALL_SECONDS + launches * _HOST_STEP_SECONDS])


def candidates(geometry: Geometry, limits: Limits) -> Iterator[Plan]:
    """A wide choice of plans, for fits and tests. A search of these would take 30 ms."""
    yield from direct_plans(geometry)
    yield from layer_plans(geometry, limits)
    yield from pipeline_plans(geometry, limits)
    yield from (plan for each in convolution_descents(geometry, limits) for plan in each.starts())
