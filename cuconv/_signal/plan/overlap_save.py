"""Plans for signal/overlap_save.cu: a filter along one axis, by FFTs that stay on the chip."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from cuconv._core.device import SECTOR_BYTES, WARP, Limits
from cuconv._core.dtypes import DType, complex_dtype
from cuconv._core.integers import ceil_div, round_up
from cuconv._core.twiddles import RADIX
from cuconv._signal.geometry import Geometry
from cuconv._signal.plan.cost import Work, traffic

SIZES = tuple(2**power for power in range(8, 15))
SPECTRA_BYTES = 4 << 20  # A larger bank of filters is taken in slabs.
MIN_THREADS = 128
# More on a multiprocessor leave each too few registers: row S02 is 5% slower with 8 (H200).
MAX_BLOCKS = 6
REGISTER_FILE = 65536


@dataclass(frozen=True)
class OverlapSavePlan:
    method: ClassVar[str] = "fft"
    slab: tuple[int, ...]
    dtype: DType
    size: int
    overlap: int
    teams: int
    interleaved: bool
    min_blocks: int

    def __str__(self) -> str:
        across = f", across {self.teams} signals" * self.interleaved
        return f"overlap-save, {self.size} points of {complex_dtype(self.dtype)}{across}"

    @property
    def threads(self) -> int:
        return self.teams * self.size // RADIX

    @property
    def tile(self) -> int:
        """The outputs of one transform."""
        return (self.size - self.overlap) * (1 if self.dtype.kind == "c" else 2)

    @property
    def shared_bytes(self) -> int:
        return self.threads * (RADIX + 1) * complex_dtype(self.dtype).itemsize

    def work(self, geometry: Geometry) -> Work:
        (axis,) = geometry.axes
        transforms = round_up(geometry.members * ceil_div(axis.m, self.tile), self.teams)
        along = (axis, *geometry.channels)[-1] if self.interleaved else axis
        layout = f"across {self.teams}" if self.interleaved else "along"
        return Work(
            kind=f"overlap-save {complex_dtype(self.dtype)} {self.size} {layout}",
            launches=2,
            traffic=traffic(geometry, along),
            arithmetic=(2 * transforms + geometry.filters) * self.size,
            elements=math.prod(geometry.shape),
            depth=1,
        )


def overlap_save_plans(
    geometry: Geometry, slab: tuple[int, ...], dtype: DType, limits: Limits
) -> Iterator[OverlapSavePlan]:
    if len(geometry.axes) > 1:
        return
    (axis,) = geometry.axes
    point_bytes = complex_dtype(dtype).itemsize
    # The points, twiddles and addresses of one thread.
    max_threads = REGISTER_FILE // (8 * point_bytes)
    strided = abs(axis.x_stride) > 1 or abs(axis.y_stride) > 1
    # Segments then start on whole cache lines of the output.
    overlap = axis.k - 1 if strided else round_up(axis.k - 1, WARP)

    for size in SIZES:
        if 8 * overlap > 7 * size:
            continue
        team_size = size // RADIX
        fewest = ceil_div(MIN_THREADS, team_size)
        layouts = [(fewest, False)]
        if strided:
            teams = min(max(SECTOR_BYTES // dtype.itemsize, fewest), max_threads // team_size)
            layouts += [(teams, True)] * (teams > 1)
        for teams, interleaved in layouts:
            plan = OverlapSavePlan(
                slab=_bank_slab(geometry, slab, SPECTRA_BYTES // (size * point_bytes)),
                dtype=dtype,
                size=size,
                overlap=overlap,
                teams=teams,
                interleaved=interleaved,
                min_blocks=min(max_threads // (teams * team_size), MAX_BLOCKS),
            )
            if plan.min_blocks and plan.shared_bytes <= limits.shared_bytes:
                yield plan


def _bank_slab(geometry: Geometry, slab: tuple[int, ...], filters: int) -> tuple[int, ...]:
    """`slab` cut down to at most this many distinct filters."""
    shape = list(slab)
    for index in reversed(range(len(geometry.batch))):
        if geometry.batch[index].h_stride:
            shape[index] = min(shape[index], max(filters, 1))
            filters //= shape[index]
    return tuple(shape)
