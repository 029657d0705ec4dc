"""Plans for lut/table_lookup.cu. lut/codes.cuh explains rows, columns and steps."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

from cuconv._base.dtypes import INT32
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._base.spec import ArraySpec
from cuconv._base.symbolic import smaller
from cuconv._lut.algorithms.encoding import (
    copies_fit,
    encoder,
    nan_flags,
    spread_nan,
    weight_operand,
    x_operand,
)
from cuconv._lut.algorithms.operands import INDEX_LIMIT, PLANE_ENTRIES, Operands, planes_of
from cuconv._lut.geometry import Geometry
from cuconv._planning.cost import Cost
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import REGISTER_FILE, Limits
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, ints, uint, uints

STEP_CODES = 8
TILE_COLUMNS = 8
_TABLE_TILES_BYTES = 2**16
_SIGNS_BYTES = 256

_MAX_SPLIT_STEPS = 2**15 // STEP_CODES  # This many 16-bit entries add up within 32 bits.
_MAX_PARTIAL_BYTES = 2**25
# Threads, and rows for each.
_BLOCK_SHAPES = ((256, 1), (256, 2), (384, 3), (256, 4), (384, 5), (256, 8))


@dataclass(frozen=True)
class LookupPlan:
    launches: ClassVar[int] = 4
    geometry: Geometry = field(compare=False)
    streams_weights: bool
    threads: int
    rows_each: int
    resident: bool  # Whether the table is in shared memory.
    split_steps: int

    def __str__(self) -> str:
        rows, columns = ("channels", "positions")[:: 1 if self.streams_weights else -1]
        return (
            f"table lookup, tiles of {self.threads}x{self.rows_each} {rows} by {TILE_COLUMNS} "
            f"{columns}, table in {'shared' if self.resident else 'cached'} memory"
            + f", {self.splits} splits"
            * (self.splits > 1)
        )

    @property
    def counts(self) -> tuple[int, int]:
        """The rows and the columns of one group."""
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
    def splits(self) -> int:
        return ceil_div(self.steps, self.split_steps)

    @property
    def tile_partials(self) -> int:
        """The 32-bit sums that one tile leaves for each plane."""
        return self.splits * self.tile_rows * TILE_COLUMNS

    @property
    def shared_bytes(self) -> int:
        signs = _SIGNS_BYTES * self.geometry.problem.has_signs
        return _TABLE_TILES_BYTES + signs + 2 * PLANE_ENTRIES * self.resident

    def resident_blocks(self, limits: Limits) -> int:
        registers = 96 + self.rows_each * (16 if self.geometry.problem.has_signs else 12)
        by_registers = REGISTER_FILE // (self.threads * registers)
        # A cached table needs what the table tiles leave of the L1 cache.
        return max(min(by_registers, limits.shared_bytes // (self.shared_bytes + 2**15)), 1)

    def pass_tiles(self, limits: Limits) -> int:
        """The tiles of one launch: whole waves of blocks, whose partial sums have bounded size."""
        most = _MAX_PARTIAL_BYTES // (4 * self.tile_partials * self.geometry.problem.planes)
        if most >= self.tiles:
            return self.tiles
        wave = limits.sm_count * self.resident_blocks(limits)
        return max((most * self.splits // wave * wave) // self.splits or most, 1)

    def cost(self, limits: Limits) -> Cost:
        problem, tiles = self.geometry.problem, self.pass_tiles(limits)
        passes = ceil_div(self.tiles, tiles) * problem.planes
        each = ceil_div(tiles * self.splits, limits.sm_count)
        blocks = each * problem.planes * self.tiles / tiles
        steps = blocks * self.split_steps
        turns = steps / min(each, self.resident_blocks(limits))
        where = "shared" if self.resident else "cached"
        work = {
            "lut signed rows" if problem.has_signs else "lut rows": steps * self.tile_rows,
            f"lut {where} table tiles": steps,
        }
        serial = {
            f"lut {where} step latency": turns,
            "lut row latency": turns * self.rows_each,
            f"lut {where} blocks": blocks,
            "lut launch": 3 + passes,
            "lut partials": self.tiles * self.tile_partials * problem.planes,
            "lut split latency": self.splits * passes,
            "lut outputs": self.geometry.outputs,
            "lut codes": STEP_CODES * sum(self.geometry.vectors(STEP_CODES)),
        }
        return Cost((work,), serial)

    def moved(self, geometry: Geometry, limits: Limits) -> "LookupPlan | None":
        """The same plan for a layer of other lengths, if it can run that."""
        plan = replace(self, geometry=geometry)
        return plan if _codes_fit(geometry, limits) and plan.tiles < INDEX_LIMIT else None

    def bind(self, build: Builder, operands: Operands) -> None:
        """Encode both operands, look up a range of tiles at a time, and add the partial sums."""
        geometry, problem, limits = self.geometry, self.geometry.problem, build.limits
        rank, signs, most_tiles = len(geometry.axes), problem.has_signs, self.pass_tiles(limits)
        planes = planes_of(build, problem, operands.table, x_picks=self.streams_weights)
        vectors = ceil_div(problem.layer.in_channels, STEP_CODES)
        of_x = x_operand(geometry, vectors)
        of_weights = weight_operand(geometry, vectors, problem.layer.groups)
        grid = Grid.of_items(of_x.vectors + of_weights.vectors)
        codes = build.scratch((of_x.vectors + of_weights.vectors) * (STEP_CODES << signs))
        flags = nan_flags(build, grid)
        steps = build.scratch(ArraySpec.dense((self.steps, 3), INT32))
        constants = of_x.struct, of_weights.struct, _stepping(self)
        arguments = *operands[:2], codes, steps, flags, *operands.scales, *constants
        build.launch(encoder("lut/encode_codes.cu", geometry, signs), grid, *arguments)

        plane_size = most_tiles * self.tile_partials
        partials = build.scratch(ArraySpec.dense((problem.planes, plane_size), INT32))
        top = "short" if problem.entry_dtype.kind == "i" else "unsigned short"
        shape = (
            signs,
            self.resident,
            rank,
            self.threads,
            self.rows_each,
            self.resident_blocks(limits),
        )
        adder = Kernel.instance("lut/add_partials.cu", problem.layer.dtype, rank)
        lookup, totals = _lookup(self), _totals(self, plane_size)
        for first in (n * most_tiles for n in range(ceil_div(self.tiles, most_tiles))):
            tiles = smaller(most_tiles, self.tiles - first)
            for n, entry in enumerate(["unsigned short", top][-problem.planes :]):
                kernel = Kernel.instance("lut/table_lookup.cu", entry, *shape)
                plane = planes.part(2 * n * PLANE_ENTRIES, 2 * PLANE_ENTRIES)
                arrays = (
                    codes,
                    codes,
                    plane,
                    steps,
                    partials.part(4 * n * plane_size, 4 * plane_size),
                )
                grid = Grid(tiles * self.splits, self.threads, self.shared_bytes)
                build.launch(kernel, grid, *arrays, uint(first), lookup)
            others = operands.bias, operands.y, *operands.scales, uint(first), uint(tiles), totals
            build.launch(adder, Grid.of_items(tiles * self.tile_rows), partials, *others)
        spread_nan(build, geometry, operands, flags)


def _codes_fit(geometry: Geometry, limits: Limits) -> bool:
    return copies_fit(geometry, STEP_CODES, STEP_CODES << geometry.problem.has_signs, limits)


def lookup_plans(geometry: Geometry, limits: Limits) -> Iterator[LookupPlan]:
    if not _codes_fit(geometry, limits):
        return
    both = False, True
    for streams_weights, shape, resident in itertools.product(both, _BLOCK_SHAPES, both):
        plan = LookupPlan(geometry, streams_weights, *shape, resident, 1)
        if plan.shared_bytes > limits.shared_bytes or plan.tiles >= INDEX_LIMIT:
            continue
        # Split-K fills the GPU when there are few tiles.
        slots = limits.sm_count * plan.resident_blocks(limits)
        splits = {max(waves * slots // plan.tiles, 1) for waves in range(4)}
        lengths = {min(ceil_div(plan.steps, each), _MAX_SPLIT_STEPS) for each in splits}
        yield from (replace(plan, split_steps=length) for length in sorted(lengths))


def _sides(
    plan: LookupPlan, positions: tuple[list[int], int], channels: tuple[list[int], int]
) -> Struct:
    """`Sides` of lut/codes.cuh. Each is given as its strides, and its stride between groups."""
    axes, outs = plan.geometry.axes, plan.geometry.problem.layer.out_channels

    def side(extents: list[int], strides: list[int], group_stride: int, tiles: int) -> Struct:
        spare = len(axes) - len(extents)
        walk = Struct(
            strides=strides + [0] * spare, extents=list(map(divisor, extents + [1] * spare))
        )
        count = uint(math.prod(extents))
        return Struct(walk=walk, group_stride=group_stride, count=count, tiles=divisor(tiles))

    sides = [([axis.outputs for axis in axes], *positions), ([outs], *channels)]
    rows, columns = sides[::-1] if plan.streams_weights else sides
    return Struct(
        rows=side(*rows, plan.tile_counts[0]), columns=side(*columns, plan.tile_counts[1])
    )


def _lookup(plan: LookupPlan) -> Struct:
    geometry, groups = plan.geometry, plan.geometry.problem.layer.groups
    x_vectors, weight_vectors = geometry.vectors(STEP_CODES)
    pitches = contiguous_strides(geometry.padded_shape)
    strides = [axis.step * pitch for axis, pitch in zip(geometry.axes, pitches, strict=True)]
    sides = _sides(plan, (strides, x_vectors // groups), ([1], weight_vectors // groups))
    counts = uints(steps=plan.steps, split_steps=plan.split_steps)
    return Struct(sides=sides, **counts, splits=divisor(plan.splits))


def _totals(plan: LookupPlan, plane_size: int) -> Struct:
    geometry, channel_stride = plan.geometry, plan.geometry.y_channel_stride
    group_stride = geometry.problem.layer.out_channels * channel_stride
    strides = [axis.y_stride for axis in geometry.axes]
    return Struct(
        sides=_sides(plan, (strides, group_stride), ([channel_stride], group_stride)),
        plane_size=plane_size,
        epilogue=geometry.epilogue.struct,
        **ints(planes=geometry.problem.planes, splits=plan.splits),
        tile_rows=divisor(plan.tile_rows),
        channels_are_rows=plan.streams_weights,
    )


def _stepping(plan: LookupPlan) -> Struct:
    """`Stepping` of lut/codes.cuh."""
    axes, shape = plan.geometry.axes, plan.geometry.padded_shape
    pitches = zip(axes, contiguous_strides(shape), strict=True)
    return Struct(
        taps=[divisor(axis.taps) for axis in axes],
        # Offsets wrap in 32 bits, which matters only to an axis of one tap.
        **uints(tap_strides=[axis.dilation * pitch % 2**32 for axis, pitch in pitches]),
        **uints(vector_stride=math.prod(shape), steps=plan.steps),
        streams_weights=plan.streams_weights,
    )
