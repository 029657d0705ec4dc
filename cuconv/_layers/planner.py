"""Chooses how a GPU runs a layer. Pure: the same geometry and limits give the same plan."""

from collections.abc import Iterator
from typing import TypeAlias

from cuconv._layers.algorithms.direct import DirectPlan, direct_plans
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.gemm_search import gemm_descents, layer_plans
from cuconv._layers.algorithms.pipeline import PipelinePlan
from cuconv._layers.algorithms.pipeline_search import pipeline_descents, pipeline_plans
from cuconv._layers.geometry import Geometry
from cuconv._planning.cost import HOST_LAUNCH_SECONDS, smooth_maximum
from cuconv._planning.descent import Descent, descend
from cuconv._runtime.device import Limits

__all__ = ["DirectPlan", "GemmPlan", "PipelinePlan", "Plan", "candidates", "choose"]

Plan: TypeAlias = DirectPlan | GemmPlan | PipelinePlan

_HOST_CALL_SECONDS = 5e-6  # The host takes this long to find a call's plan.
_HOST_STEP_SECONDS = 1.5 * HOST_LAUNCH_SECONDS  # To allocate an array, and launch what fills it.


def choose(geometry: Geometry, limits: Limits) -> Plan:
    """A plan that is expected to be about as fast as the best candidate."""
    descents = [
        Descent(geometry.phase_count * HOST_LAUNCH_SECONDS, lambda: direct_plans(geometry)),
        *gemm_descents(geometry, limits),
        *pipeline_descents(geometry, limits),
    ]
    plan: Plan | None = descend(descents, lambda each: _seconds(each, limits))
    if plan is None:
        raise ValueError(
            f"a result of shape {geometry.problem.shape} needs more than {limits.max_blocks:,} "
            "blocks in one launch, which is the limit. Split the batch."
        )
    return plan


def _seconds(plan: Plan, limits: Limits) -> float:
    host = _HOST_CALL_SECONDS + plan.launches * _HOST_STEP_SECONDS
    return smooth_maximum([plan.cost(limits).seconds(), host])


def candidates(geometry: Geometry, limits: Limits) -> Iterator[Plan]:
    """A wide choice of plans, for fits and tests. A search of these would take 30 ms."""
    yield from direct_plans(geometry)
    yield from layer_plans(geometry, limits)
    yield from pipeline_plans(geometry, limits)
