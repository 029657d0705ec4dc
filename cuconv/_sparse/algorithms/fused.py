"""The fused method: one GEMM that gathers its rows as it goes."""

from dataclasses import dataclass
from typing import Any

from cuconv._planning.cost import Cost
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._sparse.algorithms.schedule import ScheduleOf
from cuconv._sparse.algorithms.sparse_gemm import SparsePlan


@dataclass(frozen=True)
class FusedPlan(SparsePlan):
    method = "fused"

    def cost(self, limits: Limits) -> Cost:
        longest = min(self.tiling.taps, 4 * self.statistics.band_taps)
        return self.tiling.cost(self.statistics, self.geometry.x, self.geometry.y, longest, limits)

    def bind(self, build: Builder, schedule_of: ScheduleOf, streams: int, *buffers: Any) -> None:
        (x, weights, addends, y), (_, x_rows, y_rows, _, epilogue) = buffers, self.geometry
        turns = build.given(lambda op: schedule_of(op).turns)
        records = build.given(lambda op: schedule_of(op).records)
        packed = self.tiling.packing(self.geometry, y_rows).pack(build, weights)
        gemm = self.tiling.gemm(x_rows, y_rows, epilogue, self.limits)
        gemm.launch(build, turns.spec.size, x, packed, *addends, y, turns, records)
