"""Plans for signal/overlap_save.cu: a filter of up to three axes, by FFTs that stay on the chip."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cuconv._base.dtypes import DType
from cuconv._base.integers import even_part, round_up
from cuconv._primitives.twiddles import RADIX
from cuconv._runtime.builder import SCRATCH_ALLOWANCE, Builder, Source
from cuconv._runtime.device import SECTOR_BYTES, Limits
from cuconv._runtime.program import Buffer
from cuconv._signal.algorithms.cost import Work, traffic
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.transform import (
    Transform,
    fewest_thread_groups,
    is_contiguous,
    most_threads,
    samples_per_point,
    usable_spans,
)
from cuconv._signal.algorithms.transform_launches import filter_spectra, fused
from cuconv._signal.geometry import Geometry

MAX_RANK = 3
SIZES = tuple(2**power for power in range(8, 15))
# A bank's spectra may take half of the output's bytes, within these bounds. A larger bank is
# taken in partitions.
SPECTRA_BYTES = 4 << 20, SCRATCH_ALLOWANCE
_SUMMARY_BINS = 16
_MIN_BOX_SIZE = 1024
_MIN_ROW = 16  # Samples. A shorter one would use little of each cache line.
SPANS = tuple(2**power for power in range(2, 16))


@dataclass(frozen=True)
class OverlapSavePlan(SignalPlan):
    method = "fft"
    transform: Transform

    def __str__(self) -> str:
        return f"overlap-save, {describe(self.transform)}"

    @property
    def volume(self) -> int:
        """The samples in one segment."""
        return math.prod(self.transform.spans)

    def scratch_bytes(self, geometry: Geometry) -> int:
        return spectra_bytes(self.transform, geometry)

    def works(self, geometry: Geometry) -> list[Work]:
        return [fused_work(self.transform, geometry)]

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        def transform(build: Builder, h: Buffer, spectra: Buffer) -> None:
            filter_spectra(build, self.transform, geometry, 1, h, spectra)

        geometry = geometry.by_filter()
        key = self.transform, geometry.reversed_taps()
        (spectra,) = build.derived(h, key, [self.scratch_bytes(geometry)], transform)
        fused(build, self.transform, geometry, x, h, y, spectra)


def describe(transform: Transform) -> str:
    across = f", across {transform.thread_groups} signals" * transform.interleaved
    return f"segments of {'x'.join(map(str, transform.spans))} {transform.dtype}{across}"


def spectra_bytes(transform: Transform, geometry: Geometry) -> int:
    return geometry.filters * _spectrum_bytes(transform, geometry)


def _spectrum_bytes(transform: Transform, geometry: Geometry) -> int:
    """The size of a `Spectrum` of signal/spectrum.cuh."""
    return (transform.size + _SUMMARY_BINS * geometry.is_guarded) * transform.point.itemsize


def fused_work(transform: Transform, geometry: Geometry) -> Work:
    """The work of the fused kernel, and of the one that transforms its filters."""
    rank, inner = len(geometry.axes), geometry.axes[-1]
    along = (inner, *geometry.channels)[-1] if transform.interleaved else inner
    layout = f"across {transform.thread_groups}" if transform.interleaved else "along"
    points = round_up(transform.count(geometry), transform.thread_groups) * transform.size
    return Work(
        kind=f"overlap-save {transform.dtype} {transform.size} "
        + (layout if rank == 1 else f"{rank}-D"),
        launches=2,
        traffic=traffic(geometry, along) + 3 * spectra_bytes(transform, geometry),
        arithmetic=2 * points + geometry.filters * transform.size,
        elements=math.prod(geometry.shape),
        depth=1,
    )


def overlap_save_plans(
    geometry: Geometry, partition: tuple[int, ...], dtype: DType, limits: Limits
) -> Iterator[OverlapSavePlan]:
    least, most = SPECTRA_BYTES
    budget = min(max(math.prod(partition) * geometry.y_dtype.itemsize // 2, least), most)
    for transform in fused_transforms(geometry, dtype, limits):
        filters = budget // _spectrum_bytes(transform, geometry)
        yield OverlapSavePlan(_bank_partition(geometry, partition, filters), transform)


def fused_transforms(geometry: Geometry, dtype: DType, limits: Limits) -> list[Transform]:
    rank = len(geometry.axes)
    if rank > MAX_RANK:
        return []
    offered = _lines(geometry, dtype) if rank == 1 else _boxes(geometry, dtype)
    return [each for each in offered if each.fits(limits)]


def _lines(geometry: Geometry, dtype: DType) -> Iterator[Transform]:
    samples = samples_per_point(dtype)
    for span in usable_spans(geometry, 0, (size * samples for size in SIZES)):
        size = span // samples
        yield Transform(dtype, (span,), fewest_thread_groups(size))
        thread_groups = max(SECTOR_BYTES // dtype.itemsize, fewest_thread_groups(size))
        thread_groups = min(thread_groups, most_threads(dtype) * RADIX // size)
        if thread_groups > 1 and not is_contiguous(geometry.axes[0]):
            yield Transform(dtype, (span,), thread_groups, interleaved=True)


def is_box(spans: Sequence[int], dtype: DType) -> bool:
    """Whether a segment of several axes may have these spans. A thread's samples lie down one."""
    samples = samples_per_point(dtype)
    is_sized = _MIN_BOX_SIZE <= math.prod(spans) // samples <= SIZES[-1]
    return is_sized and spans[0] >= RADIX * samples and spans[-1] >= _MIN_ROW


def _boxes(geometry: Geometry, dtype: DType) -> Iterator[Transform]:
    """The shape of each size that needs the fewest segments. The widest wins a tie."""
    samples = samples_per_point(dtype)
    options = [usable_spans(geometry, index, SPANS) for index in range(len(geometry.axes))]
    best: dict[int, tuple[int, int, tuple[int, ...]]] = {}
    for spans in itertools.product(*options):
        if is_box(spans, dtype):
            size = math.prod(spans) // samples
            segments = math.prod(each[span] for each, span in zip(options, spans, strict=True))
            shape = segments, -spans[-1], spans
            best[size] = min(best.get(size, shape), shape)
    return (Transform(dtype, best[size][-1], fewest_thread_groups(size)) for size in sorted(best))


def _bank_partition(
    geometry: Geometry, partition: tuple[int, ...], filters: int
) -> tuple[int, ...]:
    """`partition` cut down to at most this many distinct filters."""
    shape = list(partition)
    for index in reversed(range(len(geometry.batch))):
        if geometry.batch[index].h_stride:
            shape[index] = even_part(shape[index], max(filters, 1))
            filters //= shape[index]
    return tuple(shape)
