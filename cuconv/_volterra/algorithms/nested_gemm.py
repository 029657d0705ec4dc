"""Plans for volterra/nested_gemm.cu."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from cuconv._base.integers import ceil_div, round_up
from cuconv._base.spec import ArraySpec
from cuconv._planning.cost import Cost
from cuconv._primitives import gemm
from cuconv._primitives.gemm import MMA_STEP_WORDS, MmaPolicy, Tile
from cuconv._primitives.split_k import ResultAxis, partials_for, reduce_partials
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, ints
from cuconv._volterra.nest import SHEET_COLUMNS, Nest, nest_of
from cuconv._volterra.problem import Problem, pack_signals
from cuconv._volterra.series import Codes, Kind, Series, kind_of, lag_of

STAGES = 2
_STAGE_BYTES = 32 * 1024
_MAX_SPLITS = 64
_LEAST_BLOCKS = 3  # With fewer blocks on an SM, tensor cores idle during the epilogue (V02, H200).
_STEP_OVERHEAD = 1.5  # Folding a step's accumulators takes as long as this many k-steps.


@dataclass(frozen=True)
class NestPlan:
    """Sizes and offsets count elements."""

    problem: Problem = field(compare=False)
    arrangement: Nest
    policy: MmaPolicy
    tile: Tile
    step_depth: int
    splits: int
    staged: bool

    def __str__(self) -> str:
        terms = f"nested GEMM, {self.arrangement.series.size:,} terms"
        splits = f" in {self.splits} splits" * (self.splits > 1)
        return f"{terms}{splits}, {self.policy}, tiles of {self.tile.rows} outputs"

    @property
    def blocks(self) -> int:
        tiles = ceil_div(self.problem.outputs, self.tile.rows)
        return self.problem.members * tiles * self.splits

    @property
    def step_count(self) -> int:
        return int(-(-self.arrangement.mma_steps // self.step_depth).sum())

    @property
    def origins(self) -> tuple[list[int], int]:
        """Where each kind of factor has its value for the first output, and where they all end."""
        series, rows = self.arrangement.series, self.tile.rows
        origins, end = [1], rows + 1  # The ones, with one before them for the filler's lag.
        for kind in list(Kind)[1:]:
            origins.append(end + series.span[0] if kind in series.kinds else -1)
            end += (rows + sum(series.span)) * (kind in series.kinds)
        return origins, round_up(end, 4) * self.staged

    @property
    def stage_size(self) -> int:
        nest, words = self.arrangement, self.step_depth * MMA_STEP_WORDS
        codes: int = nest.inner[0].size + nest.outer[0].size + words
        return codes * nest.lasts.itemsize // self.policy.sum.itemsize + words * SHEET_COLUMNS

    @property
    def shared_bytes(self) -> int:
        return (self.origins[1] + STAGES * self.stage_size) * self.policy.sum.itemsize

    def seconds(self, limits: Limits) -> float:
        nest, tile, itemsize = self.arrangement, self.tile, self.policy.sum.itemsize
        steps, mma_steps = (ceil_div(n, self.splits) for n in (self.step_count, len(nest.lasts)))
        coefficient_bytes = mma_steps * MMA_STEP_WORDS * SHEET_COLUMNS * itemsize
        work = gemm.Work(
            blocks=self.blocks,
            shared_bytes=self.shared_bytes,
            steps=steps,
            mma_steps=mma_steps,
            left_loads=4,
            left_conflicts=1,
            instructions=300 + steps * (150 + tile.down * (50 + 8 * nest.depth)),
            cache_bytes=coefficient_bytes,
            requests=coefficient_bytes / 128,
            memory_bytes=0,
            waits=2,
        )
        bounds, serial = gemm.cost(self.policy, tile, work, limits)
        return Cost(bounds, {**serial, "launch": self.splits > 1}).seconds()

    def bind(self, build: Builder, x: Buffer, coefficients: Source, y: Buffer) -> None:
        problem, nest, target, strides = self.problem, self.arrangement, y, y.spec.steps
        outputs, axes = y.spec.size, range(len(problem.shape))
        if self.splits > 1:  # Each split's results are contiguous, with time last.
            target = partials_for(build, self.splits, outputs, problem.sum_dtype)
            time_last = sorted(axes, key=lambda axis: axis == problem.axis)
            strides = ArraySpec.dense(problem.shape, problem.sum_dtype, time_last).steps
        rank, signals = pack_signals(problem, nest.series.span, x.spec.steps, strides)
        origins, stages = self.origins
        layout = Struct(
            **ints(origins=origins, stages=stages, stage_size=self.stage_size),
            splits=divisor(self.splits),
            split_stride=outputs,
        )
        types = problem.x_dtype, target.spec.dtype, self.policy.spelling(self.tile, 2)
        shape = rank, nest.depth, self.step_depth, STAGES, self.staged
        instance = partial(Kernel.instance, "volterra/nested_gemm.cu", *types, *shape)
        blocks = gemm.resident_blocks(self.policy, self.tile, self.shared_bytes, build.limits)
        kernel = Kernel.capped(instance, max(blocks, _LEAST_BLOCKS), min(blocks, _LEAST_BLOCKS - 1))
        factors = [_addresses(self, c) if self.staged else c for c in (nest.sheets, nest.lasts)]
        steps = nest.steps(self.step_depth)
        tables = map(Table.of, (*factors, steps, _split_starts(steps, self.splits)))
        grid = Grid(self.blocks, self.tile.threads, self.shared_bytes)
        build.launch(kernel, grid, x, coefficients, target, *tables, signals, layout)
        if self.splits > 1:
            reduce_partials(build, target, y, map(ResultAxis, problem.shape, strides, y.spec.steps))


def nest_plans(problem: Problem, series: Series, limits: Limits) -> Iterator[NestPlan]:
    nest, total = nest_of(series), problem.sum_dtype
    policy = gemm.choose_policy(total, total, total, False, limits)
    mma_step_bytes = SHEET_COLUMNS * MMA_STEP_WORDS * total.itemsize
    mma_steps = min(
        min(_STAGE_BYTES, limits.shared_bytes // 4) // mma_step_bytes, int(nest.mma_steps.max())
    )
    for tile in gemm.tall_tiles(policy, SHEET_COLUMNS):
        plan = NestPlan(problem, nest, policy, tile, round_up(mma_steps, 2), 1, True)
        plan = replace(plan, staged=plan.shared_bytes <= limits.shared_bytes)
        # More splits than fill the GPU a few times over gain nothing, so scratch stays small.
        most = min(16 * limits.sm_count // plan.blocks, plan.step_count, _MAX_SPLITS)
        yield from (replace(plan, splits=splits) for splits in range(1, max(most, 1) + 1))


def _addresses(plan: NestPlan, codes: Codes) -> Codes:
    elements = np.array(plan.origins[0])[kind_of(codes)] - lag_of(codes)
    return np.array(elements * plan.policy.sum.itemsize, np.int32)


def _split_starts(steps: Codes, splits: int) -> Codes:
    """Cut the steps into runs of about equal work, none of them empty."""
    work = steps[:, 1] + _STEP_OVERHEAD
    middles = np.cumsum(work) - work / 2
    index = np.arange(splits + 1)
    starts = np.searchsorted(middles, index * work.sum() / splits)
    spare = np.maximum.accumulate(np.minimum(starts - index, len(work) - splits))
    return np.array(index + spare, np.int32)
