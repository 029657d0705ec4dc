"""Chooses how a GPU runs a lookup layer. Pure: the same geometry and limits give the same plan."""

from collections.abc import Iterator
from typing import TypeAlias

from cuconv._lut.algorithms.direct_lookup import DirectPlan
from cuconv._lut.algorithms.factored_gemm import FactoredPlan, best_factored_plans, factored_plans
from cuconv._lut.algorithms.table_lookup import LookupPlan, lookup_plans
from cuconv._lut.geometry import Geometry
from cuconv._planning.cost import HOST_LAUNCH_SECONDS, smooth_maximum
from cuconv._runtime.device import Limits

__all__ = ["DirectPlan", "FactoredPlan", "LookupPlan", "Plan", "candidates", "choose"]

Plan: TypeAlias = DirectPlan | LookupPlan | FactoredPlan


def choose(geometry: Geometry, terms: int, limits: Limits) -> Plan:
    """The candidate that is expected to be fastest. `terms` is 0 for a table with no short form."""

    def seconds(plan: Plan) -> float:
        return smooth_maximum([plan.cost(limits).seconds(), plan.launches * HOST_LAUNCH_SECONDS])

    return min(candidates(geometry, terms, limits, is_pruned=True), key=seconds)


def candidates(
    geometry: Geometry, terms: int, limits: Limits, is_pruned: bool = False
) -> Iterator[Plan]:
    yield DirectPlan(geometry)
    if geometry.problem.layer.in_channels:
        yield from lookup_plans(geometry, limits)
        if terms and limits.capability >= 80:
            yield from (best_factored_plans if is_pruned else factored_plans)(
                geometry, terms, limits
            )
