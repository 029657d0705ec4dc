"""Chooses the MMA policy and the tile of an implicit GEMM; kernels_cu/common/gemm/ runs it.

A family offers a plan for each of `tiles`, says what one block of it does, and takes the plan with
the least `cost`. common/gemm/tile.cuh explains words, k-steps and fragments.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import DType, is_half, sum_dtype
from cuconv._base.integers import ceil_div, round_up
from cuconv._planning.cost import Cost, slowdowns
from cuconv._runtime.device import REGISTER_FILE, WARP, Limits
from cuconv._runtime.sources import template

MMA_STEP_WORDS = 8
SCHEDULERS = 4  # Each of an SM's schedulers issues one instruction a cycle, and has a tensor core.
MAX_ACCUMULATOR_REGISTERS = 128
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
WARPGROUP_TILES = (
    Tile(4, 1, 1, 8),
    Tile(8, 1, 1, 8),
    Tile(16, 1, 1, 8),
    Tile(4, 1, 1, 16),
    Tile(8, 1, 1, 16),
    Tile(16, 1, 1, 16),
    Tile(4, 1, 1, 32),
    Tile(8, 1, 1, 32),
)
SPLIT_WARPGROUP_TILES = (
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


class MmaPolicy(NamedTuple):
    """An MMA policy of common/gemm/mma_policies.cuh, with its operands' and its sums' dtypes."""

    name: str
    left: DType
    right: DType
    sum: DType
    is_packed: bool = (
        False  # Whether the right operand is packed beforehand, and so can come split.
    )

    def __str__(self) -> str:
        if not self.on_tensor_cores:
            return "CUDA cores"
        if self.is_async:
            return "warpgroups"
        if self.is_split:
            return "3xTF32" + " by warpgroups" * self.on_warpgroups
        return "TF32" if self.is_tf32 else "tensor cores"

    def spelling(self, tile: Tile, mma_steps: int, blocks: int = 1) -> str:
        """The C++ type, for steps of this many k-steps and so many blocks on an SM."""
        arguments: list[Any] = [self.left, self.right, self.sum, template("GemmTile", *tile)]
        arguments += [_split_batch(mma_steps)] * self.is_split
        if self.name == "SplitWarpgroups":  # Cross products get sums of their own, if those fit.
            arguments.append(self.blocks_by_registers(tile, 4 * tile.fragments) >= blocks)
        elif self.is_split:
            arguments.append(self.is_packed)
        return template(self.name, *arguments)

    @property
    def on_tensor_cores(self) -> bool:
        return self.name not in ("CudaCores", "TwoLevelSums")

    @property
    def on_warpgroups(self) -> bool:
        """Whether it needs sm_90a, and a swizzled right operand with its words in order."""
        return self.name in ("Warpgroups", "SplitWarpgroups")

    @property
    def rate_prefix(self) -> str:
        return "group" if self.on_warpgroups else "gemm"

    @property
    def is_async(self) -> bool:
        """Whether it needs the left operand so too, and one more stage."""
        return self.name == "Warpgroups"

    @property
    def is_split(self) -> bool:
        return self.name in ("SplitTf32", "SplitWarpgroups")

    @property
    def right_parts(self) -> int:
        return 2 if self.is_split and self.is_packed else 1

    @property
    def accumulator_sets(self) -> int:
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

    def mma_step_bytes(self, tile: Tile) -> int:
        """The bytes of one k-step of the right operand."""
        return self.right_parts * tile.columns * MMA_STEP_WORDS * self.word_bytes

    def sum_registers(self, tile: Tile) -> int:
        gathering = tile.across * (self.name == "SplitWarpgroups")
        return (tile.fragments * self.accumulator_sets + gathering) * self.sum.itemsize

    def blocks_by_registers(self, tile: Tile, more: int = 0) -> int:
        """How many blocks share an SM's registers with no need to spill, if each has `more`."""
        words = 2 * tile.across + 8 if self.on_tensor_cores else 4 * tile.across + 4
        operands = words * self.word_bytes // 4 * (2 if self.is_split else not self.is_async)
        if self.name == "SplitWarpgroups":
            operands = 8  # A batch of the left, in part where the loader's temporaries were.
        registers = min(round_up(self.sum_registers(tile) + operands + _LOADER_REGISTERS, 8), 256)
        return REGISTER_FILE // ((registers + more) * tile.threads) * (registers + more <= 256)


def choose_policy(
    left: DType, right: DType, result: DType, tf32: bool, limits: Limits, is_packed: bool = False
) -> MmaPolicy:
    """The fastest way to multiply these elements. `tf32` allows float32 to be rounded."""
    total = sum_dtype(result)
    accurate = left == np.float32 and not tf32
    has_no_mma = left.kind == "c" or (left.kind in "iu" and left.itemsize > 1)
    # A GeForce GPU's CUDA cores beat 3xTF32, and it has next to no float64 units of either kind.
    is_slower = (
        limits.ratios.tf32 <= 3 if accurate else left == np.float64 and slowdowns(limits)[0] > 2
    )
    if limits.capability < 80 or has_no_mma or is_slower:
        return MmaPolicy("TwoLevelSums" if accurate else "CudaCores", left, right, total)
    return MmaPolicy("SplitTf32" if accurate else "TensorCores", left, right, total, is_packed)


def warpgroups(dtype: DType, limits: Limits) -> MmaPolicy | None:
    """Hopper's way to multiply these elements, for the `WARPGROUP_TILES`, if there is one."""
    usable = limits.has_warpgroups and is_half(dtype)
    return MmaPolicy("Warpgroups", dtype, dtype, sum_dtype(dtype)) if usable else None


def split_warpgroups(policy: MmaPolicy, limits: Limits) -> MmaPolicy | None:
    """Hopper's counterpart of a split MMA policy, for the `SPLIT_WARPGROUP_TILES`."""
    usable = limits.has_warpgroups and policy.is_split
    return policy._replace(name="SplitWarpgroups") if usable else None


def tiles(policy: MmaPolicy, columns: int, offered: Iterable[Tile] = TILES) -> Iterator[Tile]:
    """The tiles worth considering for a product with this many columns."""
    fitting = [tile for tile in offered if policy.sum_registers(tile) <= MAX_ACCUMULATOR_REGISTERS]
    if policy.name == "SplitTf32":  # 3xTF32 streams the right operand past a batch of the left.
        fitting = [tile for tile in fitting if tile.across <= 4]
    widest = max(2 * columns - 1, 8)
    narrowest = min(columns // 2, 32)
    return (tile for tile in fitting if narrowest <= tile.columns <= widest)


def tall_tiles(policy: MmaPolicy, columns: int) -> Iterator[Tile]:
    """The tiles in which every warp has all of exactly this many columns."""
    most = 2 if policy.sum == np.float64 else 3  # Three blocks then fit with no spills.
    tall = (Tile(4, 1, down, columns // 8) for down in range(1, most + 1))
    return (tile for tile in tall if policy.sum_registers(tile) <= MAX_ACCUMULATOR_REGISTERS)


class Work(NamedTuple):
    """What each of a launch's `blocks` does, on average."""

    blocks: int
    shared_bytes: int
    steps: float
    mma_steps: float
    left_loads: float  # Instructions that read one fragment of the left operand.
    left_conflicts: float  # How many times over they occupy the banks.
    instructions: float  # One thread runs these outside the k-steps.
    cache_bytes: float  # To and from the L2 cache, in whole sectors.
    requests: float  # Each for a line of the cache, or part of one.
    memory_bytes: float  # The whole launch moves this to and from device memory.
    waits: float  # No other stage hides these waits for memory.


def resident_blocks(policy: MmaPolicy, tile: Tile, shared_bytes: int, limits: Limits) -> int:
    """How many blocks an SM runs at once."""
    capacity = limits.shared_bytes + _RESERVED_SHARED_BYTES
    by_memory = capacity // (shared_bytes + _RESERVED_SHARED_BYTES)
    return min(policy.blocks_by_registers(tile), by_memory)


def shared_bytes_each(blocks: int, limits: Limits) -> int:
    """The most shared memory with which an SM runs so many blocks at once."""
    return (limits.shared_bytes + _RESERVED_SHARED_BYTES) // blocks - _RESERVED_SHARED_BYTES


def cost(policy: MmaPolicy, tile: Tile, work: Work, limits: Limits) -> Cost:
    """What the busiest SM does.

    On Hopper, `mma.sync` and other instructions hardly overlap, so their times add up (rows C02 and
    C05, H100). Warpgroups have rates of their own.
    """
    unit, others = mma_step_cost(
        policy, tile, max(round(work.mma_steps / work.steps), 1), work.left_loads, limits
    )
    blocks = ceil_div(work.blocks, limits.sm_count)
    resident = min(resident_blocks(policy, tile, work.shared_bytes, limits), blocks)
    waves = (blocks / resident + ceil_div(blocks, resident)) / 2  # A last, thin wave is quicker.
    warps = blocks * tile.warps / SCHEDULERS
    alone = resident * tile.warps <= SCHEDULERS
    words = 4 * tile.down * work.left_conflicts + 2 * tile.across
    way = policy.rate_prefix
    return Cost(
        bounds=(
            {
                f"{way} multiplying": warps * work.mma_steps * unit,
                f"{way} feeding": warps * work.mma_steps * others,
                f"{way} around": warps * work.instructions,
            },
            {f"{way} shared": blocks * tile.warps * work.mma_steps * words * policy.word_bytes},
            {f"{way} cache": blocks * work.cache_bytes},
            {"memory": work.memory_bytes * slowdowns(limits)[1]},
        ),
        # No other warp hides the whole of a block's latency.
        serial={
            f"{way} instruction latency": waves * work.instructions,
            f"{way} lone warps": waves * work.mma_steps * (unit + others) * alone,
            f"{way} copy latency": waves * work.cache_bytes,
            f"{way} request latency": waves * work.requests,
            f"{way} step latency": waves * work.steps,
            f"{way} memory latency": waves * work.waits,
        },
    )


def mma_step_cost(
    policy: MmaPolicy, tile: Tile, mma_steps: int, left_loads: float, limits: Limits
) -> tuple[float, float]:
    """The cycles of a warp's multiplications, and its other instructions, for one k-step."""
    words = 4 * tile.down + 2 * tile.across
    loads = tile.down * left_loads + tile.across
    if policy.is_split:
        flushes = sum(divmod(mma_steps, _split_batch(mma_steps))) / mma_steps
        if policy.on_warpgroups:
            return 12 * tile.fragments, tile.down * (left_loads + 24) + 4 * tile.fragments * flushes
        return 18 * tile.fragments, loads + 2 * words + 4 * tile.fragments * flushes
    if policy.is_async:
        return 4 * tile.fragments, 1
    if policy.on_tensor_cores:
        rounding = 4 * tile.down * policy.is_tf32
        # An instruction has 1,024 products of TF32, and twice as many of any narrower type.
        least = WARP / limits.ratios.tf32 if policy.is_tf32 else 2 * WARP / limits.ratios.float16
        return (32 if policy.word_bytes == 8 else max(least, 6)) * tile.fragments, loads + rounding
    products = 4 * MMA_STEP_WORDS * tile.fragments * policy.word_elements
    return products * product_cycles(policy.sum, limits), 4 * words


def _split_batch(mma_steps: int) -> int:
    """The batch that flushes its products least often. More than 4 would cost accuracy."""
    return min((3, 4, 2), key=lambda batch: sum(divmod(mma_steps, batch)))


def product_cycles(total: DType, limits: Limits) -> float:
    """The cycles of one multiply-add by a warp's CUDA cores."""
    double = 1 / limits.ratios.float64
    return {"f": 1, "d": double, "F": 4, "D": 4 * double, "I": 2}.get(total.char, 8)
