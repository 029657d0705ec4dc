"""Plans for signal/direct_general.cu, which takes any problem."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from cuconv._core.device import WARP
from cuconv._core.integers import ceil_div
from cuconv._signal.geometry import Geometry
from cuconv._signal.plan.cost import Work, traffic
from cuconv._signal.plan.sums import SumTypes, sum_types

THREADS = 256


@dataclass(frozen=True)
class GeneralPlan:
    method: ClassVar[str] = "direct"
    slab: tuple[int, ...]
    types: SumTypes
    team: int

    def __str__(self) -> str:
        return f"direct, general, {self.team} thread{'s' * (self.team > 1)} an output"

    def works(self, geometry: Geometry) -> list[Work]:
        *outer, inner = geometry.axes
        threads = math.prod(geometry.shape) * self.team
        runs = math.prod(axis.k for axis in outer)
        products = runs * ceil_div(inner.k, self.team)
        along = inner if self.team > 1 else (inner, *geometry.channels)[-1]
        # A warp whose threads read different cache lines is served one line at a time.
        strides = along.x_stride, along.h_stride if self.team > 1 or along is not inner else 0
        spread = max(*map(abs, strides), 1 if self.team > 1 else ceil_div(WARP, along.m))
        lines = 1 + min(spread, WARP) / 4
        work = Work(
            kind=f"general {self.types.sum} {'alone' if self.team == 1 else 'team'}",
            launches=1,
            traffic=traffic(geometry, along),
            arithmetic=threads * products * lines,
            elements=threads * (runs + 1),
            depth=products + 4 * runs,
        )
        return [work]


def general_plans(geometry: Geometry, slab: tuple[int, ...]) -> Iterator[GeneralPlan]:
    types = sum_types(geometry)
    inner = geometry.axes[-1]
    teams = [team for team in (WARP, THREADS) if inner.k >= 2 * team]
    # With long rows and few outputs in each, lone threads would wait on a cache line apiece.
    if not teams or inner.m >= WARP or geometry.channels:
        teams.insert(0, 1)
    return (GeneralPlan(slab, types, team) for team in teams)
