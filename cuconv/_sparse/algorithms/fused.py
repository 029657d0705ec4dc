"""The fused method: one GEMM that gathers its rows as it goes."""

from dataclasses import dataclass
from typing import Any, ClassVar

from cuconv._planning.cost import Cost
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device, Limits
from cuconv._runtime.memory import Table
from cuconv._sparse.algorithms.schedule import Schedule
from cuconv._sparse.algorithms.sparse_gemm import Tiling
from cuconv._sparse.algorithms.statistics import MapStatistics
from cuconv._sparse.geometry import Geometry


@dataclass(frozen=True, eq=False)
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

    def operands(self, device: Device, schedule: Schedule) -> tuple[tuple[int, ...], list[Table]]:
        """The sizes and the tables of a map that `bind` needs."""
        return (), [schedule.turns, schedule.records]

    def bind(self, build: Builder, streams: int, *operands: Any) -> None:
        x, weights, bias, y, turns, records = operands
        _, x_rows, y_rows, _, bias_stride = self.geometry
        build.plan = str(self)
        packed = self.tiling.packing(self.geometry, y_rows).pack(build, weights)
        gemm = self.tiling.gemm(x_rows, y_rows, bias_stride, self.limits)
        gemm.launch(build, turns.spec.size, x, packed, bias, y, turns, records)
