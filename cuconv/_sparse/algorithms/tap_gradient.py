"""Plans for sparse/gradient/tap_gradient.cu: for each tap, a GEMM over its pairs of rows."""

from typing import NamedTuple

from cuconv._primitives.gemm import Multiply, choose_multiply, resident_blocks, shared_bytes_each
from cuconv._primitives.long_sum import LongSum, Panel, choose_tile
from cuconv._primitives.shares import ResultAxis, add_shares
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct
from cuconv._sparse.geometry import Rows

STRETCH_ROWS = 2048
_PAIRS_BYTES = 6 * STRETCH_ROWS + 128
_LONGEST_SHARE = 32  # In stretches.
_WAVES = 3  # Taps differ in their pairs, and only several waves of blocks even that out.


class Plan(NamedTuple):
    """A step of its sum is a stretch of output rows."""

    multiply: Multiply
    panels: tuple[Panel, Panel]
    stages: int
    sum: LongSum

    def __str__(self) -> str:
        return f"long sum, {self.multiply}, {self.sum}"

    @property
    def shared_bytes(self) -> int:
        return self.stages * sum(panel.bytes for panel in self.panels) + _PAIRS_BYTES

    def resident_blocks(self, limits: Limits) -> int:
        return resident_blocks(self.multiply, self.sum.tile, self.shared_bytes, limits)

    def bind(self, build: Builder, x: Buffer, g: Buffer, neighbors: Buffer, dw: Buffer) -> None:
        cut, (taps, ins, outs) = self.sum, dw.spec.shape
        panels = (panel.spelling for panel in self.panels)
        types = self.multiply.spelling(cut.tile, 4), *panels
        shape = self.stages, self.resident_blocks(build.limits)
        kernel = Kernel.instance("sparse/gradient/tap_gradient.cu", *types, *shape)
        sides = (
            Struct(
                row_stride=rows.row_stride,
                channel_stride=rows.channel_stride,
                channels=rows.channels,
            )
            for rows in (Rows.of(x.spec), Rows.of(g.spec))
        )
        build.plan, partials = str(self), cut.partials(build, self.multiply.sum)
        grid = Grid(cut.blocks, cut.tile.threads, self.shared_bytes)
        build.launch(kernel, grid, x, g, neighbors, g.spec.shape[0], partials, cut.struct, *sides)
        axes = map(
            ResultAxis, (taps, ins, outs), (cut.item_stride, cut.row_stride, 1), dw.spec.steps
        )
        add_shares(build, partials, dw, axes)


def choose(x: Rows, g: Rows, taps: int, stretches: int, tf32: bool, limits: Limits) -> Plan:
    multiply = choose_multiply(x.dtype, x.dtype, x.dtype, tf32, limits)
    pieces = x.run(x.channels), g.run(g.channels)
    words = max(4 // x.dtype.itemsize, 1)
    staging = 3 * words / pieces[0], 3 * words / pieces[1]
    tile = choose_tile(multiply, x.channels, g.channels, staging)
    left, right = (
        Panel(x.dtype, rows, True, piece, 32 if x.dtype.itemsize <= 4 else 16)
        for rows, piece in zip((tile.rows, tile.columns), pieces, strict=True)
    )
    plan = Plan(multiply, (left, right), 4, LongSum(tile, taps, x.channels, g.channels, stretches))
    while plan.stages > 2 and plan.shared_bytes > shared_bytes_each(3, limits):
        plan = plan._replace(stages=plan.stages - 1)
    blocks = _WAVES * plan.resident_blocks(limits) * limits.multiprocessors
    return plan._replace(sum=plan.sum.cut_for(blocks, multiply.sum, _LONGEST_SHARE))
