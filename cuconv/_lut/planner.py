"""Chooses how a GPU runs a lookup layer. Pure: the same geometry and limits give the same plan."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

from cuconv._base.dtypes import INT8
from cuconv._base.integers import ceil_div, contiguous_strides, round_up
from cuconv._layers import geometry as layers
from cuconv._layers.algorithms.gemm import GemmPlan, gemm_plans, multiply_of
from cuconv._lut.geometry import Geometry
from cuconv._planning.cost import Cost, smooth_maximum
from cuconv._primitives import gemm
from cuconv._runtime.device import Limits
from cuconv._runtime.launch import HOST_LAUNCH_SECONDS

# As in kernels_cu/lut/.
TABLE_SIDE = 256
PLANE_ENTRIES = (TABLE_SIDE + 1) * TABLE_SIDE
STEP_CODES = 8
TILE_COLUMNS = 8
_SLABS_BYTES = 2**16
_SIGNS_BYTES = 256

_MAX_SHARE_STEPS = 2**15 // STEP_CODES  # So many entries of 16 bits add up within 32.
_MAX_PARTIAL_BYTES = 2**25
_INDEX_LIMIT = 2**31
# Threads, and rows for each.
_BLOCK_SHAPES = ((256, 1), (256, 2), (384, 3), (256, 4), (384, 5), (256, 8))
# Each sum is kept in 64 bits beside its 32, so a warp has room for eight fragments.
_FACTORED_TILES = (*(t for t in gemm.TILES if t.fragments <= 8), gemm.Tile(4, 2, 2, 4))


@dataclass(frozen=True)
class DirectPlan:
    """For lut/direct_lookup.cu."""

    launches: ClassVar[int] = 1
    geometry: Geometry

    def __str__(self) -> str:
        return "direct lookups, a thread an output"

    def cost(self, limits: Limits) -> Cost:
        geometry, layer = self.geometry, self.geometry.problem.layer
        each = geometry.outputs / limits.multiprocessors
        depth = geometry.taps * layer.in_channels
        scaling = layer.x_dtype.kind not in "iu"
        work = {
            "lut direct outputs": each,
            "lut direct taps": each * geometry.taps,
            "lut direct products": each * depth,
            "lut direct scaling": each * depth * scaling,
        }
        return Cost((work, {"lut direct latency": depth + geometry.taps}), {"lut launch": 1})


@dataclass(frozen=True)
class LookupPlan:
    """For lut/table_lookup.cu. lut/codes.cuh explains rows, columns and steps."""

    launches: ClassVar[int] = 4
    geometry: Geometry
    streams_weights: bool
    threads: int
    rows_each: int
    resident: bool  # Whether the table is in shared memory.
    share_steps: int

    def __str__(self) -> str:
        rows, columns = ("channels", "positions")[:: 1 if self.streams_weights else -1]
        return (
            f"table lookup, tiles of {self.threads}x{self.rows_each} {rows} by {TILE_COLUMNS} "
            f"{columns}, table in {'shared' if self.resident else 'cached'} memory"
            + f", {self.shares} shares"
            * (self.shares > 1)
        )

    @property
    def counts(self) -> tuple[int, int]:
        """Of a group's rows and columns."""
        positions, channels = self.geometry.positions, self.geometry.problem.layer.out_channels
        return (channels, positions) if self.streams_weights else (positions, channels)

    @property
    def tile_rows(self) -> int:
        return self.threads * self.rows_each

    @property
    def tile_counts(self) -> tuple[int, int]:
        return ceil_div(self.counts[0], self.tile_rows), ceil_div(self.counts[1], TILE_COLUMNS)

    @property
    def tiles(self) -> int:
        return self.geometry.problem.layer.groups * math.prod(self.tile_counts)

    @property
    def steps(self) -> int:
        return self.geometry.taps * ceil_div(self.geometry.problem.layer.in_channels, STEP_CODES)

    @property
    def shares(self) -> int:
        return ceil_div(self.steps, self.share_steps)

    @property
    def tile_partials(self) -> int:
        """The 32-bit sums that one tile leaves for each plane."""
        return self.shares * self.tile_rows * TILE_COLUMNS

    @property
    def shared_bytes(self) -> int:
        signs = _SIGNS_BYTES * self.geometry.problem.has_signs
        return _SLABS_BYTES + signs + 2 * PLANE_ENTRIES * self.resident

    def resident_blocks(self, limits: Limits) -> int:
        registers = 96 + self.rows_each * (16 if self.geometry.problem.has_signs else 12)
        by_registers = 2**16 // (self.threads * min(registers, 2**16 // self.threads))
        # A cached table needs what the slabs leave of the L1 cache.
        return max(min(by_registers, limits.shared_bytes // (self.shared_bytes + 2**15)), 1)

    def pass_tiles(self, limits: Limits) -> int:
        """The tiles of one launch: whole waves of blocks, whose partial sums have bounded size."""
        most = _MAX_PARTIAL_BYTES // (4 * self.tile_partials * self.geometry.problem.planes)
        if most >= self.tiles:
            return self.tiles
        wave = limits.multiprocessors * self.resident_blocks(limits)
        return max((most * self.shares // wave * wave) // self.shares or most, 1)

    def cost(self, limits: Limits) -> Cost:
        problem, tiles = self.geometry.problem, self.pass_tiles(limits)
        passes = ceil_div(self.tiles, tiles) * problem.planes
        each = ceil_div(tiles * self.shares, limits.multiprocessors)
        blocks = each * problem.planes * self.tiles / tiles
        steps = blocks * self.share_steps
        turns = steps / min(each, self.resident_blocks(limits))
        where = "shared" if self.resident else "cached"
        work = {
            "lut signed rows" if problem.has_signs else "lut rows": steps * self.tile_rows,
            f"lut {where} slabs": steps,
        }
        serial = {
            f"lut {where} step latency": turns,
            "lut row latency": turns * self.rows_each,
            f"lut {where} blocks": blocks,
            "lut launch": 3 + passes,
            "lut partials": self.tiles * self.tile_partials * problem.planes,
            "lut share latency": self.shares * passes,
            "lut outputs": self.geometry.outputs,
            "lut codes": STEP_CODES * sum(self.geometry.cells(STEP_CODES)),
        }
        return Cost((work,), serial)


@dataclass(frozen=True)
class FactoredPlan:
    """For lut/factored_gemm.cu."""

    launches: ClassVar[int] = 3
    geometry: Geometry
    terms: int
    gemm: GemmPlan

    def __str__(self) -> str:
        form = f"{self.terms} term{'s' * (self.terms > 1)}"
        return f"low rank, {form}, {str(self.gemm).partition(', ')[2]}"

    @property
    def term_channels(self) -> int:
        return self.gemm.geometry.problem.in_channels // self.terms

    @property
    def cell_channels(self) -> int:
        return math.gcd(self.term_channels, 16)

    def resident_blocks(self, limits: Limits) -> int:
        tile, shared_bytes = self.gemm.tile, self.gemm.shared_bytes
        by_memory = gemm.resident_blocks(self.gemm.multiply, tile, shared_bytes, limits)
        return min(by_memory, 2**16 // (tile.threads * (12 * tile.fragments + 72))) or 1

    def cost(self, limits: Limits) -> Cost:
        plan, cells = self.gemm, sum(self.geometry.cells(self.term_channels))
        bounds, serial = plan.cost(limits)
        warps = ceil_div(plan.blocks, limits.multiprocessors) * plan.tile.warps
        extra = {
            "lut scaling": warps * plan.most_steps * plan.tile.fragments,
            "lut factored slices": warps * plan.chunks * plan.slices * plan.tile.fragments,
            "lut factored outputs": self.geometry.outputs,
            "lut launch": 1,
            "lut codes": cells * self.term_channels,
            "lut factors": cells * self.term_channels * self.terms,
        }
        return Cost(bounds, {**serial, **extra})


Plan: TypeAlias = DirectPlan | LookupPlan | FactoredPlan


def choose(geometry: Geometry, terms: int, limits: Limits) -> Plan:
    """The candidate that is expected to be fastest. `terms` is 0 for a table with no short form."""

    def seconds(plan: Plan) -> float:
        return smooth_maximum([plan.cost(limits).seconds(), plan.launches * HOST_LAUNCH_SECONDS])

    return min(candidates(geometry, terms, limits), key=seconds)


def candidates(geometry: Geometry, terms: int, limits: Limits) -> Iterator[Plan]:
    yield DirectPlan(geometry)
    if geometry.problem.layer.in_channels:
        yield from _lookup_plans(geometry, limits)
        if terms and limits.capability >= 80:
            yield from _factored_plans(geometry, terms, limits)


def _copies_fit(geometry: Geometry, channels: int, cell_bytes: int, limits: Limits) -> bool:
    """Whether the re-encoded operands are modest. Wide padding, for one, would swell them."""
    cells = geometry.cells(channels)
    return max(cells) < _INDEX_LIMIT and sum(cells) * cell_bytes < limits.memory_bytes / 8


def _lookup_plans(geometry: Geometry, limits: Limits) -> Iterator[LookupPlan]:
    if not _copies_fit(geometry, STEP_CODES, STEP_CODES << geometry.problem.has_signs, limits):
        return
    both = False, True
    for streams_weights, shape, resident in itertools.product(both, _BLOCK_SHAPES, both):
        plan = LookupPlan(geometry, streams_weights, *shape, resident, 1)
        if plan.shared_bytes > limits.shared_bytes or plan.tiles >= _INDEX_LIMIT:
            continue
        # Shares of the steps fill the card when there are few tiles.
        slots = limits.multiprocessors * plan.resident_blocks(limits)
        shares = {max(waves * slots // plan.tiles, 1) for waves in range(4)}
        lengths = {min(ceil_div(plan.steps, each), _MAX_SHARE_STEPS) for each in shares}
        yield from (replace(plan, share_steps=length) for length in sorted(lengths))


def _factored_plans(geometry: Geometry, terms: int, limits: Limits) -> Iterator[FactoredPlan]:
    layer = geometry.problem.layer
    channels = round_up(layer.in_channels, 4 if layer.in_channels <= 8 else 16)
    channels = round_up(channels, 32) if channels > 16 else channels
    cell = math.gcd(channels, 16)
    if not _copies_fit(geometry, cell, 2 * cell * terms, limits):
        return

    # The layer that the GEMM sees has no padding, and both operands are channels-last.
    depth, padded, batched = channels * terms, geometry.padded_shape, layer.channel_axis
    sweeps = tuple(
        sweep._replace(n=n, phases=(sweep.phases[0]._replace(origin=0),))
        for sweep, n in zip(layer.sweeps, padded[1:], strict=True)
    )
    outs, _, *kernel = layer.weight_shape
    changes = {"sweeps": sweeps, "in_channels": depth, "weight_shape": (outs, depth, *kernel)}
    wide = replace(layer, x_dtype=INT8, weight_dtype=INT8, **changes)  # type: ignore[arg-type]
    member, *spatial, _ = contiguous_strides((*padded, layer.groups * depth))
    x = layers.Layout((*[member] * batched, 1, *spatial), 0)
    *taps, out, _ = contiguous_strides((*kernel, outs, depth))
    weight = layers.Layout((out, 1, *taps), 0)
    inner = layers.lay_out(wide, x, weight, geometry.bias_stride, geometry.y)
    multiply = multiply_of(inner, limits)
    for plan in gemm_plans(inner, limits, multiply, _FACTORED_TILES, channels // 4):
        yield FactoredPlan(geometry, terms, plan)
