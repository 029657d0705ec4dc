"""Chooses how a GPU evaluates a series. Pure: the same problem and limits give the same plan."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from cuconv._base.integers import ceil_div, round_up
from cuconv._planning.cost import Cost
from cuconv._primitives import gemm
from cuconv._primitives.gemm import SLICE_WORDS, Multiply, Tile
from cuconv._runtime.device import Limits
from cuconv._volterra.codegen import Program, program_of
from cuconv._volterra.nest import SHEET_COLUMNS, Nest, nest_of
from cuconv._volterra.problem import Problem
from cuconv._volterra.series import Kind, Series

THREADS = 128
STAGES = 2
_COEFFICIENT_BYTES = 20 * 1024
_STAGED_BYTES = 56 * 1024  # With more, too few blocks share a multiprocessor.
_CODE_BUDGET = 3072  # Multiply-adds. On an H200, row V03 waits for instructions beyond it.
_STAGE_BYTES = 32 * 1024
_MAX_SHARES = 64


@dataclass(frozen=True)
class TermPlan:
    """For volterra/term_sum.cu."""

    problem: Problem
    arrangement: Program
    each: int  # Outputs of a thread.
    staged: bool

    def __str__(self) -> str:
        return (
            f"generated code, {self.arrangement.series.size:,} terms, {self.each} outputs a thread"
        )

    @property
    def blocks(self) -> int:
        return self.problem.members * ceil_div(len(self.problem.outputs), THREADS * self.each)

    @property
    def staged_coefficients(self) -> int:
        few = self.arrangement.size * self.problem.sum_dtype.itemsize <= _COEFFICIENT_BYTES
        return self.arrangement.size if self.staged and few else 0

    @property
    def shared_bytes(self) -> int:
        series, sample = self.arrangement.series, self.problem.sample_dtype
        tile = THREADS * self.each
        size = sample.itemsize
        if Kind.MAGNITUDE in series.kinds:
            size += size // 2 if sample.kind == "c" else size
        staged = (tile + sum(series.span)) * size * self.staged
        itemsize = self.problem.sum_dtype.itemsize
        return self.staged_coefficients * itemsize + max(staged, tile * itemsize)


@dataclass(frozen=True)
class NestPlan:
    """For volterra/nested_gemm.cu. Sizes and offsets count elements."""

    problem: Problem
    arrangement: Nest
    multiply: Multiply
    tile: Tile
    step_slices: int
    shares: int
    staged: bool

    def __str__(self) -> str:
        terms = f"nested GEMM, {self.arrangement.series.size:,} terms"
        shares = f" in {self.shares} shares" * (self.shares > 1)
        return f"{terms}{shares}, {self.multiply}, tiles of {self.tile.rows} outputs"

    @property
    def blocks(self) -> int:
        tiles = ceil_div(len(self.problem.outputs), self.tile.rows)
        return self.problem.members * tiles * self.shares

    @property
    def step_count(self) -> int:
        return int(-(-self.arrangement.slices // self.step_slices).sum())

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
        nest, words = self.arrangement, self.step_slices * SLICE_WORDS
        codes: int = nest.inner[0].size + nest.outer[0].size + words
        return codes * nest.lasts.itemsize // self.multiply.sum.itemsize + words * SHEET_COLUMNS

    @property
    def shared_bytes(self) -> int:
        return (self.origins[1] + STAGES * self.stage_size) * self.multiply.sum.itemsize

    def seconds(self, limits: Limits) -> float:
        nest, tile, itemsize = self.arrangement, self.tile, self.multiply.sum.itemsize
        steps, slices = (ceil_div(n, self.shares) for n in (self.step_count, len(nest.lasts)))
        coefficient_bytes = slices * SLICE_WORDS * SHEET_COLUMNS * itemsize
        work = gemm.Work(
            blocks=self.blocks,
            shared_bytes=self.shared_bytes,
            steps=steps,
            slices=slices,
            left_loads=4,
            left_conflicts=1,
            instructions=300 + steps * (150 + tile.down * (50 + 8 * nest.depth)),
            cache_bytes=coefficient_bytes,
            requests=coefficient_bytes / 128,
            memory_bytes=0,
            waits=2,
        )
        bounds, serial = gemm.cost(self.multiply, tile, work, limits)
        return Cost(bounds, {**serial, "launch": self.shares > 1}).seconds()


Plan: TypeAlias = TermPlan | NestPlan


def choose(problem: Problem, series: Series, limits: Limits) -> Plan:
    """Code where there is little enough of it, and otherwise the GEMM."""
    if program := program_of(series):
        return term_plan(problem, program, limits)
    return min(nest_plans(problem, series, limits), key=lambda plan: plan.seconds(limits))


def term_plan(problem: Problem, program: Program, limits: Limits) -> TermPlan:
    """As many outputs a thread as leave the code in its cache and the card full."""
    code = program.statements * (3 if problem.dtype.kind == "c" else 1)
    most = 3 if problem.sum_dtype.itemsize == 16 else 7
    counts = [each for each in (7, 5, 4, 3) if each <= most and each * code <= _CODE_BUDGET]
    for each in *counts, 2, 1:
        plan = TermPlan(problem, program, each, staged=True)
        if plan.blocks >= 4 * limits.multiprocessors and THREADS * each < 2 * len(problem.outputs):
            break
    # Far-flung lags would stage samples that no term reads.
    dense = sum(program.series.span) <= max(program.series.size, THREADS) * 8
    return replace(plan, staged=dense and plan.shared_bytes <= _STAGED_BYTES)


def nest_plans(problem: Problem, series: Series, limits: Limits) -> Iterator[NestPlan]:
    nest, total = nest_of(series), problem.sum_dtype
    multiply = gemm.choose_multiply(total, total, total, False, limits)
    slice_bytes = SHEET_COLUMNS * SLICE_WORDS * total.itemsize
    slices = min(min(_STAGE_BYTES, limits.shared_bytes // 4) // slice_bytes, int(nest.slices.max()))
    for tile in gemm.tall_tiles(multiply, SHEET_COLUMNS):
        plan = NestPlan(problem, nest, multiply, tile, round_up(slices, 2), 1, True)
        plan = replace(plan, staged=plan.shared_bytes <= limits.shared_bytes)
        # More shares than fill the card a few times over gain nothing, so scratch stays small.
        most = min(16 * limits.multiprocessors // plan.blocks, plan.step_count, _MAX_SHARES)
        yield from (replace(plan, shares=shares) for shares in range(1, max(most, 1) + 1))
