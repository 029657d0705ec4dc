"""Launchers of the kernels that evaluate a series from its packed coefficients."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from cuconv._base.integers import contiguous_strides
from cuconv._planning.operands import Shape
from cuconv._primitives.gemm import resident_blocks
from cuconv._primitives.shares import Axis, prepare_adding
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch, capped
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct
from cuconv._volterra.planner import STAGES, THREADS, NestPlan, Plan, TermPlan
from cuconv._volterra.problem import in_elements, pack_signals
from cuconv._volterra.series import Codes, kind_of, lag_of

# Is called with x, the packed coefficients and y.
Evaluate: TypeAlias = Callable[[Array, Array, Array], None]

_NEST_LAYOUT = struct(
    origins=(np.int32, (4,)),
    stages=np.int32,
    stage_size=np.int32,
    shares=DIVISOR,
    share_stride=np.int64,
)
_LEAST_BLOCKS = 3  # With fewer, tensor cores idle while warps fold their sums (row V02, H200).
_STEP_OVERHEAD = 1.5  # In slices: folding a step's sums takes about as long.


def prepare(device: Device, plan: Plan, x_strides: Shape, y_strides: Shape) -> Evaluate:
    """For arrays with these strides, in bytes."""
    problem = plan.problem
    strides = in_elements(x_strides, problem.x_dtype), in_elements(y_strides, problem.dtype)
    if isinstance(plan, TermPlan):
        return _prepare_terms(device, plan, *strides)
    return _prepare_nest(device, plan, *strides)


def _prepare_terms(device: Device, plan: TermPlan, x_strides: Shape, y_strides: Shape) -> Evaluate:
    problem, program = plan.problem, plan.arrangement
    rank, signals = pack_signals(problem, program.series.span, x_strides, y_strides)
    types = problem.x_dtype, problem.dtype, problem.sample_dtype, problem.sum_dtype

    def instance(min_blocks: int) -> Kernel:
        shape = rank, THREADS, plan.each, plan.staged, plan.staged_coefficients, min_blocks
        kernel = Kernel.instance("volterra/term_sum.cu", *types, "cuconv::Terms", *shape)
        return kernel._replace(generated=program.source)

    grid = Grid(plan.blocks, THREADS, plan.shared_bytes)
    scratch = program.size * problem.sum_dtype.itemsize
    kernel = capped(device, instance, tight=4, roomy=2)
    return Launch(device, kernel, grid, (signals,), str(plan), scratch)


def _prepare_nest(device: Device, plan: NestPlan, x_strides: Shape, y_strides: Shape) -> Evaluate:
    problem, nest, total = plan.problem, plan.arrangement, plan.problem.sum_dtype
    shared = plan.shares > 1
    outputs = problem.members * len(problem.outputs)
    # Each share's results are contiguous, with time last.
    *batch_strides, _ = contiguous_strides(
        [n for axis, n in enumerate(problem.shape) if axis != problem.axis] + [len(problem.outputs)]
    )
    share_strides = (*batch_strides[: problem.axis], 1, *batch_strides[problem.axis :])
    label = str(plan), (nest.size + plan.shares * outputs * shared) * total.itemsize

    span = nest.series.span
    rank, signals = pack_signals(problem, span, x_strides, share_strides if shared else y_strides)
    layout = by_value(_NEST_LAYOUT, *plan.origins, plan.stage_size, divisor(plan.shares), outputs)
    instance = partial(
        Kernel.instance,
        "volterra/nested_gemm.cu",
        problem.x_dtype,
        total if shared else problem.dtype,
        plan.multiply.spelling(plan.tile, 2),
        rank,
        nest.depth,
        plan.step_slices,
        STAGES,
        plan.staged,
    )
    blocks = resident_blocks(plan.multiply, plan.tile, plan.shared_bytes, device.limits)
    kernel = capped(device, instance, max(blocks, _LEAST_BLOCKS), min(blocks, _LEAST_BLOCKS - 1))
    grid = Grid(plan.blocks, plan.tile.threads, plan.shared_bytes)
    multiply = Launch(device, kernel, grid, (signals, layout), *label)
    factors = [
        _addresses(plan, codes) if plan.staged else codes for codes in (nest.sheets, nest.lasts)
    ]
    steps = nest.steps(plan.step_slices)
    host_tables = *factors, steps, _share_starts(steps, plan.shares)
    tables = [device.upload(table, wait=True) for table in host_tables]
    if not shared:
        return lambda x, packed, y: multiply(x, packed, y, *tables)

    axes = map(Axis, problem.shape, share_strides, y_strides)
    add = prepare_adding(device, (total, problem.dtype), axes, plan.shares, outputs, label)

    def run(x: Array, packed: Array, y: Array) -> None:
        results = device.empty((plan.shares * outputs,), total)
        multiply(x, packed, results, *tables)
        add(results, y)

    return run


def _addresses(plan: NestPlan, codes: Codes) -> Codes:
    elements = np.array(plan.origins[0])[kind_of(codes)] - lag_of(codes)
    return np.array(elements * plan.multiply.sum.itemsize, np.int32)


def _share_starts(steps: Codes, shares: int) -> Codes:
    """Cut the steps into runs of about equal work, none of them empty."""
    work = steps[:, 1] + _STEP_OVERHEAD
    middles = np.cumsum(work) - work / 2
    index = np.arange(shares + 1)
    starts = np.searchsorted(middles, index * work.sum() / shares)
    spare = np.maximum.accumulate(np.minimum(starts - index, len(work) - shares))
    return np.array(index + spare, np.int32)
