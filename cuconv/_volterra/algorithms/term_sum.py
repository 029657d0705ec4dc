"""Plans for volterra/term_sum.cu, which runs generated code."""

from dataclasses import dataclass, field, replace

from cuconv._base.integers import ceil_div
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._volterra.codegen import GeneratedCode
from cuconv._volterra.problem import Problem, pack_signals
from cuconv._volterra.series import Kind

THREADS = 128
_COEFFICIENT_BYTES = 20 * 1024
_STAGED_BYTES = 56 * 1024  # With more shared memory than this, too few blocks fit an SM.
_CODE_BUDGET = 3072  # Multiply-adds. On an H200, row V03 waits for instructions beyond it.


@dataclass(frozen=True)
class TermPlan:
    problem: Problem = field(compare=False)
    arrangement: GeneratedCode
    each: int  # Outputs of a thread.
    staged: bool

    def __str__(self) -> str:
        return (
            f"generated code, {self.arrangement.series.size:,} terms, {self.each} outputs a thread"
        )

    @property
    def blocks(self) -> int:
        return self.problem.members * ceil_div(self.problem.outputs, THREADS * self.each)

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

    def bind(self, build: Builder, x: Buffer, coefficients: Source, y: Buffer) -> None:
        problem, code = self.problem, self.arrangement
        rank, signals = pack_signals(problem, code.series.span, x.spec.steps, y.spec.steps)
        types = problem.x_dtype, problem.dtype, problem.sample_dtype, problem.sum_dtype

        def instance(min_blocks: int) -> Kernel:
            shape = rank, THREADS, self.each, self.staged, self.staged_coefficients, min_blocks
            kernel = Kernel.instance("volterra/term_sum.cu", *types, "cuconv::Terms", *shape)
            return kernel._replace(generated=code.source)

        grid = Grid(self.blocks, THREADS, self.shared_bytes)
        build.launch(Kernel.capped(instance, tight=4, roomy=2), grid, x, coefficients, y, signals)


def term_plan(problem: Problem, generated: GeneratedCode, limits: Limits) -> TermPlan:
    """The plan with the most outputs a thread that leave the code in cache and the GPU full."""
    code = generated.statements * (3 if problem.dtype.kind == "c" else 1)
    most = 3 if problem.sum_dtype.itemsize == 16 else 7
    counts = [each for each in (7, 5, 4, 3) if each <= most and each * code <= _CODE_BUDGET]
    for each in *counts, 2, 1:
        plan = TermPlan(problem, generated, each, staged=True)
        if plan.blocks >= 4 * limits.sm_count and THREADS * each < 2 * problem.outputs:
            break
    # Far-flung lags would stage samples that no term reads.
    dense = sum(generated.series.span) <= max(generated.series.size, THREADS) * 8
    return replace(plan, staged=dense and plan.shared_bytes <= _STAGED_BYTES)
