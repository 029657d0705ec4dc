"""Plans for filters too large for the chip: passes over memory around the fused kernel.

Each pass takes one axis, or the coarse part of a split one (stages.py). The fused kernel is the
*core*, which convolves what is left. So one long axis or a 2-D problem crosses memory three times,
and a 3-D one three or five times.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, complex_dtype
from cuconv._base.integers import round_up
from cuconv._base.symbolic import larger
from cuconv._primitives.twiddles import RADIX
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import BANK_BYTES, Limits
from cuconv._runtime.program import Buffer
from cuconv._signal.algorithms import overlap_save
from cuconv._signal.algorithms.cost import Work, moved_bytes, seconds
from cuconv._signal.algorithms.memory import fit_partition
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.screening import (
    can_screen,
    flag_sizes,
    screening_work,
    spread_non_finite,
)
from cuconv._signal.algorithms.stages import Pass, Stage, stages_of
from cuconv._signal.algorithms.transform import (
    Transform,
    fewest_thread_groups,
    most_threads,
    samples_per_point,
    usable_spans,
)
from cuconv._signal.algorithms.transform_launches import (
    filter_spectra,
    forward_pass,
    fused,
    inverse_pass,
)
from cuconv._signal.geometry import MAX_BATCH_RANK, Geometry

# With fewer taps, in 1-D and in N-D, the fused kernel is the faster by far.
MIN_TAPS = 1024, 200
# A longer column leaves a block too few of them to fill its cache lines.
MAX_SIZE = 1024
PITCHES = 512, 1024, 2048, 4096, 8192
_SPANS = tuple(2**power for power in range(4, 31))
MIDDLE_SIZE = 256  # An axis that needs several passes gets transforms of this size.
_SPANS_TRIED, _CORES_TRIED = 3, 2


class Turns(NamedTuple):
    """Which of two buffers holds the bins of x, of h and of y at each stage."""

    x: list[int]
    h: list[int]
    y: list[int]


@dataclass(frozen=True)
class PassPlan(SignalPlan):
    method, is_local = "fft", False
    passes: tuple[Transform, ...]
    core: Transform

    def __str__(self) -> str:
        sizes = " and ".join(str(transform.size) for transform in self.passes)
        return f"FFT in passes, of {sizes} points, then {overlap_save.describe(self.core)}"

    @property
    def volume(self) -> int:
        """The samples that one result depends on."""
        sizes = math.prod(transform.size for transform in (*self.passes, self.core))
        return sizes * samples_per_point(self.passes[0].dtype)

    def turns(self, stages: list[Stage]) -> Turns:
        """A launch writes the buffer that it does not read, unless it can work in place."""

        def after(first: int, passes: Iterable[Pass]) -> list[int]:
            moves = (not each.is_in_place for each in passes)
            return list(itertools.accumulate(moves, operator.xor, initial=first))

        inner, later = stages[-1].inner, stages[1:]
        alike = all(a.n == a.m and a.x_stride == a.y_stride for a in inner.batch + inner.axes)
        core_moves = not alike or self.core.count(inner) > inner.members
        x, h = after(0, (stage.x for stage in later)), after(0, (stage.h for stage in later))
        return Turns(x, h, after(x[-1] ^ core_moves, (stage.y for stage in later[::-1]))[::-1])

    def buffer_bytes(self, stages: list[Stage]) -> list[int]:
        points: dict[int, int] = defaultdict(int)
        for stage, *buffers in zip(stages, *self.turns(stages), strict=True):
            for each, buffer in zip((stage.x, stage.h, stage.y), buffers, strict=True):
                points[buffer] = larger(points[buffer], each.points)
        return [points[buffer] * self.core.point.itemsize for buffer in range(len(points))]

    def scratch_bytes(self, geometry: Geometry) -> int:
        stages = stages_of(geometry, self.passes)
        spectra = overlap_save.spectra_bytes(self.core, stages[-1].inner)
        return sum(self.buffer_bytes(stages)) + spectra + sum(flag_sizes(geometry))

    def works(self, geometry: Geometry) -> list[Work]:
        stages = stages_of(geometry, self.passes)
        passes = [_pass_work(s.transform, each) for s in stages for each in (s.h, s.x, s.y)]
        return [*passes, overlap_save.fused_work(self.core, stages[-1].inner), screening_work()]

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        stages = stages_of(geometry, self.passes)
        inner, turns, sizes = stages[-1].inner, self.turns(stages), self.buffer_bytes(stages)
        x_flag_bytes, h_flag_bytes = flag_sizes(geometry)

        def bins(build: Builder, turn: int) -> Buffer:
            return build.scratch(sizes[turn], ("bins", turn))

        def forward(build: Builder, side: str, source: Buffer, flags: Buffer) -> Buffer:
            for stage, turn in zip(stages, getattr(turns, side), strict=True):
                target = bins(build, turn)
                forward_pass(build, stage.transform, getattr(stage, side), source, target, flags)
                source = target
            return source

        def transform(build: Builder, h: Buffer, spectra: Buffer, flags: Buffer) -> None:
            scale = 1 / math.prod(each.size for each in self.passes)
            filter_spectra(build, self.core, inner, scale, forward(build, "h", h, flags), spectra)

        key = self.passes, self.core, *(stage.h for stage in stages), inner.reversed_taps()
        of_taps = overlap_save.spectra_bytes(self.core, inner), h_flag_bytes
        spectra, h_flags = build.derived(h, key, of_taps, transform)
        flags = build.scratch(x_flag_bytes, "flags"), h_flags
        targets = [y, *(bins(build, turn) for turn in turns.y)]
        samples = forward(build, "x", x, flags[0])
        fused(build, self.core, inner, samples, spectra, targets[-1], spectra)
        for level, stage in reversed(list(enumerate(stages))):
            inverse_pass(
                build, stage.transform, stage.y, targets[level + 1], targets[level], *flags
            )
        spread_non_finite(
            build, geometry, self.passes[0].dtype, ("bins", turns.y[0]), x, h, y, *flags
        )


def _pass_work(transform: Transform, launch: Pass) -> Work:
    geometry = launch.geometry
    (axis,) = geometry.axes
    along = (axis, *geometry.channels)[-1]
    if launch.is_inverse:
        samples, stride, dtype = axis.m, along.y_stride, geometry.y_dtype
    else:
        samples, stride, dtype = axis.n, along.x_stride, geometry.x_dtype
    samples *= geometry.members
    return Work(
        kind=f"pass {transform.point} {transform.size}" + " split" * (transform.pitch > 1),
        launches=1,
        traffic=launch.points * transform.point.itemsize + moved_bytes(samples, stride, dtype),
        arithmetic=round_up(launch.points, transform.size * transform.thread_groups),
        elements=samples,
        depth=1,
    )


def pass_plans(
    geometry: Geometry, partition: tuple[int, ...], dtype: DType, budget: int, limits: Limits
) -> Iterator[PassPlan]:
    several = len(geometry.axes) > 1
    # Along the other axes, the transform of a fill value would be no constant.
    if geometry.taps < MIN_TAPS[several] or (several and geometry.boundary is Boundary.CONSTANT):
        return
    for passes, inner in _routes(
        geometry.partition(partition).trimmed(), dtype, _SPANS_TRIED, limits
    ):
        cores = overlap_save.fused_transforms(inner, inner.x_dtype, limits)
        cores.sort(key=lambda core: seconds([overlap_save.fused_work(core, inner)], limits))
        units = [passes[0].cuts(geometry)[0].hop, *(axis.m for axis in geometry.axes[1:])]
        for core in cores[:_CORES_TRIED]:
            plan = PassPlan(partition, passes, core)
            plan = replace(
                plan,
                partition=fit_partition(geometry, partition, units, plan.scratch_bytes, budget),
            )
            if _can_launch(plan, geometry.partition(plan.partition), limits):
                yield plan


def _routes(
    geometry: Geometry, dtype: DType, tries: int, limits: Limits
) -> Iterator[tuple[tuple[Transform, ...], Geometry]]:
    """Sequences of passes, each with what it leaves to a core."""
    for transform in _first_passes(geometry, dtype, tries):
        if transform.fits(limits):
            inner = stages_of(geometry, [transform])[0].inner
            yield (transform,), inner
            if len(inner.axes) > 1 or inner.taps > PITCHES[-1]:
                for passes, left in _routes(inner, transform.point, max(tries - 1, 1), limits):
                    yield (transform, *passes), left


def _first_passes(geometry: Geometry, dtype: DType, tries: int) -> Iterator[Transform]:
    samples, is_last = samples_per_point(dtype), len(geometry.axes) == 1
    least = samples * RADIX * (PITCHES[0] if is_last else 1)
    spans = usable_spans(geometry, 0, (span for span in _SPANS if span >= least))
    if not is_last:
        spans = {s: count for s, count in spans.items() if s <= samples * MAX_SIZE} or spans
    for span in sorted(spans, key=lambda span: spans[span] * span * math.log2(span))[:tries]:
        points = span // samples
        if is_last:
            pitches = [pitch for pitch in PITCHES if RADIX <= points // pitch <= MAX_SIZE]
        else:
            pitches = [1] if points <= MAX_SIZE else []
        for pitch in pitches or [max(points // MIDDLE_SIZE, RADIX)]:
            yield Transform(dtype, (span,), _thread_groups(dtype, points // pitch), True, pitch)


def _thread_groups(dtype: DType, size: int) -> int:
    """A cache line of bins, if two blocks then still fit on an SM."""
    line = BANK_BYTES // complex_dtype(dtype).itemsize
    return max(min(line, most_threads(dtype) * RADIX // (2 * size)), fewest_thread_groups(size))


def _can_launch(plan: PassPlan, geometry: Geometry, limits: Limits) -> bool:
    stages = stages_of(geometry, plan.passes)
    passes = [each for stage in stages for each in (stage.x, stage.h, stage.y)]
    geometries = [stages[-1].inner, *(each.geometry for each in passes)]
    return (
        all(len(each.batch) <= MAX_BATCH_RANK for each in geometries)
        and all(each.points // RADIX <= limits.max_blocks for each in passes)
        and can_screen(geometry, limits)
    )
