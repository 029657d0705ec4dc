"""A transform that stays on the chip, and how its segments cut a geometry (signal/segment.cuh)."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, complex_dtype
from cuconv._base.integers import ceil_div, even_part, round_up
from cuconv._primitives.twiddles import RADIX
from cuconv._runtime.device import REGISTER_FILE, WARP, Limits
from cuconv._signal.geometry import Geometry, SignalAxis

MIN_THREADS = 128
# More on an SM leave each too few registers: row S02 is 5% slower with 8 (H200).
MAX_BLOCKS = 6


class Cut(NamedTuple):
    """An axis in `segments`, each of which drops `overlap` results and keeps `hop`."""

    overlap: int
    hop: int
    segments: int


class Transform(NamedTuple):
    """An FFT of segments with these `spans` along the first axes. A thread group takes each."""

    dtype: DType
    spans: tuple[int, ...]
    thread_groups: int
    interleaved: bool = False
    pitch: int = 1

    @property
    def point(self) -> DType:
        return complex_dtype(self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.spans) // (self.pitch * samples_per_point(self.dtype))

    @property
    def threads(self) -> int:
        return self.thread_groups * self.size // RADIX

    @property
    def min_blocks(self) -> int:
        return min(most_threads(self.dtype) // self.threads, MAX_BLOCKS)

    @property
    def shared_bytes(self) -> int:
        return self.threads * (RADIX + 1) * self.point.itemsize

    def fits(self, limits: Limits) -> bool:
        return self.min_blocks > 0 and self.shared_bytes <= limits.shared_bytes

    def cuts(self, geometry: Geometry) -> list[Cut]:
        return [cut(geometry, index, span) for index, span in enumerate(self.spans)]

    def count(self, geometry: Geometry) -> int:
        """The segments of a geometry that has no other axes."""
        segments = math.prod(each.segments for each in self.cuts(geometry))
        return geometry.members * segments


def samples_per_point(dtype: DType) -> int:
    return 1 if dtype.kind == "c" else 2


def most_threads(dtype: DType) -> int:
    """The threads that fit an SM, with registers for the points, twiddles and addresses of each."""
    return REGISTER_FILE // (8 * complex_dtype(dtype).itemsize)


def fewest_thread_groups(size: int) -> int:
    return ceil_div(MIN_THREADS * RADIX, size)


def cut(geometry: Geometry, index: int, span: int) -> Cut:
    """How segments of this span cut an axis. The span is no shorter than the filter."""
    axis = geometry.axes[index]
    overlap = axis.k - 1
    if geometry.cyclic and index == 0:
        overlap = 0
    elif geometry.boundary is Boundary.ZERO and not geometry.whole and axis.wrapped <= span:
        overlap -= axis.lead
    elif len(geometry.axes) == 1 and is_contiguous(axis) and axis.window > span > overlap + WARP:
        overlap = round_up(overlap, WARP)  # Segments then start on whole cache lines.
    return Cut(overlap, span - overlap, ceil_div(axis.m, span - overlap))


def piece_taps(taps: int, span: int) -> int:
    """Pieces of half the span take the fewest transforms, unless one piece will do."""
    return taps if 4 * taps <= 3 * span else even_part(taps, span // 2)


def is_contiguous(axis: SignalAxis) -> bool:
    return abs(axis.x_stride) <= 1 and abs(axis.y_stride) <= 1


def usable_spans(geometry: Geometry, index: int, spans: Iterable[int]) -> dict[int, int]:
    """The `spans` that waste little on their overlap, each with its number of segments."""
    axis = geometry.axes[index]
    if geometry.cyclic and index == 0:
        return {span: 1 for span in spans if span == axis.n}
    cuts = {span: cut(geometry, index, span) for span in spans if span >= axis.k}
    return {span: c.segments for span, c in cuts.items() if c.segments == 1 or 8 * c.hop >= span}
