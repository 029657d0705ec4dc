"""Plans and launches layers/gradient/direct_gradient.cu."""

import math
from typing import NamedTuple

from cuconv._base.dtypes import DType, sum_dtype
from cuconv._base.integers import ceil_div, contiguous_strides, even_part, power_of_two, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._base.symbolic import larger, smaller
from cuconv._layers.geometry import Geometry, LayerAxis, pointwise_axis
from cuconv._planning.buckets import bucket
from cuconv._primitives.split_k import ResultAxis, partials_for, reduce_partials
from cuconv._primitives.wgrad_gemm import SCRATCH_BYTES
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP, Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import Struct, divisor, divisors, ints, uints

_THREADS = 256
_MOST_GROUP_PAIRS = 16  # At 64 the GEMM is faster (3x3 taps, H200).
_SUM_BYTES = 224  # A thread's accumulators take at most this much.
_LONGEST_WALK = 128  # A thread adds at most this many patches, since longer chains lose accuracy.
_SHORTEST_WALK = 4


class Patch(NamedTuple):
    """The kernel's type of that name."""

    rows: int
    columns: int
    run: int
    step: int
    is_dense: bool
    width: int
    lead: int


class DirectPlan(NamedTuple):
    geometry: Geometry
    axes: tuple[LayerAxis, ...]
    patch: Patch
    block_pairs: int
    split_patches: int = 1

    def __str__(self) -> str:
        rows, columns, run = self.patch[:3]
        return f"direct sum, {rows}x{columns} taps by {run}x{self.patch.width} positions"

    @property
    def total(self) -> DType:
        return sum_dtype(self.geometry.problem.dtype)

    @property
    def pairs(self) -> int:
        return math.prod(self.geometry.problem.weight_shape[:2])

    @property
    def patch_counts(self) -> list[int]:
        return self._counts([axis.m for axis in self.axes], self.patch.run, self.patch.width)

    @property
    def tap_tiles(self) -> list[int]:
        return self._counts([axis.taps for axis in self.axes], *self.patch[:2])

    @staticmethod
    def _counts(sizes: list[int], down: int, across: int) -> list[int]:
        return [*sizes[:-2], ceil_div(sizes[-2], down), ceil_div(sizes[-1], across)]

    @property
    def splits(self) -> int:
        return ceil_div(math.prod(self.patch_counts), self.split_patches)

    @property
    def split_stride(self) -> int:
        return math.prod(self.geometry.problem.weight_shape)

    @property
    def tiles(self) -> int:
        return math.prod(self.tap_tiles) * ceil_div(self.pairs, self.block_pairs)

    @property
    def blocks(self) -> int:
        return self.splits * self.tiles

    @property
    def sum_bytes(self) -> int:
        return self.patch.rows * self.patch.columns * self.total.itemsize

    @property
    def shared_bytes(self) -> int:
        return _THREADS // WARP * self.block_pairs * self.sum_bytes

    @property
    def resident_blocks(self) -> int:
        return 4 if self.sum_bytes <= 40 else 2

    def bind(self, build: Builder, x: Buffer, g: Buffer, dw: Buffer, db: None) -> None:
        shape = (
            len(self.axes),
            template("Patch", *self.patch),
            self.block_pairs,
            self.resident_blocks,
        )
        kernel = Kernel.instance(
            "layers/gradient/direct_gradient.cu", x.spec.dtype, self.total, *shape
        )
        partials = partials_for(build, self.splits, self.split_stride, self.total)
        grid = Grid(self.blocks, _THREADS, self.shared_bytes)
        build.launch(kernel, grid, x, g, partials, _patch_sum(self))

        (outs, ins, *_), strides = self.geometry.problem.weight_shape, self.geometry.weight_strides
        taps, targets = [a.taps for a in self.axes], [strides[a.weight_axis] for a in self.axes]
        channels = ResultAxis(outs, ins, strides[0]), ResultAxis(ins, 1, strides[1])
        spatial = map(ResultAxis, taps, contiguous_strides(taps, self.pairs), targets)
        reduce_partials(build, partials, dw, [*channels, *spatial])


def _patch_sum(plan: DirectPlan) -> Struct:
    geometry, problem = plan.geometry, plan.geometry.problem
    size = problem.dtype.itemsize
    axes = [
        Struct(
            x_stride=a.x_stride * size,
            g_stride=a.y_stride * size,
            **divisors(patches=patches, tap_tiles=tiles),
            **uints(taps=a.taps, positions=a.m, samples=a.n),
            **ints(step=a.stride, dilation=a.dilation, origin=a.phases[0].origin),
        )
        for a, patches, tiles in zip(plan.axes, plan.patch_counts, plan.tap_tiles, strict=True)
    ]
    return Struct(
        axes=axes,
        x_channel_stride=geometry.x_channel_stride * size,
        g_channel_stride=geometry.y_channel_stride * size,
        **divisors(ins=problem.in_channels, outs=problem.out_channels),
        pair_tiles=divisor(ceil_div(plan.pairs, plan.block_pairs)),
        **uints(
            pairs=plan.pairs, patches=math.prod(plan.patch_counts), split_patches=plan.split_patches
        ),
    )


def suits(geometry: Geometry) -> bool:
    problem = geometry.problem
    is_narrow = problem.in_channels * problem.out_channels <= _MOST_GROUP_PAIRS
    return is_narrow and problem.dtype.kind != "c"


def _width(geometry: Geometry, across: LayerAxis) -> int:
    """The positions in the longest vector that can be read anywhere in x and in g."""
    if geometry.channels_inner or across.stride != 1 or across.dilation != 1:
        return 1
    return geometry.y_column_run(
        geometry.x_column_run(VECTOR_BYTES // geometry.problem.dtype.itemsize)
    )


def choose(geometry: Geometry, limits: Limits) -> DirectPlan:
    *outer, down, across = [pointwise_axis(1)] * (2 - len(geometry.axes)) + [*geometry.axes]
    if geometry.channels_inner and down.taps == 1:
        down, across = across, down
    if down.taps == 1:  # Then any dilation will do, and this one makes a run possible.
        down = down._replace(dilation=down.stride)

    most = _SUM_BYTES // sum_dtype(geometry.problem.dtype).itemsize
    width = _width(geometry, across)
    columns = even_part(across.taps, 16 if down.taps == 1 else 8)
    if columns < across.taps:  # Each tile's window then begins at the same place in a vector.
        columns = round_up(columns, width)
    step, rest = divmod(down.stride, down.dilation)
    longest = most // (7 if down.taps == 1 else 4)  # A run's factors take registers too.
    longest = min(longest, ceil_div(longest * (1 + (down.taps == 1)), width))
    run = 1 if rest or step > 2 else int(even_part(bucket(down.m), longest))
    is_dense = across.x_stride * across.dilation == 1
    rows, lead = even_part(down.taps, most // columns), across.phases[0].origin % width
    patch = Patch(rows, columns, run, step * (run > 1), is_dense, width, lead)
    plan = DirectPlan(geometry, (*outer, down, across), patch, 1)
    if geometry.channels_inner:
        plan = plan._replace(block_pairs=min(WARP, power_of_two(plan.pairs)))

    patches, walkers = math.prod(plan.patch_counts), _THREADS // plan.block_pairs
    waves = 2 if geometry.channels_inner else 4  # A block of many pairs ends slowly.
    wanted = max(waves * plan.resident_blocks * limits.sm_count // plan.tiles, 1)
    walk = smaller(larger(ceil_div(patches, wanted * walkers), _SHORTEST_WALK), _LONGEST_WALK)
    affordable = max(SCRATCH_BYTES // (plan.split_stride * plan.total.itemsize), 1)
    split_patches = larger(walk * walkers, round_up(ceil_div(patches, affordable), walkers))
    return plan._replace(split_patches=split_patches)
