"""Plans for signal/direct_tile.cu: direct filters in two and three dimensions, and across rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cuconv._base.integers import ceil_div, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, template
from cuconv._signal.algorithms.cost import Work, traffic
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.algorithms.sums import SumTypes, sum_types
from cuconv._signal.geometry import UNIT_AXIS, Geometry, SignalAxis

# Small blocks hide each other's loads best: this leaves room for four or more on an SM.
SHARED_BUDGET = 52 * 1024
ROOMY_BLOCKS = 4  # With this many blocks on an SM, a thread has all the registers that it can use.
# Multiply-adds in the inner loops. On an H200, row S09 misses the instruction cache at 2,400.
CODE_BUDGET = 1600
PATCH_BYTES = 200  # A thread keeps at most this much of the taps in registers.
MAX_PATCH_ROWS = 16
MAX_SEGMENT_COLS = 32
# Vectors of outputs an SM, under which the usual tiles leave much of the GPU idle.
_SMALL_VECTORS = 2048
# A row of a tile at the edge, in operations of one thread. A conversion waits for its load.
_EDGE_ROW, _CONVERTED_EDGE_ROW = 60, 160


class Tile(NamedTuple):
    """`TileShape` of the kernel: threads along each axis, and the outputs of each thread."""

    threads_z: int
    threads_y: int
    threads_x: int
    rows: int
    cols: int

    @property
    def threads(self) -> int:
        return self.threads_z * self.threads_y * self.threads_x

    @property
    def outputs(self) -> tuple[int, int, int]:
        return self.threads_z, self.threads_y * self.rows, self.threads_x * self.cols


class Copy(NamedTuple):
    """How rows are staged: `length` samples at a time, from `lead` samples before the halo."""

    length: int
    lead: int


@dataclass(frozen=True)
class TilePlan(SignalPlan):
    is_cut_to_taps = True
    types: SumTypes
    across_channels: bool  # Whether the columns are a batch axis.
    shape: str
    tile: Tile
    patch: tuple[int, int]
    segment: tuple[int, int, int]
    copy: Copy
    min_blocks: int = ROOMY_BLOCKS

    def __str__(self) -> str:
        across = ", across channels" * self.across_channels
        return f"direct, tiles of {'x'.join(map(str, self.tile.outputs))} outputs{across}"

    @property
    def staged(self) -> int:
        """The samples in shared memory."""
        planes, rows, cols = (
            m + k - 1 for m, k in zip(self.tile.outputs, self.segment, strict=True)
        )
        return planes * rows * round_up(self.copy.lead + cols, self.types.vector)

    @property
    def shared_bytes(self) -> int:
        planes, rows, cols = self.segment
        tap_bytes = planes * rows * round_up(cols * self.types.tap.itemsize, VECTOR_BYTES)
        return self.staged * self.types.sum.itemsize + tap_bytes

    def arrange(self, geometry: Geometry) -> Geometry:
        return _arrange(geometry, self.across_channels, deep=self.tile.threads_z > 1)

    def edge_rows(self, geometry: Geometry) -> int:
        """The rows that one thread stages in turn, in a tile that crosses the top or the bottom."""
        height, (depth, rows, cols) = geometry.axes[1], self.tile.outputs
        reach = round_up(height.m, rows) + height.k - 1
        if 0 <= height.origin <= height.n - reach:
            return 0
        planes, rows = depth + self.segment[0] - 1, rows + self.segment[1] - 1
        columns = ceil_div(self.copy.lead + cols + self.segment[2] - 1, self.copy.length)
        groups = self.tile.threads // columns
        return ceil_div(planes, groups) * rows if depth > 1 else planes * ceil_div(rows, groups)

    def works(self, geometry: Geometry) -> list[Work]:
        geometry = self.arrange(geometry)
        tile, (patch_rows, patch_cols) = self.tile, self.patch
        taps = [axis.k for axis in geometry.axes]
        tiles = math.prod(map(ceil_div, (axis.m for axis in geometry.axes), tile.outputs))
        blocks = geometry.members * tiles
        segments = math.prod(map(ceil_div, taps, self.segment))

        patches = taps[0] * ceil_div(taps[1], patch_rows) * ceil_div(taps[2], patch_cols)
        window = ceil_div(self.copy.lead + tile.cols + patch_cols - 1, self.types.vector)
        loads = patches * (tile.rows + patch_rows - 1) * window
        products = geometry.taps * tile.rows * tile.cols * self.types.operations
        # Shared memory serves a warp one vector each in the time of 64 bytes of multiply-adds each.
        loading = loads * 64 / self.types.tap.itemsize
        operations = math.hypot(products, loading)
        staging = segments * self.staged + math.prod(tile.outputs)
        edge_row = _EDGE_ROW if self.types.x == self.types.sum else _CONVERTED_EDGE_ROW
        edge = segments * self.edge_rows(geometry) * edge_row
        work = Work(
            kind=f"tile {self.types.sum} {self.shape}" + " in segments" * (segments > 1),
            launches=1,
            traffic=traffic(geometry, geometry.axes[-1]),
            arithmetic=blocks * tile.threads * operations,
            elements=blocks * staging,
            depth=operations + 16 * staging / tile.threads + edge,
        )
        return [work]

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        geometry = self.arrange(geometry)
        depth, height, width = geometry.axes
        instance = partial(
            Kernel.instance,
            "signal/direct_tile.cu",
            *self.types,
            template("TileShape", *self.tile),
            template("PatchShape", *self.patch, height.k % self.patch[0], width.k % self.patch[1]),
            *self.segment[1:],
            self.segment != (depth.k, height.k, width.k),
            *self.copy,
        )
        kernel = Kernel.capped(instance, self.min_blocks, ROOMY_BLOCKS)
        counts = map(ceil_div, (depth.m, height.m, width.m), self.tile.outputs)
        packed, tiles = pack(geometry, list(counts))
        constants = fill_argument(geometry, self.types.sum), packed, np.int32(self.segment[0])
        build.launch(kernel, Grid(tiles, self.tile.threads, self.shared_bytes), x, h, y, *constants)


def tile_plans(
    geometry: Geometry, partition: tuple[int, ...], limits: Limits
) -> Iterator[TilePlan]:
    types = sum_types(geometry)
    budget = min(SHARED_BUDGET, limits.shared_bytes)
    rank = len(geometry.axes)
    is_small = math.prod(partition) <= _SMALL_VECTORS * types.vector * limits.sm_count
    has_channels = any(not axis.h_stride for axis in geometry.channels)
    for across_channels in (False, True) if has_channels else (False,):
        if rank + across_channels > 3:
            continue
        arranged = _arrange(geometry, across_channels, deep=True)
        depth, height, width = arranged.axes
        if height.m == 1 and rank == 1:
            continue
        taps = depth.k, height.k, width.k
        for shape, tile in _tiles(types.vector, is_small).items():
            if depth.m > 1 or tile.threads_z == 1:
                patch = _patch(height.k, width.k, tile, types)
                copy = _copy(arranged, tile, types)
                plan = TilePlan(partition, types, across_channels, shape, tile, patch, taps, copy)
                plan = _fit_segment(plan, budget)
                if plan.shared_bytes <= budget:
                    yield replace(plan, min_blocks=_min_blocks(plan, plan.segment != taps))


def _tiles(vector: int, is_small: bool) -> dict[str, Tile]:
    tiles = {
        "small": Tile(1, 8, 16, rows=4, cols=vector),
        "square": Tile(1, 8, 16, rows=8, cols=vector),
        "narrow": Tile(1, 16, 8, rows=4, cols=vector),
        "wide": Tile(1, 16, 8, rows=3, cols=3 * vector),
        "deep": Tile(8, 2, 8, rows=8, cols=vector),
    }
    spreading = {
        "short": Tile(1, 16, 8, rows=1, cols=vector),
        "cube": Tile(4, 4, 8, rows=2, cols=vector),
    }
    return tiles | spreading if is_small else tiles


def _copy(geometry: Geometry, tile: Tile, types: SumTypes) -> Copy:
    """Wide copies if every row is aligned alike. Where one is not, the kernel copies samples."""
    depth, height, width = geometry.axes
    length = types.vector
    lead = (geometry.x_offset + width.origin) % length
    aligned = width.x_stride == 1 and not (depth.x_stride | height.x_stride) % length
    fits = lead + tile.outputs[2] + min(width.k, MAX_SEGMENT_COLS) - 1 <= tile.threads
    return Copy(length, lead) if aligned and fits and types.x == types.sum else Copy(1, 0)


def _patch(rows: int, cols: int, tile: Tile, types: SumTypes) -> tuple[int, int]:
    """The widest and then tallest patch whose taps fit the registers, and its code the cache."""
    in_registers = PATCH_BYTES // types.tap.itemsize
    in_code = CODE_BUDGET // (tile.rows * tile.cols * types.operations)
    widest = min(MAX_SEGMENT_COLS, in_registers, in_code)
    # A row that takes several patches has a tail to compile as well.
    patch_cols = cols if cols <= widest else 2 ** (min(widest, in_code // 2).bit_length() - 1)
    compiled_cols = patch_cols + cols % patch_cols
    tallest = min(rows, MAX_PATCH_ROWS, in_registers // patch_cols)
    fitting = [n for n in range(tallest, 0, -1) if (n + rows % n) * compiled_cols <= in_code]
    # The fewest patches, and among those a height that leaves no tail.
    return min(fitting, key=lambda n: (ceil_div(rows, n), rows % n > 0)), patch_cols


def _min_blocks(plan: TilePlan, segmented: bool) -> int:
    """The blocks that must fit an SM, which caps each thread's registers.

    A tight cap makes the assembler keep float32 taps in uniform registers. A multiply-add then
    reads two ordinary registers instead of three, and seldom waits on their banks. The tightest
    caps spill a few words, in the path for non-finite taps.
    """
    if segmented or plan.types.sum != np.float32:
        return ROOMY_BLOCKS
    sums, taps = plan.tile.rows * plan.tile.cols, math.prod(plan.patch)
    if sums < 32:
        return 8 if taps <= 25 else 5
    if sums > 32:
        return 7
    return 8 if taps <= 16 else 9 if taps <= 27 else 7


def _fit_segment(plan: TilePlan, budget: int) -> TilePlan:
    """Cut the filter, between patches, until a segment's halo fits."""
    planes, rows, cols = plan.segment
    patch_rows = plan.patch[0]
    plan = replace(plan, segment=(planes, rows, min(cols, MAX_SEGMENT_COLS)))
    while plan.shared_bytes > budget and (planes > 1 or rows > patch_rows):
        if planes > 1:
            planes = ceil_div(planes, 2)
        else:
            rows = ceil_div(rows, patch_rows) // 2 * patch_rows
        plan = replace(plan, segment=(planes, rows, plan.segment[2]))
    return plan


def _arrange(geometry: Geometry, across_channels: bool, *, deep: bool) -> Geometry:
    """The geometry on exactly three axes. Batch axes that share their taps fill the free places."""
    batch = list(geometry.batch)

    def take_shared(among: tuple[SignalAxis, ...] | list[SignalAxis]) -> SignalAxis:
        shared = [axis for axis in among if not axis.h_stride]
        return batch.pop(batch.index(shared[-1])) if shared else UNIT_AXIS

    axes = list(geometry.axes)
    if across_channels:
        axes.append(take_shared(geometry.channels))
    while len(axes) < 3:
        axes.insert(0, take_shared(batch) if deep or len(axes) == 1 else UNIT_AXIS)
    return replace(geometry, axes=tuple(axes), batch=tuple(batch))
