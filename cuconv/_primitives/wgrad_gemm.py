"""Plans the GEMMs of kernels_cu/common/gemm/wgrad_gemm.cuh, which make the gradients of weights."""

from typing import NamedTuple

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, round_up
from cuconv._base.symbolic import decided, larger, smaller
from cuconv._planning.buckets import bucket
from cuconv._primitives.gemm import MAX_ACCUMULATOR_REGISTERS, MmaPolicy, Tile, mma_step_cost
from cuconv._primitives.split_k import partials_for
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer
from cuconv._runtime.sources import template
from cuconv._runtime.structs import Struct, divisors, uints

ROW_BYTES = 128  # A `RowPanel` has rows of this size.
PANEL_ALIGNMENT = 1024
_MAX_COUNT = 2**31 - 2**12  # Kernels count in 31 bits, filler included.
SCRATCH_BYTES = 128 << 20  # Unless one split needs more.
_LONGEST_SPLIT = 2048  # A split has at most this many steps, since longer chains lose accuracy.
_END_STEPS = 8  # A block's start and end take about as long.

_TILES = (
    *(Tile(warps, 1, 1, across) for warps in (1, 2, 4) for across in (1, 2)),
    Tile(2, 2, 1, 2),
    Tile(2, 2, 1, 4),
    Tile(2, 2, 2, 2),
    Tile(4, 1, 2, 4),
    Tile(2, 2, 2, 4),
    Tile(4, 2, 2, 4),
    Tile(2, 4, 4, 4),
)


class Panel(NamedTuple):
    """A panel of common/gemm/panel.cuh. A piece has so many elements."""

    dtype: DType
    rows: int
    by_terms: bool = False
    piece: int = 1
    terms: int = 0  # A panel by terms may have another depth than one by rows.

    @property
    def depth(self) -> int:
        return self.terms or ROW_BYTES // self.dtype.itemsize

    @property
    def bytes(self) -> int:
        size = self.dtype.itemsize
        if not self.by_terms:
            return self.rows * ROW_BYTES
        return round_up(
            self.depth * (self.rows * size | (16 if size == 2 else 32)), PANEL_ALIGNMENT
        )

    @property
    def spelling(self) -> str:
        if self.by_terms:
            return template("TermPanel", self.dtype, self.rows, self.piece, self.depth)
        return template("RowPanel", self.dtype, self.rows, self.piece)


class WgradGemm(NamedTuple):
    """Each of `items` has a matrix of `rows` by `columns`, which is a sum over `steps`."""

    tile: Tile
    items: int
    rows: int
    columns: int
    steps: int
    split_steps: int = 1

    def __str__(self) -> str:
        return f"tiles of {self.tile.rows}x{self.tile.columns}"

    @property
    def tile_counts(self) -> tuple[int, int]:
        return ceil_div(self.rows, self.tile.rows), ceil_div(self.columns, self.tile.columns)

    @property
    def tiles(self) -> int:
        return self.items * self.tile_counts[0] * self.tile_counts[1]

    @property
    def splits(self) -> int:
        return ceil_div(self.steps, self.split_steps)

    @property
    def blocks(self) -> int:
        return self.splits * self.tiles

    @property
    def row_stride(self) -> int:
        """The elements from one row of the partial sums to the next."""
        return self.tile_counts[1] * self.tile.columns

    @property
    def column_stride(self) -> int:
        """The same for columns, in partial sums that are stored transposed."""
        return self.tile_counts[0] * self.tile.rows

    @property
    def item_stride(self) -> int:
        return self.row_stride * self.column_stride

    @property
    def split_stride(self) -> int:
        return self.items * self.item_stride

    @property
    def struct(self) -> Struct:
        rows, columns = self.tile_counts
        counts = divisors(row_tiles=rows, column_tiles=columns, items=self.items)
        return Struct(**counts, **uints(steps=self.steps, split_steps=self.split_steps))

    def partials(self, build: Builder, total: DType) -> Buffer:
        return partials_for(build, self.splits, self.split_stride, total)

    def cut_for(self, blocks: int, total: DType, longest: int = _LONGEST_SPLIT) -> "WgradGemm":
        """Splits that make at most this many blocks, unless they would be too long or too large."""
        most = smaller(max(SCRATCH_BYTES // (self.split_stride * total.itemsize), 1), self.steps)
        splits = smaller(larger(blocks // self.tiles, ceil_div(self.steps, longest)), most)
        return self._replace(split_steps=ceil_div(self.steps, splits))

    def in_waves(self, blocks: int, total: DType) -> "WgradGemm":
        """The quickest cut for a GPU that runs so many blocks at once, if steps are all alike."""
        waves = decided(_quickest_waves, self._replace(steps=bucket(self.steps)), blocks, total)
        return self.cut_for(waves * blocks, total)


def _quickest_waves(whole: WgradGemm, blocks: int, total: DType) -> int:
    def steps(waves: int) -> int:
        cut = whole.cut_for(waves * blocks, total)
        return ceil_div(cut.blocks, blocks) * (cut.split_steps + _END_STEPS)

    first = ceil_div(whole.cut_for(0, total).blocks, blocks)
    return min(range(first, first + 8), key=steps)


def tiles_for(policy: MmaPolicy) -> list[Tile]:
    most = MAX_ACCUMULATOR_REGISTERS // 2 * policy.accumulator_sets  # Stagers need the rest.
    return [tile for tile in _TILES if policy.sum_registers(tile) <= most]


def choose_tile(
    policy: MmaPolicy, rows: int, columns: int, staging: tuple[float, float], limits: Limits
) -> Tile:
    """The one with the fewest instructions in all.

    `staging` has those that a warp needs for one k-step of one row of each operand.
    """

    def instructions(tile: Tile) -> float:
        each = tile.warps * (sum(mma_step_cost(policy, tile, 4, 1, limits)) + 8)
        each += tile.rows * staging[0] + tile.columns * staging[1]
        return ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns) * each

    return min(tiles_for(policy), key=instructions)


def check_count(count: int, what: str) -> None:
    if count > _MAX_COUNT:
        raise ValueError(
            f"the gradient of the weights has {count:,} {what}, and a GPU takes just under 2^31. "
            "Split the input, and accumulate the gradients."
        )
