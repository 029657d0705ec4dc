"""The pipelined plans that a search tries."""

import itertools
import math
from collections.abc import Iterator, Sequence

from cuconv._base.integers import ceil_div
from cuconv._base.spec import Shape
from cuconv._layers.algorithms import sources
from cuconv._layers.algorithms.pipeline import (
    GROUP_ROWS,
    MAX_COLUMNS,
    Consumers,
    PipelinePlan,
    can_gather,
    suits,
)
from cuconv._layers.algorithms.tiling import COLUMN_COUNTS, Sketch, Tiling, has_pairs, sketches
from cuconv._layers.geometry import Geometry
from cuconv._planning.buckets import LARGEST_EXACT
from cuconv._planning.cost import fitted_rates
from cuconv._planning.descent import Descent
from cuconv._runtime.device import Limits

_HOPELESS_EFFORT = 1.7
_TILINGS_TRIED = 3
_FEW_COLUMN_COUNTS = 64, 128, 256
_BRIEF_SECONDS = 1.5e-5  # The host takes about as long for a call, which hides a wasteful tile.


class _Space:
    """Tilings are ranked as if for so many `sms`. With one, their waves count for nothing."""

    def __init__(self, geometry: Geometry, limits: Limits, sms: int) -> None:
        self.sms = sms
        self.column_counts: Sequence[int] = COLUMN_COUNTS
        self.geometry, self.limits, problem = geometry, limits, geometry.problem
        self.x, self.axes = sources.sample_source(geometry)
        self.weights = sources.weight_source(geometry, self.axes)
        self.parts = 2 if self.x.dtype.itemsize == 4 and not problem.tf32 else 1
        # Each choice of consumers comes with the phases that share a halo.
        self.blocks = [(Consumers(1, 2), 1), (Consumers(1, 1), 1)]
        self.blocks += [(Consumers(2, 1), 1)] * (problem.out_channels > GROUP_ROWS)
        self.blocks += [(Consumers(2, 1), 2)] * has_pairs(self.axes[-1])
        self.row_bytes = [128] * (problem.in_channels * self.x.dtype.itemsize > 64) + [64]
        self.ways = [False] + [True] * can_gather(self.x, self.axes)
        self._sketches: dict[int, list[tuple[float, Sketch]]] = {}

    def ranked(self, consumers: Consumers, phases: int) -> list[tuple[float, Sketch]]:
        """Tilings with the rough effort of the busiest SM, from the least on."""
        problem, rows = self.geometry.problem, consumers.warpgroups // phases * GROUP_ROWS
        tasks = problem.groups * ceil_div(problem.out_channels, rows)
        tasks *= self.geometry.phase_count // phases
        most, sms = MAX_COLUMNS[consumers.warpgroups, self.parts], self.sms
        efforts = [
            (-(-sketch.tiles * tasks // sms) * each, sketch)
            for each, sketch in self._sketched(phases)
            if sketch.columns <= most
        ]
        return sorted(efforts, key=lambda pair: pair[0])

    def _sketched(self, phases: int) -> list[tuple[float, Sketch]]:
        """Each with the effort of one tile, in columns.

        A step costs 32 columns more than it has, and a halo half of its samples. To store a line of
        a channels-first result costs as much as 512 products for each channel.
        """
        if phases not in self._sketches:
            line = 512 / self.geometry.problem.in_channels * (self.axes[-1].y_stride == 1)
            self._sketches[phases] = [
                (s.tap_count * (s.columns + 32) + line * s.lines + s.samples / 2, s)
                for s in sketches(self.axes, phases, self.column_counts)
            ]
        return self._sketches[phases]

    def fitting(
        self, consumers: Consumers, phases: int, row_bytes: int, gathers: bool, but: Shape = ()
    ) -> Iterator[PipelinePlan]:
        """The best tiling of each number of columns, best first. `but` is a box of taps to skip."""
        taken: dict[int, float] = {}
        for effort, sketch in self.ranked(consumers, phases):
            if effort > _HOPELESS_EFFORT * min(taken.values(), default=math.inf):
                break
            if sketch.columns not in taken and sketch.taps != but:
                tiling = Tiling(self.axes, *sketch[:3], phases, sketch.columns)
                shape = tiling, consumers, row_bytes, gathers
                if (
                    plan := PipelinePlan(self.geometry, self.x, self.weights, *shape, self.limits)
                ).fits():
                    taken[sketch.columns] = effort
                    yield plan


def pipeline_plans(geometry: Geometry, limits: Limits) -> Iterator[PipelinePlan]:
    if limits.has_warpgroups and suits(geometry):
        space = _Space(geometry, limits, 1)
        for block, row_bytes, gathers in itertools.product(
            space.blocks, space.row_bytes, space.ways
        ):
            yield from space.fitting(*block, row_bytes, gathers)


def pipeline_descents(geometry: Geometry, limits: Limits) -> Iterator[Descent]:
    def first(consumers: Consumers, phases: int) -> Iterator[PipelinePlan]:
        """The most promising plan with the longest rows that fit, for each kind of product."""
        for gathers in space.ways if space.parts > 1 else space.ways[-1:]:
            plans = (space.fitting(consumers, phases, n, gathers) for n in space.row_bytes)
            yield from itertools.islice(itertools.chain(*plans), 1)

    def starts() -> Iterator[PipelinePlan]:
        return itertools.chain(*(first(*block) for block in space.blocks))

    def other_loads(plan: PipelinePlan) -> Iterator[PipelinePlan]:
        for row_bytes, gathers in itertools.product(space.row_bytes, space.ways):
            if (row_bytes != plan.row_bytes) != (gathers != plan.gathers):
                block = plan.consumers, plan.tiling.phases
                yield from itertools.islice(space.fitting(*block, row_bytes, gathers), 1)

    def other_tilings(plan: PipelinePlan) -> Iterator[PipelinePlan]:
        choices = plan.consumers, plan.tiling.phases, plan.row_bytes, plan.gathers
        yield from itertools.islice(space.fitting(*choices), 1, _TILINGS_TRIED)
        yield from itertools.islice(space.fitting(*choices, plan.tiling.taps), 1)

    if limits.has_warpgroups and suits(geometry):
        space = _Space(geometry, limits, limits.sm_count)
        rates, problem = fitted_rates(), geometry.problem
        # Every tile has 64 rows, and a wgmma instruction takes 32 bytes of channels.
        taps = math.prod(sum(len(phase.taps) for phase in axis.phases) for axis in geometry.axes)
        columns = math.prod(axis.outputs for axis in geometry.axes) * taps / limits.sm_count
        columns *= (
            problem.groups * ceil_div(problem.out_channels, GROUP_ROWS) * (2 * space.parts - 1)
        )
        columns *= 2 * ceil_div(problem.in_channels * space.x.dtype.itemsize, 64 * space.parts)
        floor = rates["pipeline start"] + columns * rates["pipeline 3xTF32"]
        # Each number of columns is a kernel to compile, and lengths in buckets tend to vary.
        if floor < _BRIEF_SECONDS and any(sweep.m > LARGEST_EXACT for sweep in problem.sweeps):
            space.column_counts = _FEW_COLUMN_COUNTS
        yield Descent(floor, starts, [other_loads, other_tilings])
