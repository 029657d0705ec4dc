"""Plans and launches layers/gradient/direct_gradient.cu."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import DType, sum_dtype
from cuconv._base.integers import ceil_div, contiguous_strides, even_part, round_up
from cuconv._layers.geometry import Axis, Geometry, pointwise_axis
from cuconv._primitives import shares
from cuconv._primitives.long_sum import SCRATCH_BYTES
from cuconv._runtime.device import WARP, Device, Grid, Limits
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

_THREADS = 256
_MOST_GROUP_PAIRS = 16  # At 64 the GEMM is faster (3x3 taps, H200).
_SUM_BYTES = 224  # Of a thread.
_LONGEST_WALK = 128  # In patches. Longer chains of additions would lose accuracy.
_SHORTEST_WALK = 4

_AXIS = struct(
    x_stride=np.int64,
    g_stride=np.int64,
    patches=DIVISOR,
    tap_tiles=DIVISOR,
    **dict.fromkeys(["taps", "positions", "samples", "step", "dilation", "origin"], np.int32),
)


class Patch(NamedTuple):
    """The kernel's type of that name."""

    rows: int
    columns: int
    run: int
    step: int
    is_dense: bool


class DirectPlan(NamedTuple):
    geometry: Geometry
    axes: tuple[Axis, ...]
    patch: Patch
    block_pairs: int
    share_patches: int = 1

    def __str__(self) -> str:
        rows, columns, run = self.patch[:3]
        return f"direct sum, {rows}x{columns} taps by {run} positions, in {self.shares} shares"

    @property
    def total(self) -> DType:
        return sum_dtype(self.geometry.problem.dtype)

    @property
    def pairs(self) -> int:
        return math.prod(self.geometry.problem.weight_shape[:2])

    @property
    def patch_counts(self) -> list[int]:
        return self._counts([axis.m for axis in self.axes], self.patch.run, 1)

    @property
    def tap_tiles(self) -> list[int]:
        return self._counts([axis.taps for axis in self.axes], *self.patch[:2])

    @staticmethod
    def _counts(sizes: list[int], down: int, across: int) -> list[int]:
        return [*sizes[:-2], ceil_div(sizes[-2], down), ceil_div(sizes[-1], across)]

    @property
    def shares(self) -> int:
        return ceil_div(math.prod(self.patch_counts), self.share_patches)

    @property
    def share_stride(self) -> int:
        return math.prod(self.geometry.problem.weight_shape)

    @property
    def scratch_bytes(self) -> int:
        return self.shares * self.share_stride * self.total.itemsize

    @property
    def tiles(self) -> int:
        return math.prod(self.tap_tiles) * ceil_div(self.pairs, self.block_pairs)

    @property
    def blocks(self) -> int:
        return self.shares * self.tiles

    @property
    def sum_bytes(self) -> int:
        return self.patch.rows * self.patch.columns * self.total.itemsize

    @property
    def shared_bytes(self) -> int:
        return _THREADS // WARP * self.block_pairs * self.sum_bytes

    @property
    def resident_blocks(self) -> int:
        return 4 if self.sum_bytes <= 40 else 2


def suits(geometry: Geometry) -> bool:
    problem = geometry.problem
    is_narrow = problem.in_channels * problem.out_channels <= _MOST_GROUP_PAIRS
    return is_narrow and problem.dtype.kind != "c"


def choose(geometry: Geometry, limits: Limits) -> DirectPlan:
    *outer, down, across = [pointwise_axis(1)] * (2 - len(geometry.axes)) + [*geometry.axes]
    if geometry.channels_inner and down.taps == 1:
        down, across = across, down
    if down.taps == 1:  # Then any dilation will do, and this one makes a run possible.
        down = down._replace(dilation=down.stride)

    most = _SUM_BYTES // sum_dtype(geometry.problem.dtype).itemsize
    columns = even_part(across.taps, 16 if down.taps == 1 else 8)
    step, rest = divmod(down.stride, down.dilation)
    run = 1 if rest or step > 2 else even_part(down.m, most // (7 if down.taps == 1 else 4))
    is_dense = across.x_stride * across.dilation == 1
    patch = Patch(even_part(down.taps, most // columns), columns, run, step * (run > 1), is_dense)
    plan = DirectPlan(geometry, (*outer, down, across), patch, 1)
    if geometry.channels_inner:
        plan = plan._replace(block_pairs=min(WARP, 1 << (plan.pairs - 1).bit_length()))

    patches, walkers = math.prod(plan.patch_counts), _THREADS // plan.block_pairs
    waves = 2 if geometry.channels_inner else 4  # A block of many pairs ends slowly.
    wanted = max(waves * plan.resident_blocks * limits.multiprocessors // plan.tiles, 1)
    walk = min(max(ceil_div(patches, wanted * walkers), _SHORTEST_WALK), _LONGEST_WALK)
    affordable = max(SCRATCH_BYTES // (plan.share_stride * plan.total.itemsize), 1)
    share_patches = max(walk * walkers, round_up(ceil_div(patches, affordable), walkers))
    return plan._replace(share_patches=share_patches)


def prepare(device: Device, plan: DirectPlan) -> Callable[..., None]:
    """The result is called with dw, x and g."""
    geometry, problem = plan.geometry, plan.geometry.problem
    kernel = Kernel.instance(
        "layers/gradient/direct_gradient.cu",
        *(problem.dtype, plan.total, len(plan.axes), template("Patch", *plan.patch)),
        *(plan.block_pairs, plan.resident_blocks),
    )
    grid, label = Grid(plan.blocks, _THREADS, plan.shared_bytes), (str(plan), plan.scratch_bytes)
    multiply = Launch(device, kernel, grid, (_patch_sum(plan),), *label)

    taps = [axis.taps for axis in plan.axes]
    targets = [geometry.weight_strides[axis.weight_axis] for axis in plan.axes]
    axes = (
        shares.Axis(problem.weight_shape[0], problem.in_channels, geometry.weight_strides[0]),
        shares.Axis(problem.in_channels, 1, geometry.weight_strides[1]),
        *map(shares.Axis, taps, contiguous_strides(taps, plan.pairs), targets),
    )
    return shares.prepare_total(device, plan, multiply, (plan.total, problem.dtype), axes, label)


def _patch_sum(plan: DirectPlan) -> Any:
    geometry, problem = plan.geometry, plan.geometry.problem
    size = problem.dtype.itemsize
    layout = struct(
        axes=(_AXIS, (len(plan.axes),)),
        **dict.fromkeys(["x_channel_stride", "g_channel_stride"], np.int64),
        **dict.fromkeys(["ins", "outs", "pair_tiles"], DIVISOR),
        **dict.fromkeys(["pairs", "patches", "share_patches"], np.uint32),
    )
    axes = [
        (
            *(a.x_stride * size, a.y_stride * size, divisor(patches), divisor(tiles)),
            *(a.taps, a.m, a.n, a.stride, a.dilation, a.phases[0].origin),
        )
        for a, patches, tiles in zip(plan.axes, plan.patch_counts, plan.tap_tiles, strict=True)
    ]
    counts = problem.in_channels, problem.out_channels, ceil_div(plan.pairs, plan.block_pairs)
    return by_value(
        layout,
        *(axes, geometry.x_channel_stride * size, geometry.y_channel_stride * size),
        *(*map(divisor, counts), plan.pairs, math.prod(plan.patch_counts), plan.share_patches),
    )
