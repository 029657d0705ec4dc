"""Chooses the multiply type and the tile of an implicit GEMM; kernels_cu/common/gemm/ runs it.

A family offers a plan for each of `tiles`, says what one block of it does, and takes the plan with
the fewest `cycles`. common/gemm/tile.cuh explains words, slices and fragments.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cuconv._core.device import WARP, Limits
from cuconv._core.dtypes import DType, sum_dtype
from cuconv._core.integers import ceil_div, round_up
from cuconv._core.sources import template

SLICE_WORDS = 8
SCHEDULERS = 4  # Of a multiprocessor. Each issues one instruction a cycle, and has a tensor core.
_REGISTER_FILE = 65536
_MAX_SUM_REGISTERS = 128
_RESERVED_SHARED_BYTES = 1024  # The driver's, in each block.


class Tile(NamedTuple):
    """`GemmTile` of the kernels: a block's warps, and each warp's fragments."""

    warps_down: int
    warps_across: int
    down: int
    across: int

    @property
    def warps(self) -> int:
        return self.warps_down * self.warps_across

    @property
    def threads(self) -> int:
        return WARP * self.warps

    @property
    def rows(self) -> int:
        return self.warps_down * self.down * 16

    @property
    def columns(self) -> int:
        return self.warps_across * self.across * 8

    @property
    def fragments(self) -> int:
        return self.down * self.across


_TILES = (
    Tile(4, 1, 1, 1),
    Tile(4, 1, 4, 1),
    Tile(4, 1, 2, 2),
    Tile(4, 1, 4, 2),
    Tile(2, 2, 1, 2),
    Tile(4, 1, 2, 4),
    Tile(4, 1, 4, 4),
    Tile(2, 2, 1, 4),
    Tile(2, 2, 2, 4),
    Tile(2, 2, 4, 4),
    Tile(4, 1, 2, 8),
    Tile(4, 1, 4, 8),
    Tile(4, 2, 2, 4),
    Tile(4, 2, 4, 4),
    Tile(2, 2, 4, 8),
    Tile(4, 2, 4, 8),
    Tile(4, 2, 2, 8),
    Tile(8, 1, 2, 8),
    Tile(4, 1, 1, 8),
    Tile(2, 2, 2, 8),
)


class Multiply(NamedTuple):
    """A multiply type of common/gemm/multiply.cuh, with its operands' and its sums' dtypes."""

    name: str
    left: DType
    right: DType
    sum: DType

    def __str__(self) -> str:
        if self.name == "OrdinaryCores":
            return "ordinary cores"
        return (
            "three TF32 products" if self.is_split else "TF32" if self.is_tf32 else "tensor cores"
        )

    def spelling(self, tile: Tile) -> str:
        return template(self.name, self.left, self.right, self.sum, template("GemmTile", *tile))

    @property
    def on_tensor_cores(self) -> bool:
        return self.name != "OrdinaryCores"

    @property
    def is_split(self) -> bool:
        return self.name == "SplitTf32"

    @property
    def is_tf32(self) -> bool:
        """Whether operands are rounded to TF32."""
        return self.name == "TensorCores" and self.left == np.float32

    @property
    def word_bytes(self) -> int:
        return max(self.left.itemsize, 4)

    @property
    def word_elements(self) -> int:
        return self.word_bytes // self.left.itemsize

    def sum_registers(self, tile: Tile) -> int:
        return tile.fragments * self.sum.itemsize * (2 if self.is_split else 1)

    def blocks_by_registers(self, tile: Tile) -> int:
        """How many blocks share a multiprocessor's registers with no need to spill."""
        words = 2 * tile.across + 8 if self.on_tensor_cores else 4 * tile.across + 4
        operands = words * self.word_bytes // 4 * (2 if self.is_split else 1)
        registers = min(round_up(self.sum_registers(tile) + operands + 56, 8), 256)
        return _REGISTER_FILE // (registers * tile.threads)


def choose_multiply(
    left: DType, right: DType, result: DType, tf32: bool, limits: Limits
) -> Multiply:
    """The fastest way to multiply these elements. `tf32` allows float32 to be rounded."""
    total = sum_dtype(result)
    if limits.capability < 80 or left.kind == "c" or (left.kind in "iu" and left.itemsize > 1):
        return Multiply("OrdinaryCores", left, right, total)
    split = left == np.float32 and not tf32
    return Multiply("SplitTf32" if split else "TensorCores", left, right, total)


def tiles(multiply: Multiply, columns: int) -> Iterator[Tile]:
    """The tiles worth considering for a product with this many columns."""
    fitting = [tile for tile in _TILES if multiply.sum_registers(tile) <= _MAX_SUM_REGISTERS]
    widest = max(2 * columns - 1, 8)
    narrowest = min(columns // 2, 32)
    return (tile for tile in fitting if narrowest <= tile.columns <= widest)


class Work(NamedTuple):
    """What each of a launch's `blocks` does, on average."""

    blocks: int
    shared_bytes: int
    stages: int
    steps: float
    slices: float
    left_loads: float  # Instructions that read one fragment of the left operand.
    left_conflicts: float  # How many times over they occupy the banks.
    instructions: float  # Of one thread, outside the slices.
    cache_bytes: float  # To and from the L2 cache, in whole sectors.
    waits: float  # For memory, that no other stage hides.


def resident_blocks(multiply: Multiply, tile: Tile, shared_bytes: int, limits: Limits) -> int:
    """How many blocks a multiprocessor runs at once."""
    by_memory = (limits.shared_bytes + _RESERVED_SHARED_BYTES) // (
        shared_bytes + _RESERVED_SHARED_BYTES
    )
    return min(multiply.blocks_by_registers(tile), by_memory)


def cycles(multiply: Multiply, tile: Tile, work: Work, limits: Limits) -> float:
    """The launch's time: a smooth maximum of the busiest units, and of the blocks' latency."""
    unit, issued = _slice_cost(multiply, tile)
    issued += tile.down * work.left_loads + tile.across
    instructions = work.slices * issued + work.instructions
    words = 4 * tile.down * work.left_conflicts + 2 * tile.across
    turns = tile.warps / SCHEDULERS
    units = (
        turns * work.slices * unit,
        turns * instructions,
        tile.warps * work.slices * words * multiply.word_bytes / 4,
        work.cache_bytes / 24,
    )
    latency = work.slices * (max(unit * turns, issued) + 40) + 3 * work.instructions
    latency += 1000 * work.waits + 100 * work.steps

    blocks = ceil_div(work.blocks, limits.multiprocessors)
    waves = ceil_div(blocks, resident_blocks(multiply, tile, work.shared_bytes, limits))
    return float((sum((blocks * each) ** 3 for each in units) + (waves * latency) ** 3) ** (1 / 3))


def _slice_cost(multiply: Multiply, tile: Tile) -> tuple[float, float]:
    """The cycles of a warp's arithmetic unit, and its instructions, for one slice."""
    words = 4 * tile.down + 2 * tile.across
    if multiply.is_split:
        return 18 * tile.fragments, 7 * tile.fragments + 2 * words
    if multiply.on_tensor_cores:
        rounding = words if multiply.left == np.float32 else 0
        return (32 if multiply.word_bytes == 8 else 6) * tile.fragments, tile.fragments + rounding
    products = 4 * SLICE_WORDS * tile.fragments * multiply.word_elements
    return products * product_cycles(multiply.sum), products + 4 * words


def product_cycles(total: DType) -> int:
    """The cycles of one multiply-add by a warp's ordinary cores, on Hopper."""
    return {"f": 1, "d": 2, "F": 4, "D": 8, "I": 2}.get(total.char, 8)
