"""Plans for signal/direct_general.cu, which takes any problem."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from cuconv._base.integers import ceil_div
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import SECTOR_BYTES, WARP
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._signal.algorithms.cost import Work, moved_bytes, traffic
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.algorithms.sums import SumTypes, sum_types
from cuconv._signal.geometry import Geometry

THREADS = 256
QUAD = 4  # A thread group that shortens the chain of loads in a problem too small to fill the GPU.
_MAX_QUAD_OUTPUTS = 2**17


@dataclass(frozen=True)
class GeneralPlan(SignalPlan):
    types: SumTypes
    group_threads: int
    split_axis: int

    def __str__(self) -> str:
        return f"direct, general, thread groups of {self.group_threads}"

    def chain(self, geometry: Geometry) -> tuple[int, int]:
        """A thread's runs along the innermost axis, and its products."""
        taps = [axis.k for axis in geometry.axes]
        taps[self.split_axis] = ceil_div(taps[self.split_axis], self.group_threads)
        return math.prod(taps[:-1]), math.prod(taps)

    def latency(self, geometry: Geometry) -> float:
        """A thread's time in products. It waits to begin, for each run and for each sector."""
        runs, products = self.chain(geometry)
        step = self.group_threads if self.split_axis == len(geometry.axes) - 1 else 1
        fetched = moved_bytes(products, step * geometry.axes[-1].x_stride, geometry.x_dtype)
        return 80 + products + 12 * runs + 4 * fetched / SECTOR_BYTES

    def works(self, geometry: Geometry) -> list[Work]:
        inner, is_wide = geometry.axes[-1], self.group_threads >= WARP
        threads = math.prod(geometry.shape) * self.group_threads
        runs, products = self.chain(geometry)
        along = inner if is_wide else (inner, *geometry.channels)[-1]
        # A warp whose threads read different cache lines is served one line at a time.
        strides = along.x_stride, along.h_stride if is_wide or along is not inner else 0
        spread = max(
            *map(abs, strides), 1 if is_wide else ceil_div(WARP // self.group_threads, along.m)
        )
        lines = 1 + min(spread, WARP) / 4
        way = "thread group" if is_wide else "quad" if self.group_threads == QUAD else "alone"
        work = Work(
            kind=f"general {self.types.sum} {way}",
            launches=1,
            traffic=traffic(geometry, along),
            arithmetic=threads * products * lines,
            elements=threads * (runs + 1),
            depth=products + 4 * runs if is_wide else self.latency(geometry),
        )
        return [work]

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        shape = len(geometry.axes), THREADS, self.group_threads, self.split_axis
        kernel = Kernel.instance("signal/direct_general.cu", *self.types, *shape)
        packed, outputs = pack(geometry)
        shared_bytes = THREADS * self.types.sum.itemsize if self.group_threads > 1 else 0
        grid = Grid(ceil_div(outputs * self.group_threads, THREADS), THREADS, shared_bytes)
        build.launch(kernel, grid, x, h, y, fill_argument(geometry, self.types.sum), packed)


def general_plans(geometry: Geometry, partition: tuple[int, ...]) -> Iterator[GeneralPlan]:
    types = sum_types(geometry)
    inner, last = geometry.axes[-1], len(geometry.axes) - 1
    thread_groups = [
        group_threads for group_threads in (WARP, THREADS) if inner.k >= 2 * group_threads
    ]
    # With long rows and few outputs in each, lone threads would wait on a cache line apiece.
    if not thread_groups or inner.m >= WARP or geometry.channels:
        thread_groups.insert(0, 1)
    yield from (
        GeneralPlan(partition, types, group_threads, last) for group_threads in thread_groups
    )
    is_small = math.prod(partition) <= _MAX_QUAD_OUTPUTS and geometry.taps >= QUAD * QUAD
    # On plain rows a quad would win at few lengths, for one more kernel to compile.
    if is_small and (last or geometry.channels):
        quads = (GeneralPlan(partition, types, QUAD, axis) for axis in range(last + 1))
        yield min(quads, key=lambda plan: plan.latency(geometry))
