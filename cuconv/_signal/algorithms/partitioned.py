"""Plans for partitioned convolution: overlap-save for each piece of a filter, in one launch.

Each piece's sums have local accuracy, and so has their total. Passes over memory are faster for a
filter too large for the chip, but cannot promise that.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._base.spec import ArraySpec
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer
from cuconv._signal.algorithms import overlap_save
from cuconv._signal.algorithms.cost import Work
from cuconv._signal.algorithms.memory import fit_partition
from cuconv._signal.algorithms.partials import add_partials, adding_work
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.transform import (
    Transform,
    fewest_thread_groups,
    piece_taps,
    samples_per_point,
)
from cuconv._signal.algorithms.transform_launches import filter_spectra, fused
from cuconv._signal.geometry import Geometry, SignalAxis, batch_axis

_SIZES = overlap_save.SIZES[-4:]  # Smaller transforms would leave too many pieces.


@dataclass(frozen=True)
class PartitionedPlan(SignalPlan):
    method = "fft"
    transform: Transform

    def __str__(self) -> str:
        return f"partitioned overlap-save, {overlap_save.describe(self.transform)}"

    def first_piece(self, geometry: Geometry) -> Geometry:
        """The geometry of the first piece of the filter, which writes the first partial sums."""
        axes = tuple(map(_first_piece, geometry.axes, self.transform.spans))
        piece = replace(geometry, axes=axes, whole=tuple(axis.k for axis in geometry.axes))
        return piece.writing(contiguous_strides(geometry.shape), self.transform.dtype)

    def counts(self, geometry: Geometry) -> list[int]:
        pairs = zip(geometry.axes, self.transform.spans, strict=True)
        return [ceil_div(axis.k, _first_piece(axis, span).k) for axis, span in pairs]

    def scratch_bytes(self, geometry: Geometry) -> int:
        sums = math.prod(geometry.shape) * self.transform.dtype.itemsize
        spectra = overlap_save.spectra_bytes(self.transform, geometry)
        return math.prod(self.counts(geometry)) * (sums + spectra)

    def works(self, geometry: Geometry) -> list[Work]:
        count, piece = math.prod(self.counts(geometry)), self.first_piece(geometry)
        each = overlap_save.fused_work(self.transform, piece)
        amounts = each.traffic * count, each.arithmetic * count, each.elements * count
        adding = adding_work(geometry, count, self.transform.dtype)
        return [Work(each.kind, each.launches, *amounts, each.depth), adding]

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        geometry, transform = geometry.by_filter(), self.transform
        piece, count = self.first_piece(geometry), math.prod(self.counts(geometry))

        def transform_taps(build: Builder, h: Buffer, spectra: Buffer) -> None:
            self._transform_pieces(build, geometry, h, spectra)

        key, nbytes = (self, geometry.reversed_taps()), overlap_save.spectra_bytes(transform, piece)
        (spectra,) = build.derived(h, key, [count * nbytes], transform_taps)
        spec = ArraySpec.dense((count, math.prod(geometry.shape)), transform.dtype)
        partials = build.scratch(spec, "partials")
        fused(build, transform, piece, x, h, partials, spectra)
        add_partials(build, geometry, partials, contiguous_strides(geometry.shape), y)

    def _transform_pieces(
        self, build: Builder, geometry: Geometry, h: Buffer, spectra: Buffer
    ) -> None:
        """The last piece along an axis may be shorter, and then takes a launch of its own."""
        piece = self.first_piece(geometry)
        steps = contiguous_strides(self.counts(geometry), geometry.filters)
        nbytes = overlap_save.spectra_bytes(self.transform, piece) // geometry.filters
        for runs in itertools.product(*map(_runs, geometry.axes, piece.axes)):
            axes, batch, h_offset, skipped = [], [], geometry.h_offset, 0
            for axis, step, (first, count, taps) in zip(piece.axes, steps, runs, strict=True):
                axes.append(axis._replace(k=taps))
                batch.append(batch_axis(count, axis.k * axis.h_stride, 0, step))
                h_offset += first * axis.k * axis.h_stride
                skipped += first * step
            run = replace(piece, axes=tuple(axes), h_offset=h_offset)
            target = spectra.part(skipped * nbytes, spectra.spec.nbytes - skipped * nbytes)
            filter_spectra(build, self.transform, run, 1, h, target, batch)


def _first_piece(axis: SignalAxis, span: int) -> SignalAxis:
    return axis._replace(k=piece_taps(axis.k, span))


def _runs(whole: SignalAxis, piece: SignalAxis) -> list[tuple[int, int, int]]:
    """Each run of equal pieces has its first piece, their number and their taps."""
    count, rest = divmod(whole.k, piece.k)
    return [(0, count, piece.k), *[(count, 1, rest)] * bool(rest)]


def partitioned_plans(
    geometry: Geometry, partition: tuple[int, ...], dtype: DType, budget: int, limits: Limits
) -> Iterator[PartitionedPlan]:
    for transform in _transforms(geometry, dtype):
        plan = PartitionedPlan(partition, transform)
        if transform.fits(limits) and math.prod(plan.counts(geometry)) > 1:
            units = [cut.hop for cut in transform.cuts(plan.first_piece(geometry))]
            cut = fit_partition(geometry, partition, units, plan.scratch_bytes, budget)
            yield replace(plan, partition=cut)


def _transforms(geometry: Geometry, dtype: DType) -> Iterator[Transform]:
    """The shape of each size that needs the fewest segments over all pieces."""

    def segments(axis: SignalAxis, span: int) -> int:
        taps = _first_piece(axis, span).k
        return ceil_div(axis.k, taps) * ceil_div(axis.m, span - taps + 1)

    rank = len(geometry.axes)
    for size in _SIZES if rank <= overlap_save.MAX_RANK else ():
        volume = size * samples_per_point(dtype)
        outers = itertools.product(overlap_save.SPANS, repeat=rank - 1)
        shapes = [(*outer, volume // math.prod(outer)) for outer in outers]
        shapes = [spans for spans in shapes if overlap_save.is_box(spans, dtype)]
        spans = min(shapes, key=lambda spans: math.prod(map(segments, geometry.axes, spans)))
        yield Transform(dtype, spans, fewest_thread_groups(size))
