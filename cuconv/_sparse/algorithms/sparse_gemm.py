"""Instances of sparse/sparse_gemm.cu, which both methods run."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from cuconv._base.integers import ceil_div, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._planning.cost import Cost
from cuconv._primitives import gemm
from cuconv._primitives.epilogue import Epilogue
from cuconv._primitives.gemm import MMA_STEP_WORDS, SCHEDULERS, MmaPolicy, Tile
from cuconv._primitives.packing import PAIRED, Packing, Weights
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import SECTOR_BYTES, Limits
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import Struct, divisor, ints
from cuconv._sparse.algorithms.statistics import (
    BAND_ROWS,
    MASK_BITS,
    STRIP_ROWS,
    MapStatistics,
    record_words,
)
from cuconv._sparse.geometry import Geometry, Rows

_TILES = (
    Tile(4, 1, 2, 1),
    Tile(2, 1, 2, 2),
    Tile(4, 1, 2, 2),
    Tile(4, 1, 4, 2),
    Tile(4, 1, 1, 4),
    Tile(2, 1, 2, 4),
    Tile(4, 1, 2, 4),
    Tile(4, 1, 4, 4),
    Tile(8, 1, 2, 4),
    Tile(2, 2, 2, 4),
    Tile(4, 2, 2, 4),
    Tile(4, 2, 4, 4),
    Tile(4, 1, 1, 8),
    Tile(2, 1, 2, 8),
    Tile(4, 1, 2, 8),
    Tile(4, 1, 4, 8),
    Tile(8, 1, 2, 8),
    Tile(4, 1, 2, 12),
    Tile(2, 2, 2, 8),
    Tile(2, 2, 4, 8),
    Tile(4, 2, 4, 8),
    Tile(2, 4, 4, 8),
)
_MAX_ROW_BYTES = 128  # One step takes at most this much of a row.
_STEPS_AHEAD = (1, 2, 3)


class Gemm(NamedTuple):
    """A launch but for its arrays. The grid has the blocks of one band."""

    kernel: Kernel
    grid: Grid
    layer: Struct

    def launch(self, build: Builder, bands: int, *arrays: Source) -> None:
        blocks, threads, shared_bytes = self.grid
        build.launch(self.kernel, Grid(bands * blocks, threads, shared_bytes), *arrays, self.layer)


@dataclass(frozen=True)
class Tiling:
    """An instance of sparse/sparse_gemm.cu, for weights of these sizes."""

    taps: int
    in_channels: int
    out_channels: int
    policy: MmaPolicy
    tile: Tile
    mma_steps: int  # Each step has this many k-steps.
    stages: int

    def __str__(self) -> str:
        tile = self.tile
        return (
            f"{self.policy}, tiles of {tile.rows} rows by {tile.columns} channels in "
            f"{tile.warps_down}x{tile.warps_across} warps, "
            f"{self.stages} stages of {self.chunk_channels} channels"
        )

    @property
    def row_bytes(self) -> int:
        return self.mma_steps * MMA_STEP_WORDS * self.policy.word_bytes

    @property
    def chunk_channels(self) -> int:
        return self.row_bytes // self.policy.left.itemsize

    @property
    def chunks(self) -> int:
        return ceil_div(self.in_channels, self.chunk_channels)

    @property
    def column_tiles(self) -> int:
        return ceil_div(self.out_channels, self.tile.columns)

    @property
    def shared_bytes(self) -> int:
        rows = self.tile.rows + self.policy.right_parts * self.tile.columns
        return self.stages * rows * self.row_bytes

    @property
    def packed_bytes(self) -> int:
        return self.column_tiles * self.tile.columns * self.chunks * self.taps * self.row_bytes

    def channel_run(self, y: Rows) -> int:
        """The channels in one store."""
        return y.run(2 * self.tile.across)

    def resident_blocks(self, limits: Limits) -> int:
        return gemm.resident_blocks(self.policy, self.tile, self.shared_bytes, limits)

    def cost(
        self, statistics: MapStatistics, x: Rows, y: Rows, longest: float, limits: Limits
    ) -> Cost:
        """The cost of one launch, whose longest tile has `longest` taps."""
        tile, chunks, is_async = self.tile, self.chunks, self.policy.is_async
        way = "sparse group" if is_async else "sparse"
        blocks = math.ceil(statistics.outputs / tile.rows) * self.column_tiles
        each = max(blocks / limits.sm_count, 1)
        turns = each / min(self.resident_blocks(limits), math.ceil(each))
        together = tile.rows if is_async else max(16 * tile.down, STRIP_ROWS)
        steps, busy_steps = (chunks * statistics.taps_of(rows) for rows in (tile.rows, together))

        unit, others = gemm.mma_step_cost(self.policy, tile, self.mma_steps, 1, limits)
        run = x.run(x.channels)
        waits = run < self.policy.word_elements
        piece = max(run * x.dtype.itemsize, self.policy.word_bytes)
        copies = tile.rows * self.row_bytes / (piece * tile.threads) * (1 + 2 * waits)
        storing = tile.fragments * (10 + 12 / self.channel_run(y))
        row_bytes = round_up(min(self.row_bytes, x.channels * x.dtype.itemsize), SECTOR_BYTES)
        moved = statistics.row_taps * chunks * row_bytes + tile.columns * y.dtype.itemsize
        shared_rows = (16 * tile.down + (2 if is_async else 8) * tile.across) * tile.warps
        shared_rows += tile.rows + tile.columns

        def issuing(warps: float, busy_steps: float, steps: float) -> dict[str, float]:
            return {
                f"{way} multiplying": warps * busy_steps * self.mma_steps * unit,
                "sparse feeding": warps * busy_steps * self.mma_steps * others,
                f"{way} copying": warps * busy_steps * copies,
                f"{way} stepping": warps * steps,
                "sparse weights": warps * steps * tile.columns * self.row_bytes / tile.threads,
            }

        # The longest tile sets the time of a small launch, even with an SM to itself.
        in_turn = max(turns * steps, longest * chunks)
        warps = tile.warps / SCHEDULERS
        alone = issuing(max(warps, 1), longest * chunks, longest * chunks)
        latency = {
            f"{way} step latency": in_turn,
            "sparse copy latency": in_turn / (1 if waits else self.stages - 1 - is_async),
            f"{way} multiply latency": in_turn * self.mma_steps * (unit + others),
            "sparse issue latency": in_turn * copies,
        }
        return Cost(
            bounds=(
                {
                    **issuing(each * warps, busy_steps, steps),
                    "sparse storing": each * warps * storing,
                },
                {
                    "sparse cache": each
                    * (tile.rows * moved + steps * tile.columns * self.row_bytes)
                },
                {f"{way} shared": each * busy_steps * shared_rows * self.row_bytes},
                latency,
                alone,
            ),
            serial={
                "sparse launch": 1,
                "sparse packing": self.packed_bytes,
                f"{way} tile latency": turns,
                # Only other blocks fill the gaps at a block's barriers.
                f"{way} barrier latency": turns
                * turns
                / each
                * steps
                * self.mma_steps
                * unit
                * warps,
                "sparse store latency": turns * storing,
            },
        )

    def gemm(
        self, x: Rows, y: Rows, epilogue: Epilogue, limits: Limits, *, one_list: bool = False
    ) -> Gemm:
        """With `one_list`, each band has one list of sources for all its taps."""
        taps, tile, word = self.taps, self.tile, self.policy.word_bytes
        piece = x.run(x.channels) * x.dtype.itemsize
        stride = "unsigned" if 0 <= x.row_stride < 2**32 else "cuconv::index_t"
        kernel = Kernel.instance(
            "sparse/sparse_gemm.cu",
            self.policy.spelling(tile, self.mma_steps),
            y.dtype,
            epilogue.output_op,
            template("RowCopy", self.mma_steps, max(piece, word), piece >= word, stride),
            self.channel_run(y),
            self.resident_blocks(limits),
            self.stages,
        )._replace(architecture="90a" * self.policy.is_async)
        layer = Struct(
            x_row_stride=x.row_stride,
            x_channel_stride=x.channel_stride,
            x_chunk_stride=x.channel_stride * self.chunk_channels,
            y_row_stride=y.row_stride,
            y_channel_stride=y.channel_stride,
            epilogue=epilogue.struct,
            **ints(in_channels=x.channels, out_channels=y.channels, chunks=self.chunks),
            **ints(taps=taps, mask_words=ceil_div(taps, MASK_BITS)),
            record_stride=np.uint32(4 * record_words(taps, 1 if one_list else taps)),
            tap_stride=np.uint32(0 if one_list else 4 * BAND_ROWS),
            column_tiles=divisor(self.column_tiles),
        )
        blocks = BAND_ROWS // tile.rows * self.column_tiles
        return Gemm(kernel, Grid(blocks, tile.threads, self.shared_bytes), layer)

    def packing(self, geometry: Geometry, y: Rows) -> Packing:
        """Packs the weights as [column tile][chunk][tap][k-step], for a GEMM that writes `y`."""
        problem = geometry.problem
        *tap_strides, in_stride, out_stride = geometry.weight_strides
        offsets = np.indices(problem.kernel_shape).reshape(len(tap_strides), -1).T @ tap_strides
        words = np.arange(0, self.mma_steps * MMA_STEP_WORDS, MMA_STEP_WORDS)[:, None]
        words = words + (range(MMA_STEP_WORDS) if self.policy.is_async else PAIRED)
        sources = np.empty((len(offsets), self.mma_steps, MMA_STEP_WORDS, 2), np.int64)
        sources[..., 0] = (offsets[::-1] if problem.flip else offsets)[:, None, None]
        sources[..., 1] = words * self.policy.word_elements
        weights = Weights(1, problem.out_channels, problem.in_channels, (0, out_stride, in_stride))
        shape = self.policy, self.tile, self.channel_run(y), self.chunk_channels
        return Packing(weights, *shape, Table.of(sources.reshape(-1, MMA_STEP_WORDS, 2)))


@dataclass(frozen=True)
class SparsePlan:
    """Only the cost depends on the statistics, so maps that differ in those may share a plan."""

    method: ClassVar[str]
    geometry: Geometry
    statistics: MapStatistics = field(compare=False)
    tiling: Tiling
    limits: Limits

    def __str__(self) -> str:
        return f"{self.method}, {self.tiling}"


def tilings(geometry: Geometry, limits: Limits) -> Iterator[Tiling]:
    problem, dtype = geometry.problem, geometry.problem.dtype
    policy = gemm.choose_policy(dtype, dtype, dtype, problem.tf32, limits, is_packed=True)
    sizes = math.prod(problem.kernel_shape), problem.in_channels, problem.out_channels
    mma_step_bytes = MMA_STEP_WORDS * policy.word_bytes
    # Narrow pieces take many instructions, and long rows of them would bloat the code.
    whole = geometry.x.run(problem.in_channels) * dtype.itemsize == VECTOR_BYTES
    most = min(_MAX_ROW_BYTES // (1 if whole else 2), 2 * problem.in_channels * dtype.itemsize - 1)
    steps = [
        mma_steps
        for mma_steps in (1, 2, 4)
        if mma_steps * mma_step_bytes <= max(most, mma_step_bytes)
    ]
    ways = [(policy, tile) for tile in gemm.tiles(policy, problem.out_channels, _TILES)]
    if hopper := gemm.warpgroups(dtype, limits):
        tiles = gemm.tiles(hopper, problem.out_channels, gemm.WARPGROUP_TILES)
        ways += [(hopper, tile) for tile in tiles]
    for (policy, tile), mma_steps, ahead in itertools.product(ways, steps[-2:], _STEPS_AHEAD):
        tiling = Tiling(*sizes, policy, tile, mma_steps, ahead + 1 + policy.is_async)
        if tiling.shared_bytes <= limits.shared_bytes:
            yield tiling
