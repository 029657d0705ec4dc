"""The gradient of a sparse layer's weights: for each tap, a long sum over its pairs of rows."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import sum_dtype
from cuconv._base.integers import ceil_div
from cuconv._interop.arrays import aligned, as_array
from cuconv._planning.operands import layout_of
from cuconv._primitives.gemm import Multiply, choose_multiply, resident_blocks, shared_bytes_each
from cuconv._primitives.long_sum import LongSum, Panel, choose_tile
from cuconv._primitives.shares import Axis, prepare_total
from cuconv._runtime.device import Array, Device, Grid, HostArray, Limits
from cuconv._runtime.launch import Launch
from cuconv._runtime.profile import stage
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import indices
from cuconv._sparse.geometry import Rows
from cuconv._sparse.links import Links

STRETCH_ROWS = 2048
_PAIRS_BYTES = 6 * STRETCH_ROWS + 128
_LONGEST_SHARE = 32  # In stretches.
_WAVES = 3  # Taps differ in their pairs, and only several waves of blocks even that out.
_HOST_BLOCK_ELEMENTS = 2**20


def weight_gradient(g: Array, x: Array, links: Links, flip: bool, tf32: bool) -> Array:
    """The derivative of `sum(g * y)` as (taps, in, out). The arrays are in one place."""
    device = as_array("features", x)[1]
    shape = len(links.neighbors), x.shape[1], g.shape[1]
    if device is None:
        return _sum_on_host(g, x, links.neighbors[:: -1 if flip else 1])
    with device.make_current():
        if not (x.size and g.size):
            return device.zeros(shape, x.dtype)
        x, g, dw = aligned(device, x), aligned(device, g), device.empty(shape, x.dtype)
        sides = [Rows.laid_out(x.dtype, a.shape[1], layout_of(device, a)) for a in (x, g)]
        run = prepared_step(device, *sides, shape[0], ceil_div(len(g), STRETCH_ROWS), flip, tf32)
        run(dw[::-1] if flip else dw, x, g, links.tables_on(device).neighbors, len(g))
    return dw


def _sum_on_host(g: HostArray, x: HostArray, neighbors: HostArray) -> HostArray:
    dtype = sum_dtype(x.dtype)
    dw = np.zeros((len(neighbors), x.shape[1], g.shape[1]), dtype)
    block = max(_HOST_BLOCK_ELEMENTS // max(*dw.shape[1:], 1), 64)
    with stage(None, "host_gradient", "matrix products, on the CPU"), np.errstate(all="ignore"):
        for first in range(0, len(g), block):
            for rows, sums in zip(neighbors[:, first : first + block], dw, strict=True):
                (outputs,) = (rows >= 0).nonzero()
                sums += x[rows[outputs]].astype(dtype).T @ g[first + outputs].astype(dtype)
        return dw.astype(x.dtype, copy=False)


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


@lru_cache(maxsize=512)
def prepared_step(
    device: Device, x: Rows, g: Rows, taps: int, stretches: int, flip: bool, tf32: bool
) -> Callable[..., None]:
    """The result is called with dw, reversed if `flip`; x; g; the neighbours; and g's rows."""
    plan = choose(x, g, taps, stretches, tf32, device.limits)
    tile, total = plan.sum.tile, plan.multiply.sum
    kernel = Kernel.instance(
        "sparse/gradient/tap_gradient.cu",
        plan.multiply.spelling(tile, 4),
        *(panel.spelling for panel in plan.panels),
        plan.stages,
        plan.resident_blocks(device.limits),
    )
    sides = (indices(side.row_stride, side.channel_stride, side.channels) for side in (x, g))
    grid = Grid(plan.sum.blocks, tile.threads, plan.shared_bytes)
    label = str(plan), plan.sum.scratch_bytes(total)
    multiply = Launch(device, kernel, grid, (plan.sum.struct, *sides), *label)
    axes = (
        Axis(taps, plan.sum.item_stride, x.channels * g.channels * (-1 if flip else 1)),
        Axis(x.channels, plan.sum.row_stride, g.channels),
        Axis(g.channels, 1, 1),
    )
    return prepare_total(device, plan.sum, multiply, (total, x.dtype), axes, label)
