"""Plans for the weight-gradient GEMMs whose threads stage the operands as they lie.

In the geometry, y stands for the output's gradient and the weights for theirs.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cuconv._base.dtypes import FLOAT32, DType
from cuconv._base.integers import ceil_div, contiguous_strides, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._base.symbolic import gcd
from cuconv._layers.geometry import Geometry
from cuconv._primitives.gemm import (
    MmaPolicy,
    Tile,
    choose_policy,
    resident_blocks,
    shared_bytes_each,
)
from cuconv._primitives.split_k import ResultAxis, partials_for, reduce_partials
from cuconv._primitives.wgrad_gemm import ROW_BYTES, Panel, WgradGemm, choose_tile
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import Struct, divisor, divisors, ints, uints

_PIPELINE_THREADS = 512
_PIPELINE_ROWS = 128
_PIPELINE_SLOTS = 4
_BARRIER_BYTES = 16  # Each slot of the ring has two barriers.
_LONGEST_RUN = 32


class WindowAxis(NamedTuple):
    """`WindowAxis` of layers/gradient/windows.cuh, with a stride that counts elements."""

    stride: int
    positions: int
    taps: int
    samples: int
    step: int
    dilation: int
    origin: int

    @classmethod
    def plain(cls, stride: int, n: int) -> "WindowAxis":
        return cls(stride, n, 1, n, 1, 1, 0)

    @property
    def is_plain(self) -> bool:
        return self == self.plain(self.stride, self.positions)

    @property
    def last_sample(self) -> int:
        return self.origin + (self.positions - 1) * self.step + (self.taps - 1) * self.dilation


class Operand(NamedTuple):
    """x or g. An item is a group, and has so many `channels`."""

    dtype: DType
    axes: tuple[WindowAxis, ...]
    channels: int
    channel_stride: int
    address: int

    @property
    def rows(self) -> int:
        return self.channels * math.prod(axis.taps for axis in self.axes)

    @property
    def padded_axes(self) -> int:
        """How many there are from the first that reaches into padding."""
        padded = [a.origin < 0 or a.last_sample >= a.samples for a in self.axes]
        return len(padded) - [*padded, True].index(True)

    @property
    def by_terms(self) -> bool:
        steps = [abs(axis.stride) for axis in self.axes if axis.stride]
        return self.channels > 1 and all(abs(self.channel_stride) < step for step in steps)

    @property
    def piece(self) -> int:
        """The longest aligned vector that can be read anywhere."""
        *outer, last = self.axes
        if self.by_terms:
            together, multiples = self.channel_stride == 1, (self.channels, last.stride)
        else:
            together = last.stride == 1 and last.is_plain
            multiples = last.positions, self.channel_stride
        most = VECTOR_BYTES // self.dtype.itemsize if together else 1
        return gcd(most, self.address, *multiples, *(axis.stride for axis in outer))

    @property
    def staging(self) -> float:
        """A warp's instructions for one k-step of one row."""
        each = 3 + 8 / self.run(_LONGEST_RUN) if not self.by_terms else 8
        return each * max(4 // self.dtype.itemsize, 1) / (4 * self.piece)

    def panel(self, rows: int) -> Panel:
        return Panel(self.dtype, rows, self.by_terms, self.piece)

    def run(self, rows: int) -> int:
        return self.piece if self.by_terms else math.gcd(self.channels, rows, _LONGEST_RUN)

    def table_bytes(self, rows: int) -> int:
        return rows // self.run(rows) * round_up(8 + 4 * self.padded_axes, VECTOR_BYTES)

    def spelling(self, rows: int) -> str:
        shape = len(self.axes), self.padded_axes, self.run(rows)
        return template("Windows", self.panel(rows).spelling, *shape)

    @property
    def struct(self) -> Struct:
        """The operand's `WindowLayout`."""
        size = self.dtype.itemsize
        axes = [
            Struct(
                stride=a.stride * size,
                **divisors(positions=a.positions, taps=a.taps),
                **ints(samples=a.samples, step=a.step, dilation=a.dilation, origin=a.origin),
            )
            for a in self.axes
        ]
        return Struct(
            axes=axes,
            channel_stride=self.channel_stride * size,
            item_stride=self.channel_stride * size * self.channels,
            channels=divisor(self.channels),
            **uints(rows=self.rows, terms=math.prod(axis.positions for axis in self.axes)),
        )


class Plan(NamedTuple):
    geometry: Geometry
    x: Operand
    g: Operand
    policy: MmaPolicy
    sum: WgradGemm
    stages: int
    is_pipelined: bool

    def __str__(self) -> str:
        kind = "pipelined weight-gradient GEMM" if self.is_pipelined else "weight-gradient GEMM"
        return f"{kind}, {self.policy}, {self.sum}"

    @property
    def stage_bytes(self) -> int:
        rows, columns = self.x.panel(self.sum.tile.rows), self.g.panel(self.sum.tile.columns)
        return rows.bytes + columns.bytes + (columns.bytes + _BARRIER_BYTES) * self.is_pipelined

    @property
    def shared_bytes(self) -> int:
        tables = self.x.table_bytes(self.sum.tile.rows) + self.g.table_bytes(self.sum.tile.columns)
        return self.stages * self.stage_bytes + tables

    def resident_blocks(self, limits: Limits) -> int:
        if self.is_pipelined:
            return 1
        # Two of the widest tile just fit the registers, and gain 8 to 18% (row C04, H200).
        is_light = self.policy.name == "TensorCores" and self.policy.sum.itemsize == 4
        least = 1 + (is_light and self.shared_bytes <= shared_bytes_each(2, limits))
        return max(resident_blocks(self.policy, self.sum.tile, self.shared_bytes, limits), least)

    def bind(
        self,
        build: Builder,
        x: Buffer,
        g: Buffer,
        dw: Buffer,
        db: Buffer | None,
        skip: Buffer | None = None,
    ) -> None:
        """Only the pipelined kernel can fill `db`. A fallback has a `skip`, a bool on the GPU."""
        cut, tile, outs = self.sum, self.sum.tile, self.g.channels
        sides = self.x.spelling(tile.rows), self.g.spelling(tile.columns), self.stages
        if self.is_pipelined:
            kernel = Kernel.instance("layers/gradient/pipelined_gradient.cu", *sides, bool(db))
            kernel, threads = kernel._replace(architecture="90a"), _PIPELINE_THREADS
            totals = (
                partials_for(build, cut.splits, cut.items * cut.row_stride, FLOAT32) if db else dw
            )
            arrays = [x, g, totals]
        else:
            shape = self.policy.spelling(tile, 4), *sides, self.resident_blocks(build.limits)
            kernel = Kernel.instance("layers/gradient/weight_gradient.cu", *shape)
            threads, arrays = tile.threads, [x, g]
        partials = cut.partials(build, self.policy.sum)
        grid = Grid(cut.blocks, threads, self.shared_bytes)
        structs = cut.struct, self.x.struct, self.g.struct
        build.launch(kernel, grid, *arrays, partials, skip, *structs)
        axes = weight_axes(self.geometry, cut, self.x.channels)
        reduce_partials(build, partials, dw, axes, skip=skip)
        if db:
            reduce_partials(
                build,
                totals,
                db,
                [ResultAxis(cut.items, cut.row_stride, outs), ResultAxis(outs, 1, 1)],
            )


def weight_axes(geometry: Geometry, cut: WgradGemm, tap_rows: int) -> Iterator[ResultAxis]:
    """Where each weight's sums lie among the partials, which have so many rows for each tap."""
    ins, outs = geometry.problem.in_channels, geometry.problem.out_channels
    group_stride, out_stride, in_stride = geometry.weight_channel_strides
    yield ResultAxis(cut.items, cut.item_stride, group_stride)
    yield ResultAxis(outs, cut.column_stride, out_stride)
    yield ResultAxis(ins, 1, in_stride)
    taps = geometry.problem.weight_shape[2:]
    strides = contiguous_strides(taps, tap_rows)
    yield from map(ResultAxis, taps, strides, geometry.weight_strides[2:])


def choose(geometry: Geometry, limits: Limits) -> Plan:
    problem, (x, g) = geometry.problem, operands(geometry)
    policy = choose_policy(problem.dtype, problem.dtype, problem.dtype, problem.tf32, limits)
    if suits_pipeline(x, g, policy, limits):
        tiles = (Tile(8, 1, 1, across) for across in (16, 8, 4))
        tile = min(tiles, key=lambda t: ceil_div(g.rows, t.columns) * (t.columns + 32))
        return plan_with(geometry, tile, limits, is_pipelined=True)
    tile = choose_tile(policy, x.rows, g.rows, (x.staging, g.staging), limits)
    return plan_with(geometry, tile, limits)


def suits_pipeline(x: Operand, g: Operand, policy: MmaPolicy, limits: Limits) -> bool:
    """With few columns or short runs its stagers cannot keep up (rows C06, C07 and C09, H200)."""
    fills_tile = x.rows >= _PIPELINE_ROWS * 3 // 4 and g.rows >= 24 and x.run(_PIPELINE_ROWS) >= 8
    by_rows = not (x.by_terms or g.by_terms)
    return limits.has_warpgroups and policy.is_split and by_rows and fills_tile


def plan_with(geometry: Geometry, tile: Tile, limits: Limits, is_pipelined: bool = False) -> Plan:
    problem, (x, g) = geometry.problem, operands(geometry)
    terms = math.prod(axis.positions for axis in g.axes)
    policy = choose_policy(problem.dtype, problem.dtype, problem.dtype, problem.tf32, limits)
    steps = ceil_div(terms, ROW_BYTES // problem.dtype.itemsize)
    whole = WgradGemm(tile, problem.groups, x.rows, g.rows, steps)
    stages = _PIPELINE_SLOTS if is_pipelined else 3
    plan = Plan(geometry, x, g, policy, whole, stages, is_pipelined)
    if not is_pipelined and plan.shared_bytes > shared_bytes_each(2, limits):
        plan = plan._replace(stages=2)
    if plan.shared_bytes > limits.shared_bytes:  # The widest tile, on a GPU of 64 KiB.
        return plan_with(geometry, tile._replace(across=tile.across // 2), limits)
    blocks = plan.resident_blocks(limits) * limits.sm_count
    return plan._replace(sum=whole.in_waves(blocks, policy.sum))


def operands(geometry: Geometry) -> tuple[Operand, Operand]:
    problem = geometry.problem
    x_axes = (
        WindowAxis(a.x_stride, a.m, a.taps, a.n, a.stride, a.dilation, a.phases[0].origin)
        for a in geometry.axes
    )
    g_axes = (WindowAxis.plain(a.y_stride, a.m) for a in geometry.axes)
    x = problem.in_channels, geometry.x_channel_stride, geometry.x_address
    g = problem.out_channels, geometry.y_channel_stride, geometry.y_address
    return Operand(problem.dtype, _joined(x_axes), *x), Operand(problem.dtype, _joined(g_axes), *g)


def _joined(axes: Iterable[WindowAxis]) -> tuple[WindowAxis, ...]:
    """Neighbouring plain axes may be one in this operand's memory, though not in the other's."""
    joined: list[WindowAxis] = []
    for axis in axes:
        outer = joined[-1] if joined else None
        if (
            outer
            and outer.is_plain
            and axis.is_plain
            and outer.stride == axis.stride * axis.samples
        ):
            axis = WindowAxis.plain(axis.stride, axis.samples * joined.pop().samples)
        joined.append(axis)
    return tuple(joined)
