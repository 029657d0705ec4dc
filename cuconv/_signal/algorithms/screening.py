"""Screens a large transform's operands for their range and for NaN (signal/range_flags.cuh)."""

import math
from dataclasses import replace
from enum import IntEnum

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.symbolic import smaller
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct
from cuconv._signal.algorithms.cost import Work
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.geometry import Geometry

FLAGS_BYTES = 8  # `RangeFlags` of signal/range_flags.cuh.
_THREADS = 512


class Screening(IntEnum):
    """The values are those of signal/range_flags.cuh."""

    PLAIN = 0
    FLAGGING = 1
    RESCALING = 2

    @classmethod
    def of(cls, geometry: Geometry) -> "Screening":
        return cls.FLAGGING if geometry.is_guarded else cls.PLAIN

    def blocks(self, wanted: int, limits: Limits) -> int:
        """The second launch nearly always ends at once, which a small grid does sooner."""
        return smaller(wanted, limits.sm_count) if self is Screening.RESCALING else wanted


def screenings(build: Builder, geometry: Geometry, flags: Buffer) -> list[Screening]:
    """One for each launch of the kernel that first reads an operand. This clears its flags."""
    if not geometry.is_guarded:
        return [Screening.PLAIN]
    build.clear(flags)
    return [Screening.FLAGGING, Screening.RESCALING]


def flag_sizes(geometry: Geometry) -> tuple[int, int]:
    """The bytes of the flags of x and of h."""
    counts = geometry.distinct_signals().members, geometry.filters
    x_bytes, h_bytes = ((1 + count * geometry.is_guarded) * FLAGS_BYTES for count in counts)
    return x_bytes, h_bytes


def screening_work() -> Work:
    """The work of the check for NaN, on data that has none."""
    return Work("spread", launches=1, traffic=0, arithmetic=0, elements=0, depth=0)


def can_screen(geometry: Geometry, limits: Limits) -> bool:
    """Whether signal/spread_non_finite.cu can count the samples that it may have to search."""
    counts = (math.prod(_searched(each)) for each in (geometry, _commuted(geometry)))
    return not geometry.is_guarded or geometry.members * max(counts) <= limits.max_blocks


def spread_non_finite(build: Builder, geometry: Geometry, dtype: DType, *buffers: Source) -> None:
    """The buffers are x, h, y, and the flags of x and of h."""
    if geometry.is_guarded:
        types = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, dtype
        kernel = Kernel.instance(
            "signal/spread_non_finite.cu", *types, len(geometry.axes), _THREADS
        )
        constants = fill_argument(geometry, dtype), _search(geometry), _search(_commuted(geometry))
        build.launch(kernel, Grid(build.limits.sm_count, _THREADS), *buffers, *constants)


def _search(geometry: Geometry) -> Struct:
    return pack(geometry, _searched(geometry))[0]


def _searched(geometry: Geometry) -> list[int]:
    if geometry.boundary is Boundary.ZERO:
        return [axis.n for axis in geometry.trimmed().axes]
    return [axis.window for axis in geometry.axes]


def _commuted(geometry: Geometry) -> Geometry:
    """The geometry with the taps as the signal. Only zero padding limits a tap's reach."""
    taps = geometry.reversed_taps()
    axes = (
        a._replace(n=a.k, k=a.n, origin=a.origin + a.k - a.n, x_stride=-a.h_stride)
        if geometry.boundary is Boundary.ZERO
        else a._replace(n=a.k, k=a.window, origin=1 - a.m, x_stride=-a.h_stride)
        for a in geometry.axes
    )
    batch = (axis._replace(x_stride=axis.h_stride) for axis in geometry.batch)
    return replace(taps, axes=tuple(axes), batch=tuple(batch), y_offset=geometry.y_offset)
