"""Plans for sparse/gradient/tap_gradient.cu: for each tap, a GEMM over its pairs of rows."""

from typing import NamedTuple

from cuconv._primitives.gemm import MmaPolicy, choose_policy, resident_blocks, shared_bytes_each
from cuconv._primitives.split_k import ResultAxis, reduce_partials
from cuconv._primitives.wgrad_gemm import Panel, WgradGemm, choose_tile
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct
from cuconv._sparse.geometry import Rows

STRETCH_ROWS = 2048
_PAIRS_BYTES = 6 * STRETCH_ROWS + 128
_LONGEST_SPLIT = 32  # A split has at most this many stretches.
_WAVES = 3  # Taps differ in their pairs, and only several waves of blocks even that out.


class Plan(NamedTuple):
    """A step of its sum is a stretch of output rows."""

    policy: MmaPolicy
    panels: tuple[Panel, Panel]
    stages: int
    sum: WgradGemm

    def __str__(self) -> str:
        return f"weight-gradient GEMM, {self.policy}, {self.sum}"

    @property
    def shared_bytes(self) -> int:
        return self.stages * sum(panel.bytes for panel in self.panels) + _PAIRS_BYTES

    def resident_blocks(self, limits: Limits) -> int:
        return resident_blocks(self.policy, self.sum.tile, self.shared_bytes, limits)

    def bind(self, build: Builder, x: Buffer, g: Buffer, neighbors: Buffer, dw: Buffer) -> None:
        cut, (taps, ins, outs) = self.sum, dw.spec.shape
        panels = (panel.spelling for panel in self.panels)
        types = self.policy.spelling(cut.tile, 4), *panels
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
        build.plan, partials = str(self), cut.partials(build, self.policy.sum)
        grid = Grid(cut.blocks, cut.tile.threads, self.shared_bytes)
        build.launch(kernel, grid, x, g, neighbors, g.spec.shape[0], partials, cut.struct, *sides)
        axes = map(
            ResultAxis, (taps, ins, outs), (cut.item_stride, cut.row_stride, 1), dw.spec.steps
        )
        reduce_partials(build, partials, dw, axes)


def choose(x: Rows, g: Rows, taps: int, stretches: int, tf32: bool, limits: Limits) -> Plan:
    policy = choose_policy(x.dtype, x.dtype, x.dtype, tf32, limits)
    pieces = x.run(x.channels), g.run(g.channels)
    words = max(4 // x.dtype.itemsize, 1)
    staging = 3 * words / pieces[0], 3 * words / pieces[1]
    tile = choose_tile(policy, x.channels, g.channels, staging, limits)
    left, right = (
        Panel(x.dtype, rows, True, piece, 32 if x.dtype.itemsize <= 4 else 16)
        for rows, piece in zip((tile.rows, tile.columns), pieces, strict=True)
    )
    plan = Plan(policy, (left, right), 4, WgradGemm(tile, taps, x.channels, g.channels, stretches))
    while plan.stages > 2 and plan.shared_bytes > shared_bytes_each(3, limits):
        plan = plan._replace(stages=plan.stages - 1)
    blocks = _WAVES * plan.resident_blocks(limits) * limits.sm_count
    return plan._replace(sum=plan.sum.cut_for(blocks, policy.sum, _LONGEST_SPLIT))
