"""The fused method: one GEMM that gathers its rows as it goes."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from cuconv._planning.cost import Cost
from cuconv._primitives.packing import Packing
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer
from cuconv._sparse.algorithms.schedule import Schedule
from cuconv._sparse.algorithms.sparse_gemm import Gemm, Tiling
from cuconv._sparse.algorithms.statistics import MapStatistics
from cuconv._sparse.geometry import Geometry


@dataclass(frozen=True)
class FusedPlan:
    method: ClassVar[str] = "fused"
    geometry: Geometry
    statistics: MapStatistics
    tiling: Tiling
    limits: Limits

    def __str__(self) -> str:
        return f"{self.method}, {self.tiling}"

    def cost(self, limits: Limits) -> Cost:
        longest = min(self.tiling.taps, 4 * self.statistics.band_taps)
        return self.tiling.cost(self.statistics, self.geometry.x, self.geometry.y, longest, limits)

    @cached_property
    def _launches(self) -> tuple[str, Packing, Gemm]:
        """These serve every cloud that gets this plan."""
        _, x, y, _, bias_stride = self.geometry
        gemm = self.tiling.gemm(x, y, bias_stride, self.limits)
        return str(self), self.tiling.packing(self.geometry, y), gemm

    def bind(self, build: Builder, schedule: Schedule, streams: int, *buffers: Buffer) -> None:
        (x, weights, bias, y), (build.plan, packing, gemm) = buffers, self._launches
        arrays = x, packing.pack(build, weights), bias, y, schedule.turns, schedule.records
        gemm.launch(build, len(schedule.turns), *arrays)
