"""Chooses how a GPU runs a layer. Pure: the same geometry and limits give the same plan."""

from collections.abc import Iterator
from typing import TypeAlias

from cuconv._layers.algorithms.direct import DirectPlan, direct_plans
from cuconv._layers.algorithms.gemm import GemmPlan, layer_plans
from cuconv._layers.algorithms.pipeline import PipelinePlan, pipeline_plans
from cuconv._layers.geometry import Geometry
from cuconv._planning.cost import HOST_LAUNCH_SECONDS, smooth_maximum
from cuconv._runtime.device import Limits

__all__ = ["DirectPlan", "GemmPlan", "PipelinePlan", "Plan", "candidates", "choose"]

Plan: TypeAlias = DirectPlan | GemmPlan | PipelinePlan

_HOST_CALL_SECONDS = 5e-6  # The host takes this long to find a call's plan.
_HOST_STEP_SECONDS = 1.5 * HOST_LAUNCH_SECONDS  # To allocate an array, and launch what fills it.


def choose(geometry: Geometry, limits: Limits) -> Plan:
    """The candidate that is expected to be fastest."""
    plan = min(candidates(geometry, limits), key=lambda each: _seconds(each, limits), default=None)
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
    yield from direct_plans(geometry)
    yield from layer_plans(geometry, limits)
    yield from pipeline_plans(geometry, limits)
