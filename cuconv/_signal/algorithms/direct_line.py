"""Plans for signal/direct_line.cu: a direct filter along one axis."""

from collections.abc import Iterator
from dataclasses import dataclass

from cuconv._base.integers import ceil_div
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._signal.algorithms.cost import Work, traffic
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.algorithms.sums import SumTypes, sum_types
from cuconv._signal.geometry import Geometry


@dataclass(frozen=True)
class LinePlan(SignalPlan):
    types: SumTypes
    per_thread: int
    patch: int
    threads: int = 64
    segment: int = 256
    min_blocks: int = 12

    def __str__(self) -> str:
        return f"direct, lines of {self.tile} outputs"

    @property
    def tile(self) -> int:
        return self.threads * self.per_thread

    @property
    def shared_bytes(self) -> int:
        samples = self.tile + self.segment
        return samples * self.types.sum.itemsize + self.segment * self.types.tap.itemsize

    def works(self, geometry: Geometry) -> list[Work]:
        (axis,) = geometry.axes
        outputs = geometry.members * ceil_div(axis.m, self.tile) * self.tile
        operations = axis.k * self.types.operations
        work = Work(
            kind=f"line {self.types.sum} {self.tile}",
            launches=1,
            traffic=traffic(geometry, axis),
            arithmetic=outputs * operations,
            elements=outputs * (1 + ceil_div(axis.k, self.segment)),
            depth=self.per_thread * operations,
        )
        return [work]

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        patches = self.patch, geometry.taps % self.patch
        shape = self.threads, self.per_thread, *patches, self.segment, self.min_blocks
        kernel = Kernel.instance("signal/direct_line.cu", *self.types, *shape)
        packed, tiles = pack(geometry, [ceil_div(geometry.axes[0].m, self.tile)])
        grid = Grid(tiles, self.threads, self.shared_bytes)
        build.launch(kernel, grid, x, h, y, fill_argument(geometry, self.types.sum), packed)


def line_plans(geometry: Geometry, partition: tuple[int, ...]) -> Iterator[LinePlan]:
    if len(geometry.axes) == 1:
        types = sum_types(geometry)
        for vectors in (3, 5):
            yield LinePlan(partition, types, vectors * types.vector, patch=4 * types.vector)
