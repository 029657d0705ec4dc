"""Plans for layers/direct_layer.cu: depthwise layers, and groups of few channels."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from cuconv._base.dtypes import DType, sum_dtype
from cuconv._base.integers import ceil_div, power_of_two, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._base.symbolic import gcd, larger, smaller
from cuconv._layers.geometry import Geometry, LayerAxis, pointwise_axis
from cuconv._planning.cost import Cost, slowdowns
from cuconv._primitives.gemm import SCHEDULERS, product_cycles
from cuconv._runtime.device import WARP, Limits

THREADS = 128
MAX_CHANNEL_PAIRS = 64  # A group with more pairs of input and output channels fills a GEMM's tile.
# But a tiny layer may be done before the host has queued a GEMM's second launch.
TINY_PRODUCTS, TINY_CHANNELS = 2**25, 32
MAX_PHASES = 16  # Each phase costs a launch.
CODE_BUDGET = 1600  # Multiply-adds in a patch, which must fit the instruction cache.
MAX_STEP = 4  # With a larger stride or dilation, neighbouring windows share too little.
_INDEX_LIMIT = 2**30


class Span(NamedTuple):
    """`Span` of the kernel: a thread's outputs along an axis, and the taps of a patch."""

    outputs: int
    stride: int
    taps: int
    dilation: int

    @property
    def window(self) -> int:
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1


class Access(NamedTuple):
    """`Access` of the kernel, without the boundary."""

    channels_inner: bool
    channels: int
    load_run: int
    lead: int
    store_run: int
    pitch: int


class Pass(NamedTuple):
    """One launch. Its geometry has one phase and at least three axes."""

    geometry: Geometry
    rows: Span
    cols: Span
    access: Access
    min_blocks: int
    copies_weights: bool  # So that their channels are innermost too.

    @property
    def tiles(self) -> tuple[int, ...]:
        *outer, rows, cols = (axis.outputs for axis in self.geometry.axes)
        return *outer, ceil_div(rows, self.rows.outputs), ceil_div(cols, self.cols.outputs)

    @property
    def patches(self) -> tuple[int, ...]:
        """Whole ones, along each axis."""
        *outer, rows, cols = (axis.taps for axis in self.geometry.axes)
        return *outer, rows // self.rows.taps, cols // self.cols.taps

    @property
    def rounds(self) -> int:
        """Rows of patches, over all input channels."""
        return self.geometry.problem.in_channels * math.prod(self.patches[:-1])

    @property
    def channel_tiles(self) -> int:
        problem = self.geometry.problem
        return problem.groups * problem.out_channels // self.access.channels

    @property
    def threads(self) -> int:
        return self.channel_tiles * math.prod(self.tiles)

    @property
    def sum(self) -> DType:
        return sum_dtype(self.geometry.problem.dtype)

    def cost(self, limits: Limits) -> Cost:
        geometry, rows, cols, access = self.geometry, self.rows, self.cols, self.access
        problem = geometry.problem
        patches = self.rounds * geometry.axes[-1].taps / cols.taps
        outputs = rows.outputs * cols.outputs * access.channels
        products = outputs * rows.taps * cols.taps
        run = 1 if access.channels_inner else access.load_run
        loads = patches * rows.window * ceil_div(access.lead % run + cols.window, run)
        taps = patches * rows.taps * cols.taps
        stores = outputs / (access.channels * access.store_run)
        converted = patches * rows.window * cols.window * access.channels + outputs
        around = 150 + 60 * patches * (patches > 1) + outputs + 3 * stores
        instructions = patches * products + 3 * (loads + taps) + around

        # The bytes between neighbouring threads decide how many lines a warp's access touches.
        x_step, y_step = (
            access.channels if access.channels_inner else cols.outputs * abs(step)
            for step in (geometry.axes[-1].x_stride * cols.stride, geometry.axes[-1].output_stride)
        )
        w_step = 0
        if access.channels_inner and not self.copies_weights:
            w_step = abs(geometry.weight_channel_strides[problem.out_channels > 1])
        x_lines, w_lines, y_lines = (
            min(max(step * dtype.itemsize / 4, 1), WARP)
            for step, dtype in (
                (x_step, problem.x_dtype),
                (w_step, problem.weight_dtype),
                (y_step, problem.dtype),
            )
        )
        blocks = ceil_div(self.threads, THREADS * limits.sm_count)
        waves, warps = ceil_div(blocks, self.min_blocks), blocks * THREADS // WARP
        turns = warps / SCHEDULERS
        issuing = {
            "direct multiplying": turns * patches * products * product_cycles(self.sum, limits),
            "direct long code": turns * patches * products * (products / CODE_BUDGET) ** 2,
            "direct loading": turns * (loads + taps) * (1 if access.pitch or run > 1 else 1.6),
            "direct converting": turns * converted * (problem.x_dtype != self.sum),
            "direct around": turns * around,
        }
        fetched = patches * rows.window * cols.window * access.channels * problem.x_dtype.itemsize
        return Cost(
            bounds=(
                issuing,
                {"direct lines": warps * (loads * x_lines + taps * w_lines)},
                {"direct cache": warps * (8 * fetched + 128 * stores * y_lines)},
                {"memory": problem.traffic * self.share * slowdowns(limits)[1]},
            ),
            serial={"direct instruction latency": waves * instructions},
        )

    @property
    def share(self) -> float:
        """The fraction of the layer's outputs that this launch makes."""
        return math.prod(axis.outputs / axis.m for axis in self.geometry.axes)


@dataclass(frozen=True)
class DirectPlan:
    """Plans are equal if their threads have the same `shape`, as `_thread_shapes` gives it."""

    geometry: Geometry = field(compare=False)
    shape: tuple[int, int, int, bool]

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        return tuple(plan_pass(phase, *self.shape) for phase in _phases(self.geometry))

    def moved(self, geometry: Geometry, limits: Limits) -> "DirectPlan | None":
        """The same plan for a layer of other lengths, if it can run that."""
        plan = DirectPlan(geometry, self.shape)
        suits = _counts_in_32_bits(geometry) and self.shape in _thread_shapes(geometry)
        return plan if suits and plan.fits() else None

    def fits(self) -> bool:
        return all(each.threads < _INDEX_LIMIT for each in self.passes)

    def __str__(self) -> str:
        first, phases = self.passes[0], len(self.passes)
        return (
            f"direct, {first.rows.outputs}x{first.cols.outputs} positions by "
            f"{first.access.channels} channels a thread"
            + ", copied weights" * self.copies_weights
            + f", {phases} phases" * (phases > 1)
        )

    @property
    def copies_weights(self) -> bool:
        return self.shape[3]

    @property
    def launches(self) -> int:
        return len(self.passes) + self.copies_weights

    def cost(self, limits: Limits) -> Cost:
        total = Cost.total(each.cost(limits) for each in self.passes)
        return total._replace(serial={**total.serial, "launch": self.launches})


def direct_plans(geometry: Geometry) -> Iterator[DirectPlan]:
    problem = geometry.problem
    products = math.prod(problem.shape) * problem.in_channels * math.prod(problem.weight_shape[2:])
    is_tiny = products <= TINY_PRODUCTS and problem.in_channels <= TINY_CHANNELS
    if problem.in_channels * problem.out_channels > MAX_CHANNEL_PAIRS and not is_tiny:
        return
    if geometry.phase_count > MAX_PHASES or not _counts_in_32_bits(geometry):
        return
    plans = (DirectPlan(geometry, shape) for shape in _thread_shapes(geometry))
    distinct: dict[Any, DirectPlan] = {}
    for plan in filter(DirectPlan.fits, plans):
        if distinct.setdefault(tuple(each[1:] for each in plan.passes), plan) is plan:
            yield plan


def _counts_in_32_bits(geometry: Geometry) -> bool:
    itemsize = sum_dtype(geometry.problem.dtype).itemsize
    weights = math.prod(geometry.problem.weight_shape)  # Which bounds the strides of a copy.
    for axis in geometry.axes:
        reach = (axis.outputs + 8) * axis.stride + axis.taps * axis.dilation
        reach += max(abs(phase.origin) for phase in axis.phases)
        tap_stride = geometry.weight_strides[axis.weight_axis] * axis.phases[0].taps.step
        stride = larger(*map(abs, (axis.x_stride, axis.output_stride, tap_stride, weights)))
        if larger(axis.n, reach, stride * itemsize // 2) >= _INDEX_LIMIT:
            return False
    return True


def _phases(geometry: Geometry) -> list[Geometry]:
    """Each phase with a depth, rows and columns. Only an axis with taps gains as the depth."""
    axes = list(geometry.axes)
    if len(axes) >= 3 and axes[-3].taps == 1:
        axes.insert(-2, pointwise_axis(1))
    axes = [pointwise_axis(1)] * (3 - len(axes)) + axes
    alone = ([axis._replace(phases=(phase,)) for phase in axis.phases] for axis in axes)
    return [replace(geometry, axes=each) for each in itertools.product(*alone)]


def _thread_shapes(geometry: Geometry) -> Iterator[tuple[int, int, int, bool]]:
    """Rows, columns, channels, and whether to copy the weights. Sums take at most 64 registers."""
    problem = geometry.problem
    most = 256 // sum_dtype(problem.dtype).itemsize
    widest = 1
    if problem.in_channels == problem.out_channels == 1:
        widest = math.gcd(VECTOR_BYTES // sum_dtype(problem.dtype).itemsize, problem.groups)
        widest = geometry.y_channel_run(geometry.x_channel_run(widest))
    for channels, rows, cols in itertools.product((1, 2, 4), (1, 2, 4, 7, 8), (1, 4, 8)):
        size = rows * cols * channels
        if channels <= widest and (size == 1 or most // 8 <= size <= most):
            if channels == 1:
                yield rows, cols, channels, False
            if channels > 1 or geometry.channels_inner:
                yield rows, cols, channels, True


def plan_pass(geometry: Geometry, rows: int, cols: int, channels: int, copies: bool) -> Pass:
    """The launch of one phase, with up to this many outputs a thread."""
    *_, row_axis, col_axis = geometry.axes
    rows, cols = (
        int(smaller(count, power_of_two(axis.outputs))) if axis.stride <= MAX_STEP else 1
        for count, axis in ((rows, row_axis), (cols, col_axis))
    )
    total = sum_dtype(geometry.problem.dtype)
    in_code = CODE_BUDGET // (rows * cols * channels * (4 if total.kind == "c" else 1))
    widest = 64 // (channels * total.itemsize)
    col_taps = col_axis.taps if col_axis.taps <= widest else max(widest // 2, 1)
    if col_axis.dilation > MAX_STEP:
        col_taps = 1
    whole = row_axis.taps * (col_taps + col_axis.taps % col_taps) <= in_code
    whole &= row_axis.dilation == 1 and row_axis.taps <= 16
    row_span = _span(row_axis, rows, row_axis.taps if whole else 1)
    col_span = _span(col_axis, cols, col_taps)
    access = _access(geometry, col_span, channels, copies)
    min_blocks = _min_blocks(row_span, col_span, access, total)
    return Pass(geometry, row_span, col_span, access, min_blocks, copies)


def _min_blocks(rows: Span, cols: Span, access: Access, total: DType) -> int:
    """The blocks that share an SM, with registers for sums, taps and windows."""
    taps = min(rows.taps, rows.outputs * rows.stride) * cols.taps
    values = rows.outputs * cols.outputs + taps + cols.window * (2 if access.channels == 1 else 1)
    registers = values * access.channels * total.itemsize // 4 + 20
    return max(min(512 // round_up(registers, 8), 5 if values > 32 else 8), 2)


def _span(axis: LayerAxis, outputs: int, taps: int) -> Span:
    return Span(outputs, axis.stride if outputs > 1 else 1, taps, axis.dilation if taps > 1 else 1)


def _access(geometry: Geometry, cols: Span, channels: int, copies: bool) -> Access:
    problem, axis = geometry.problem, geometry.axes[-1]
    (phase,) = axis.phases
    patch_step = cols.taps * axis.dilation if axis.taps > cols.taps else 0
    window_step = math.gcd(cols.outputs * axis.stride, patch_step)
    if channels > 1 or geometry.channels_inner:
        run = 1 if problem.boundary else gcd(8, window_step, axis.n)
        # The copy of the weights has its last axis's taps that far apart too.
        dense = axis.x_stride == axis.output_stride == problem.weight_shape[0]
        dense &= not problem.transposed and axis.weight_axis == len(problem.weight_shape) - 1
        pitch = problem.weight_shape[0] if dense and copies else 0
        return Access(True, channels, run, phase.origin % run, 1, pitch)
    run = geometry.x_column_run(math.gcd(VECTOR_BYTES // problem.x_dtype.itemsize, window_step))
    longest = math.gcd(VECTOR_BYTES // problem.dtype.itemsize, cols.outputs)
    store_run = geometry.y_column_run(longest) if axis.outputs == axis.m else 1
    return Access(False, 1, run, phase.origin % run, store_run, 0)
