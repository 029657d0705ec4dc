"""Chooses the multiply type and the tile of an implicit GEMM; kernels_cu/common/gemm/ runs it.

A family offers a plan for each of `tiles`, says what one block of it does, and takes the plan with
the least `cost`. common/gemm/tile.cuh explains words, slices and fragments.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import DType, is_half, sum_dtype
from cuconv._base.integers import ceil_div, round_up
from cuconv._planning.cost import Cost
from cuconv._runtime.device import WARP, Limits
from cuconv._runtime.sources import template

SLICE_WORDS = 8
SCHEDULERS = 4  # Of a multiprocessor. Each issues one instruction a cycle, and has a tensor core.
_REGISTER_FILE = 65536
MAX_SUM_REGISTERS = 128
_LOADER_REGISTERS = 56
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


TILES = (
    Tile(4, 1, 1, 1),
    Tile(4, 1, 4, 1),
    Tile(4, 1, 2, 2),
    Tile(4, 1, 4, 2),
    Tile(2, 2, 1, 2),
    Tile(4, 1, 2, 4),
    Tile(4, 1, 4, 4),
    Tile(2, 2, 2, 4),
    Tile(2, 2, 4, 4),
    Tile(4, 1, 2, 8),
    Tile(4, 1, 4, 8),
    Tile(2, 2, 2, 8),
    Tile(2, 2, 4, 8),
    Tile(4, 2, 4, 8),
)
WARP_GROUP_TILES = (
    Tile(4, 1, 1, 8),
    Tile(8, 1, 1, 8),
    Tile(16, 1, 1, 8),
    Tile(4, 1, 1, 16),
    Tile(8, 1, 1, 16),
    Tile(16, 1, 1, 16),
    Tile(4, 1, 1, 32),
    Tile(8, 1, 1, 32),
)
SPLIT_WARP_GROUP_TILES = (
    Tile(4, 1, 1, 4),
    Tile(4, 1, 2, 4),
    Tile(4, 1, 4, 4),
    Tile(4, 1, 1, 8),
    Tile(4, 1, 2, 8),
    Tile(8, 1, 1, 8),
    Tile(8, 1, 2, 8),
    Tile(4, 1, 1, 16),
    Tile(8, 1, 1, 16),
)


class Multiply(NamedTuple):
    """A multiply type of common/gemm/multiply.cuh, with its operands' and its sums' dtypes."""

    name: str
    left: DType
    right: DType
    sum: DType

    def __str__(self) -> str:
        if not self.on_tensor_cores:
            return "ordinary cores"
        if self.is_async:
            return "warp groups"
        if self.is_split:
            return "three TF32 products" + " by warp groups" * self.on_warp_groups
        return "TF32" if self.is_tf32 else "tensor cores"

    def spelling(self, tile: Tile, slices: int) -> str:
        """The C++ type, for steps of this many slices."""
        arguments = self.left, self.right, self.sum, template("GemmTile", *tile)
        return template(self.name, *arguments, *[_split_batch(slices)] * self.is_split)

    @property
    def on_tensor_cores(self) -> bool:
        return self.name not in ("OrdinaryCores", "TwoLevelSums")

    @property
    def on_warp_groups(self) -> bool:
        """Whether it needs sm_90a, and a swizzled right operand with its words in order."""
        return self.name in ("WarpGroups", "SplitWarpGroups")

    @property
    def is_async(self) -> bool:
        """Whether it needs the left operand so too, and one more stage."""
        return self.name == "WarpGroups"

    @property
    def is_split(self) -> bool:
        return self.name in ("SplitTf32", "SplitWarpGroups")

    @property
    def right_parts(self) -> int:
        return 2 if self.name == "SplitWarpGroups" else 1

    @property
    def sets_of_sums(self) -> int:
        return 2 if self.name in ("SplitTf32", "TwoLevelSums") else 1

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

    def slice_bytes(self, tile: Tile) -> int:
        """Of the right operand."""
        return self.right_parts * tile.columns * SLICE_WORDS * self.word_bytes

    def sum_registers(self, tile: Tile) -> int:
        gathering = tile.across * (self.name == "SplitWarpGroups")
        return (tile.fragments * self.sets_of_sums + gathering) * self.sum.itemsize

    def blocks_by_registers(self, tile: Tile) -> int:
        """How many blocks share a multiprocessor's registers with no need to spill."""
        words = 2 * tile.across + 8 if self.on_tensor_cores else 4 * tile.across + 4
        operands = words * self.word_bytes // 4 * (2 if self.is_split else not self.is_async)
        if self.name == "SplitWarpGroups":
            operands = 8  # A batch of the left, in part where the loader's temporaries were.
        registers = min(round_up(self.sum_registers(tile) + operands + _LOADER_REGISTERS, 8), 256)
        return _REGISTER_FILE // (registers * tile.threads)


def choose_multiply(
    left: DType, right: DType, result: DType, tf32: bool, limits: Limits
) -> Multiply:
    """The fastest way to multiply these elements. `tf32` allows float32 to be rounded."""
    total = sum_dtype(result)
    accurate = left == np.float32 and not tf32
    if limits.capability < 80 or left.kind == "c" or (left.kind in "iu" and left.itemsize > 1):
        return Multiply("TwoLevelSums" if accurate else "OrdinaryCores", left, right, total)
    return Multiply("SplitTf32" if accurate else "TensorCores", left, right, total)


def warp_groups(dtype: DType, limits: Limits) -> Multiply | None:
    """Hopper's way to multiply these elements, for the `WARP_GROUP_TILES`, if there is one."""
    usable = limits.has_warp_groups and is_half(dtype)
    return Multiply("WarpGroups", dtype, dtype, sum_dtype(dtype)) if usable else None


def split_warp_groups(multiply: Multiply, limits: Limits) -> Multiply | None:
    """Hopper's counterpart of a split multiply type, for the `SPLIT_WARP_GROUP_TILES`."""
    usable = limits.has_warp_groups and multiply.is_split
    return multiply._replace(name="SplitWarpGroups") if usable else None


def tiles(multiply: Multiply, columns: int, offered: Iterable[Tile] = TILES) -> Iterator[Tile]:
    """The tiles worth considering for a product with this many columns."""
    fitting = [tile for tile in offered if multiply.sum_registers(tile) <= MAX_SUM_REGISTERS]
    if multiply.name == "SplitTf32":  # It streams the right operand past a batch of the left.
        fitting = [tile for tile in fitting if tile.across <= 4]
    widest = max(2 * columns - 1, 8)
    narrowest = min(columns // 2, 32)
    return (tile for tile in fitting if narrowest <= tile.columns <= widest)


def tall_tiles(multiply: Multiply, columns: int) -> Iterator[Tile]:
    """The tiles in which every warp has all of exactly this many columns."""
    most = 2 if multiply.sum == np.float64 else 3  # Three blocks then fit with no spills.
    tall = (Tile(4, 1, down, columns // 8) for down in range(1, most + 1))
    return (tile for tile in tall if multiply.sum_registers(tile) <= MAX_SUM_REGISTERS)


class Work(NamedTuple):
    """What each of a launch's `blocks` does, on average."""

    blocks: int
    shared_bytes: int
    steps: float
    slices: float
    left_loads: float  # Instructions that read one fragment of the left operand.
    left_conflicts: float  # How many times over they occupy the banks.
    instructions: float  # Of one thread, outside the slices.
    cache_bytes: float  # To and from the L2 cache, in whole sectors.
    requests: float  # Each for a line of the cache, or part of one.
    memory_bytes: float  # Of the whole launch, to and from device memory.
    waits: float  # For memory, that no other stage hides.


def resident_blocks(multiply: Multiply, tile: Tile, shared_bytes: int, limits: Limits) -> int:
    """How many blocks a multiprocessor runs at once."""
    capacity = limits.shared_bytes + _RESERVED_SHARED_BYTES
    by_memory = capacity // (shared_bytes + _RESERVED_SHARED_BYTES)
    return min(multiply.blocks_by_registers(tile), by_memory)


def shared_bytes_each(blocks: int, limits: Limits) -> int:
    """The most shared memory with which a multiprocessor runs so many blocks at once."""
    return (limits.shared_bytes + _RESERVED_SHARED_BYTES) // blocks - _RESERVED_SHARED_BYTES


def cost(multiply: Multiply, tile: Tile, work: Work, limits: Limits) -> Cost:
    """What the busiest multiprocessor does.

    On Hopper, `mma.sync` and other instructions hardly overlap, so their times add up (rows C02 and
    C05, H100). Warp groups have rates of their own.
    """
    unit, others = slice_cost(
        multiply, tile, max(round(work.slices / work.steps), 1), work.left_loads
    )
    blocks = ceil_div(work.blocks, limits.multiprocessors)
    resident = min(resident_blocks(multiply, tile, work.shared_bytes, limits), blocks)
    waves = (blocks / resident + ceil_div(blocks, resident)) / 2  # A last, thin wave is quicker.
    warps = blocks * tile.warps / SCHEDULERS
    alone = resident * tile.warps <= SCHEDULERS
    words = 4 * tile.down * work.left_conflicts + 2 * tile.across
    way = "group" if multiply.on_warp_groups else "gemm"
    return Cost(
        bounds=(
            {
                f"{way} multiplying": warps * work.slices * unit,
                f"{way} feeding": warps * work.slices * others,
                f"{way} around": warps * work.instructions,
            },
            {f"{way} shared": blocks * tile.warps * work.slices * words * multiply.word_bytes},
            {f"{way} cache": blocks * work.cache_bytes},
            {"memory": work.memory_bytes},
        ),
        # No other warp hides the whole of a block's latency.
        serial={
            f"{way} instruction latency": waves * work.instructions,
            f"{way} lone warps": waves * work.slices * (unit + others) * alone,
            f"{way} copy latency": waves * work.cache_bytes,
            f"{way} request latency": waves * work.requests,
            f"{way} step latency": waves * work.steps,
            f"{way} memory latency": waves * work.waits,
        },
    )


def slice_cost(
    multiply: Multiply, tile: Tile, slices: int, left_loads: float
) -> tuple[float, float]:
    """The cycles of a warp's multiplications, and its other instructions, for one of `slices`."""
    words = 4 * tile.down + 2 * tile.across
    loads = tile.down * left_loads + tile.across
    if multiply.is_split:
        flushes = sum(divmod(slices, _split_batch(slices))) / slices
        if multiply.on_warp_groups:
            return 12 * tile.fragments, tile.down * (left_loads + 24) + 4 * tile.fragments * flushes
        return 18 * tile.fragments, loads + 2 * words + 4 * tile.fragments * flushes
    if multiply.is_async:
        return 4 * tile.fragments, 1
    if multiply.on_tensor_cores:
        rounding = 4 * tile.down * multiply.is_tf32
        return (32 if multiply.word_bytes == 8 else 6) * tile.fragments, loads + rounding
    products = 4 * SLICE_WORDS * tile.fragments * multiply.word_elements
    return products * product_cycles(multiply.sum), 4 * words


def _split_batch(slices: int) -> int:
    """The batch that flushes its products least often. More than 4 would cost accuracy."""
    return min((3, 4, 2), key=lambda batch: sum(divmod(slices, batch)))


def product_cycles(total: DType) -> int:
    """The cycles of one multiply-add by a warp's ordinary cores, on Hopper."""
    return {"f": 1, "d": 2, "F": 4, "D": 8, "I": 2}.get(total.char, 8)
