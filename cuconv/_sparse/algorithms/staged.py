"""The staged method: gather each tap's rows, multiply them on several streams, and scatter."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from cuconv._base.spec import VECTOR_BYTES, ArraySpec
from cuconv._base.symbolic import larger, smaller
from cuconv._planning.cost import Cost
from cuconv._primitives.epilogue import Epilogue
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP, Limits
from cuconv._runtime.memory import check_size
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct
from cuconv._sparse.algorithms.pair_lists import PairLists
from cuconv._sparse.algorithms.schedule import ScheduleOf
from cuconv._sparse.algorithms.sparse_gemm import SparsePlan
from cuconv._sparse.algorithms.statistics import BAND_ROWS, WARP_ROWS, MapStatistics
from cuconv._sparse.geometry import Rows

MAX_STREAMS = 32  # A GPU has no more queues than this.
_TAPS_IN_FLIGHT = 9


@dataclass(frozen=True)
class StagedPlan(SparsePlan):
    method = "staged"

    @property
    def gathered(self) -> Rows:
        """The buffer of input rows."""
        return Rows.of_vectors(self.geometry.x.dtype, self.geometry.x.channels)

    @property
    def products(self) -> Rows:
        """The buffer of products."""
        return Rows.of_vectors(self.tiling.policy.sum, self.geometry.y.channels)

    @property
    def pairs(self) -> float:
        return self.statistics.outputs * self.statistics.row_taps

    @property
    def buffer_bytes(self) -> float:
        return self.pairs * (self.gathered.row_stride + self.products.row_stride)

    def cost(self, limits: Limits) -> Cost:
        statistics, taps = self.statistics, self.tiling.taps
        slots = self.pairs + taps * WARP_ROWS / 2
        lists = MapStatistics(slots, 1, 1, 1)
        bounds, serial = self.tiling.cost(lists, self.gathered, self.products, 1, limits)
        vectors = self.products.row_stride / VECTOR_BYTES
        around = {
            "sparse staging": self.buffer_bytes,
            "sparse slots": statistics.outputs * taps * max(vectors, WARP / 8),
            "sparse streams": 1,
        }
        return Cost(bounds, {**serial, **around})

    def bind(self, build: Builder, schedule_of: ScheduleOf, streams: int, *buffers: Any) -> None:
        def listed(field: int) -> Callable[[Any], Any]:
            return lambda op: schedule_of(op).lists[field]

        (x, weights, addends, y), (_, x_rows, y_rows, _, epilogue) = buffers, self.geometry
        tables: list[Any] = [build.given(listed(field)) for field in range(4)]
        lists = PairLists(*tables, build.tape.called(listed(4), build.tape.subject))  # type: ignore[call-arg]
        in_vectors = self.gathered.row_stride // VECTOR_BYTES
        out_vectors = self.products.row_stride // VECTOR_BYTES
        bands, vectors = lists.turns.spec.size, lists.sources.spec.size * in_vectors
        sizes = vectors * VECTOR_BYTES, bands * BAND_ROWS * self.products.row_stride
        remedy = "Use method='fused'"
        check_size(ArraySpec.of_bytes(sum(sizes)), build.device, "the staged buffer", remedy)
        gathered, products = map(build.scratch, sizes)
        packed = self.tiling.packing(self.geometry, self.products).pack(build, weights)
        gemms = [
            self.tiling.gemm(rows, self.products, Epilogue(), self.limits, one_list=True)
            for rows in (self.gathered, x_rows)
        ]

        kernel = Kernel.instance("sparse/gather.cu", x_rows.dtype, x_rows.run(x_rows.channels))
        strides = {"row_stride": x_rows.row_stride, "channel_stride": x_rows.channel_stride}
        gathering = Struct(vectors=in_vectors, channels=x_rows.channels, **strides)
        build.launch(kernel, Grid.of_items(vectors), x, lists.sources, gathered, vectors, gathering)

        def multiply(first: int, last: int) -> None:
            """One stream's bands."""
            middle = smaller(larger(lists.gathered_bands, first), last)
            parts = (gathered, first, middle), (x, middle, last)
            for gemm, (rows, start, stop) in zip(gemms, parts, strict=True):
                turns = build.buffer(lists.turns).part(4 * start, 4 * (stop - start))
                gemm.launch(
                    build, stop - start, rows, packed, *addends, products, turns, lists.records
                )

        count = max(min(streams, MAX_STREAMS, bands), 1)
        cuts = [bands * index // count for index in range(count + 1)]
        build.fork([partial(multiply, *each) for each in itertools.pairwise(cuts)], "gemm")

        kernel = Kernel.instance(
            "sparse/scatter.cu",
            self.products.dtype,
            y_rows.dtype,
            epilogue.output_op,
            _TAPS_IN_FLIGHT,
        )
        scattering = Struct(
            vectors=out_vectors,
            channels=y_rows.channels,
            taps=self.tiling.taps,
            row_stride=y_rows.row_stride,
            channel_stride=y_rows.channel_stride,
            epilogue=epilogue.struct,
        )
        outputs = y.spec.shape[0]
        grid = Grid.of_items(outputs * out_vectors)
        build.launch(kernel, grid, products, lists.slots, *addends, y, outputs, scattering)
