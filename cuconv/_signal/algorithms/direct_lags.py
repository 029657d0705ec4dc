"""Plans for signal/direct_lags.cu: few outputs of a long filter, such as a few lags."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cuconv._base.integers import ceil_div, contiguous_strides, even_part
from cuconv._base.spec import VECTOR_BYTES, ArraySpec
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import WARP, Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, uints
from cuconv._signal.algorithms.cost import Work, moved_bytes
from cuconv._signal.algorithms.partials import add_partials, adding_work
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.algorithms.sums import SumTypes, sum_types
from cuconv._signal.geometry import Geometry

THREADS = 128
SPLITS_BYTES = 4 << 20
_WARPS_PER_SM = 32
_MAX_CHUNKS = 256  # A warp adds at most this many chunks, since longer chains lose accuracy.


@dataclass(frozen=True)
class LagPlan(SignalPlan):
    is_cut_to_taps = True
    types: SumTypes
    lags: int
    splits: int

    def __str__(self) -> str:
        return f"direct, {self.lags} lags at a time, in {self.splits} splits"

    @property
    def run(self) -> int:
        """The taps of one lane. An odd number of vectors keeps the lanes on different banks."""
        return 3 * VECTOR_BYTES // self.types.tap.itemsize

    @property
    def warp_slots(self) -> int:
        return max(2 * WARP * self.run + self.lags, self.lags * (WARP + 1))

    @property
    def shared_bytes(self) -> int:
        return THREADS // WARP * self.warp_slots * self.types.sum.itemsize

    def tiles(self, geometry: Geometry) -> list[int]:
        *outer, inner = geometry.axes
        return [*(axis.m for axis in outer), ceil_div(inner.m, self.lags)]

    def chunks(self, geometry: Geometry) -> list[int]:
        *outer, inner = geometry.axes
        return [*(axis.k for axis in outer), ceil_div(inner.k, WARP * self.run)]

    def scratch_bytes(self, geometry: Geometry) -> int:
        return math.prod(geometry.shape) * self.splits * self.types.sum.itemsize

    def split_strides(self, geometry: Geometry) -> tuple[int, ...]:
        """The strides of the partial sums, in which those of one output lie together."""
        return contiguous_strides(geometry.shape, self.splits)

    def works(self, geometry: Geometry) -> list[Work]:
        inner, chunks = geometry.axes[-1], math.prod(self.chunks(geometry))
        taps = geometry.members * math.prod(self.tiles(geometry)) * chunks * WARP * self.run
        products = self.lags * self.types.operations
        streams = (inner.x_stride, geometry.x_dtype), (inner.h_stride, geometry.h_dtype)
        work = Work(
            kind=f"lags {self.types.sum} {self.lags}",
            launches=1,
            traffic=sum(moved_bytes(geometry.members * geometry.taps, *each) for each in streams),
            arithmetic=taps * products,
            elements=taps,
            depth=ceil_div(chunks, self.splits) + 1,
        )
        return [work, adding_work(geometry, self.splits, self.types.sum)]

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        types, chunks = self.types, self.chunks(geometry)
        shape = len(geometry.axes), THREADS, self.run, self.lags, self.warp_slots
        kernel = Kernel.instance("signal/direct_lags.cu", types.x, types.h, types.sum, *shape)
        written = geometry.writing(self.split_strides(geometry), types.sum)
        packed, items = pack(written, self.tiles(geometry))
        split_k = Struct(
            chunks=list(map(divisor, chunks)),
            items=divisor(items),
            **uints(all_chunks=math.prod(chunks), splits=self.splits),
        )
        grid = Grid(ceil_div(items * self.splits * WARP, THREADS), THREADS, self.shared_bytes)
        partials = build.scratch(self.scratch_bytes(geometry), "partials")
        build.launch(
            kernel, grid, x, h, partials, fill_argument(geometry, types.sum), packed, split_k
        )
        splits = partials.viewed(
            ArraySpec.dense((self.splits, math.prod(geometry.shape)), types.sum, (1, 0))
        )
        add_partials(build, geometry, splits, self.split_strides(geometry), y)


def lag_plans(geometry: Geometry, partition: tuple[int, ...], limits: Limits) -> Iterator[LagPlan]:
    types, part = sum_types(geometry), geometry.partition(partition)
    warps = _WARPS_PER_SM * limits.sm_count
    for lags in (8, 16) if types.sum.itemsize > 8 else (8, 16, 32):
        plan = LagPlan(partition, types, lags, splits=1)
        items, chunks = part.members * math.prod(plan.tiles(part)), math.prod(plan.chunks(part))
        each = min(ceil_div(chunks * items, warps), _MAX_CHUNKS)
        plan = replace(plan, splits=ceil_div(chunks, even_part(chunks, each)))
        if (
            part.axes[-1].k >= WARP * plan.run // 2
            and chunks <= limits.max_blocks // 2
            and items * plan.splits <= limits.max_blocks
            and plan.scratch_bytes(part) <= SPLITS_BYTES
        ):
            yield plan
