"""Chooses how a GPU runs a sparse layer. Pure: the same inputs give the same plan."""

from collections.abc import Iterator
from typing import TypeAlias

from cuconv._planning.cost import smooth_maximum
from cuconv._runtime.device import Limits
from cuconv._sparse.algorithms.fused import FusedPlan
from cuconv._sparse.algorithms.sparse_gemm import tilings
from cuconv._sparse.algorithms.staged import StagedPlan
from cuconv._sparse.algorithms.statistics import MapStatistics
from cuconv._sparse.geometry import Geometry

__all__ = ["FusedPlan", "MapStatistics", "Plan", "StagedPlan", "candidates", "choose"]

Plan: TypeAlias = FusedPlan | StagedPlan

# The host's time for a call, beside an H100.
_HOST_SECONDS = {"fused": 2e-5, "staged": 1.2e-4}


def choose(geometry: Geometry, statistics: MapStatistics, limits: Limits) -> Plan:
    """The candidate that is expected to be fastest."""

    def seconds(plan: Plan) -> float:
        return smooth_maximum([plan.cost(limits).seconds(), _HOST_SECONDS[plan.method]])

    return min(candidates(geometry, statistics, limits), key=seconds)


def candidates(geometry: Geometry, statistics: MapStatistics, limits: Limits) -> Iterator[Plan]:
    method = geometry.problem.method
    for tiling in tilings(geometry, limits):
        if method != "staged":
            yield FusedPlan(geometry, statistics, tiling, limits)
        staged = StagedPlan(geometry, statistics, tiling, limits)
        modest = staged.buffer_bytes < limits.memory_bytes / 16
        if method == "staged" or (method == "auto" and modest):
            yield staged
