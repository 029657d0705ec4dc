"""Chooses how a GPU runs a sparse layer. Pure: the same geometry and census give the same plan."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cuconv._base.integers import ceil_div, round_up
from cuconv._planning.cost import Cost, smooth_maximum
from cuconv._primitives import gemm
from cuconv._primitives.gemm import SCHEDULERS, SLICE_WORDS, Multiply, Tile
from cuconv._runtime.device import SECTOR_BYTES, VECTOR_BYTES, WARP, Limits
from cuconv._sparse.geometry import Geometry, Rows

# As in kernels_cu/sparse/schedule.cuh.
STRIP_ROWS = 32
BAND_ROWS = 256
WARP_ROWS = 64  # The most that a warp multiplies.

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
_MAX_ROW_BYTES = 128  # Of one step.
_STEPS_AHEAD = (1, 2, 3)
# The host's time for a call, beside an H100.
_HOST_SECONDS = {"fused": 2e-5, "staged": 1.2e-4}


class Census(NamedTuple):
    """What a planner knows of a map. It is rounded, so that similar clouds share one plan."""

    outputs: float
    row_taps: float  # The mean number that a row has,
    strip_taps: float  # that a strip has,
    band_taps: float  # and that a band has.

    @classmethod
    def rounded(cls, outputs: int, pairs: int, strips: int, bands: int) -> "Census":
        """From the taps of all rows, of all strips and of all bands."""
        row = max(pairs, 1) / outputs
        strip = max(strips, 1) / ceil_div(outputs, STRIP_ROWS)
        band = max(bands, 1) / ceil_div(outputs, BAND_ROWS)
        row_taps = _coarse(row, 2)
        strip_taps = row_taps * _coarse(strip / row, 3)
        return cls(_coarse(outputs, 2), row_taps, strip_taps, strip_taps * _coarse(band / strip, 4))

    def taps_of(self, rows: int) -> float:
        """Of a tile or a warp with this many rows."""
        share = math.log(rows / STRIP_ROWS, BAND_ROWS / STRIP_ROWS)
        return float(self.strip_taps * (self.band_taps / self.strip_taps) ** share)


def _coarse(value: float, steps_an_octave: int) -> float:
    return float(2 ** (round(math.log2(value) * steps_an_octave) / steps_an_octave))


@dataclass(frozen=True)
class Tiling:
    """An instance of sparse/sparse_gemm.cu, for weights of these sizes."""

    taps: int
    in_channels: int
    out_channels: int
    multiply: Multiply
    tile: Tile
    slices: int  # Of a step.
    stages: int

    def __str__(self) -> str:
        tile = self.tile
        return (
            f"{self.multiply}, tiles of {tile.rows} rows by {tile.columns} channels in "
            f"{tile.warps_down}x{tile.warps_across} warps, "
            f"{self.stages} stages of {self.chunk_channels} channels"
        )

    @property
    def row_bytes(self) -> int:
        return self.slices * SLICE_WORDS * self.multiply.word_bytes

    @property
    def chunk_channels(self) -> int:
        return self.row_bytes // self.multiply.left.itemsize

    @property
    def chunks(self) -> int:
        return ceil_div(self.in_channels, self.chunk_channels)

    @property
    def column_tiles(self) -> int:
        return ceil_div(self.out_channels, self.tile.columns)

    @property
    def shared_bytes(self) -> int:
        return self.stages * (self.tile.rows + self.tile.columns) * self.row_bytes

    @property
    def packed_bytes(self) -> int:
        return self.column_tiles * self.tile.columns * self.chunks * self.taps * self.row_bytes

    def channel_run(self, y: Rows) -> int:
        """The channels in one store."""
        return y.run(2 * self.tile.across)

    def resident_blocks(self, limits: Limits) -> int:
        return gemm.resident_blocks(self.multiply, self.tile, self.shared_bytes, limits)

    def cost(self, census: Census, x: Rows, y: Rows, longest: float, limits: Limits) -> Cost:
        """Of one launch, whose longest tile has that many taps."""
        tile, chunks, is_async = self.tile, self.chunks, self.multiply.is_async
        way = "sparse group" if is_async else "sparse"
        blocks = math.ceil(census.outputs / tile.rows) * self.column_tiles
        each = max(blocks / limits.multiprocessors, 1)
        turns = each / min(self.resident_blocks(limits), math.ceil(each))
        together = tile.rows if is_async else max(16 * tile.down, STRIP_ROWS)
        steps, busy_steps = (chunks * census.taps_of(rows) for rows in (tile.rows, together))

        unit, others = gemm.slice_cost(self.multiply, tile, self.slices, 1)
        run = x.run(x.channels)
        waits = run < self.multiply.word_elements
        piece = max(run * x.dtype.itemsize, self.multiply.word_bytes)
        copies = tile.rows * self.row_bytes / (piece * tile.threads) * (1 + 2 * waits)
        storing = tile.fragments * (10 + 12 / self.channel_run(y))
        row_bytes = round_up(min(self.row_bytes, x.channels * x.dtype.itemsize), SECTOR_BYTES)
        moved = census.row_taps * chunks * row_bytes + tile.columns * y.dtype.itemsize
        shared_rows = (16 * tile.down + (2 if is_async else 8) * tile.across) * tile.warps
        shared_rows += tile.rows + tile.columns

        def issuing(warps: float, busy_steps: float, steps: float) -> dict[str, float]:
            return {
                f"{way} multiplying": warps * busy_steps * self.slices * unit,
                "sparse feeding": warps * busy_steps * self.slices * others,
                f"{way} copying": warps * busy_steps * copies,
                f"{way} stepping": warps * steps,
                "sparse weights": warps * steps * tile.columns * self.row_bytes / tile.threads,
            }

        # The longest tile sets the time of a small launch, even with a multiprocessor to itself.
        in_turn = max(turns * steps, longest * chunks)
        warps = tile.warps / SCHEDULERS
        alone = issuing(max(warps, 1), longest * chunks, longest * chunks)
        latency = {
            f"{way} step latency": in_turn,
            "sparse copy latency": in_turn / (1 if waits else self.stages - 1 - is_async),
            f"{way} multiply latency": in_turn * self.slices * (unit + others),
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
                f"{way} barrier latency": turns * turns / each * steps * self.slices * unit * warps,
                "sparse store latency": turns * storing,
            },
        )


@dataclass(frozen=True)
class Plan:
    geometry: Geometry
    census: Census
    method: str
    tiling: Tiling

    def __str__(self) -> str:
        return f"{self.method}, {self.tiling}"

    @property
    def gathered(self) -> Rows:
        """The staged method's buffer of input rows."""
        return Rows.of_cells(self.geometry.x.dtype, self.geometry.x.channels)

    @property
    def products(self) -> Rows:
        """Its buffer of products."""
        return Rows.of_cells(self.tiling.multiply.sum, self.geometry.y.channels)

    @property
    def pairs(self) -> float:
        return self.census.outputs * self.census.row_taps

    @property
    def buffer_bytes(self) -> float:
        return self.pairs * (self.gathered.row_stride + self.products.row_stride)

    def cost(self, limits: Limits) -> Cost:
        geometry, census, taps = self.geometry, self.census, self.tiling.taps
        if self.method == "fused":
            longest = min(taps, 4 * census.band_taps)
            return self.tiling.cost(census, geometry.x, geometry.y, longest, limits)
        slots = self.pairs + taps * WARP_ROWS / 2
        lists = Census(slots, 1, 1, 1)
        bounds, serial = self.tiling.cost(lists, self.gathered, self.products, 1, limits)
        cells = self.products.row_stride / VECTOR_BYTES
        around = {
            "sparse staging": self.buffer_bytes,
            "sparse slots": census.outputs * taps * max(cells, WARP / 8),
            "sparse streams": 1,
        }
        return Cost(bounds, {**serial, **around})


def choose(geometry: Geometry, census: Census, limits: Limits) -> Plan:
    """The candidate that is expected to be fastest."""

    def seconds(plan: Plan) -> float:
        return smooth_maximum([plan.cost(limits).seconds(), _HOST_SECONDS[plan.method]])

    return min(candidates(geometry, census, limits), key=seconds)


def candidates(geometry: Geometry, census: Census, limits: Limits) -> Iterator[Plan]:
    method = geometry.problem.method
    for tiling in _tilings(geometry, limits):
        if method != "staged":
            yield Plan(geometry, census, "fused", tiling)
        staged = Plan(geometry, census, "staged", tiling)
        modest = staged.buffer_bytes < limits.memory_bytes / 16
        if method == "staged" or (method == "auto" and modest):
            yield staged


def _tilings(geometry: Geometry, limits: Limits) -> Iterator[Tiling]:
    problem, dtype = geometry.problem, geometry.problem.dtype
    multiply = gemm.choose_multiply(dtype, dtype, dtype, problem.tf32, limits)
    sizes = math.prod(problem.kernel_shape), problem.in_channels, problem.out_channels
    slice_bytes = SLICE_WORDS * multiply.word_bytes
    # Narrow pieces take many instructions, and long rows of them would bloat the code.
    whole = geometry.x.run(problem.in_channels) * dtype.itemsize == VECTOR_BYTES
    most = min(_MAX_ROW_BYTES // (1 if whole else 2), 2 * problem.in_channels * dtype.itemsize - 1)
    steps = [slices for slices in (1, 2, 4) if slices * slice_bytes <= max(most, slice_bytes)]
    ways = [(multiply, tile) for tile in gemm.tiles(multiply, problem.out_channels, _TILES)]
    if hopper := gemm.warp_groups(dtype, limits):
        tiles = gemm.tiles(hopper, problem.out_channels, gemm.WARP_GROUP_TILES)
        ways += [(hopper, tile) for tile in tiles]
    for (multiply, tile), slices, ahead in itertools.product(ways, steps[-2:], _STEPS_AHEAD):
        tiling = Tiling(*sizes, multiply, tile, slices, ahead + 1 + multiply.is_async)
        if tiling.shared_bytes <= limits.shared_bytes:
            yield tiling
