"""Screens a large transform's operands for their range and for NaN (signal/range_flags.cuh)."""

import math
from collections.abc import Hashable
from dataclasses import replace
from enum import IntEnum
from typing import Any

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.symbolic import larger, smaller
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP, Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._signal.algorithms.cost import Work
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.geometry import Geometry

FLAGS_BYTES = 8  # `RangeFlags` of signal/range_flags.cuh.
_PROGRESS_BYTES = 8  # `Progress` of common/tasks.cuh follows x's flags, and is cleared with them.
_THREADS, _SM_BLOCKS, _WORD_BYTES = 512, 2, 4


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
    return x_bytes + _PROGRESS_BYTES, h_bytes


def screening_work() -> Work:
    """The work of the check for NaN, on data that has none."""
    return Work("spread", launches=1, traffic=0, arithmetic=0, elements=0, depth=0)


def can_screen(geometry: Geometry, limits: Limits) -> bool:
    """Whether signal/spread_non_finite.cu can count the words of its masks."""
    return _mask_words(geometry) <= limits.max_blocks


def spread_non_finite(
    build: Builder, geometry: Geometry, dtype: DType, spare: Hashable, *buffers: Any
) -> None:
    """The buffers are x, h, y, and the flags of x and of h. The masks take the `spare` scratch."""
    if not geometry.is_guarded:
        return
    types = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, dtype
    kernel = Kernel.instance("signal/spread_non_finite.cu", *types, len(geometry.axes), _THREADS)
    progress = buffers[3].part(flag_sizes(geometry)[0] - _PROGRESS_BYTES, _PROGRESS_BYTES)
    masks = build.scratch(2 * _WORD_BYTES * _mask_words(geometry), spare)
    operands = (pack(each, _mask_shape(each))[0] for each in (geometry, _commuted(geometry)))
    # Each block takes a warp's worth of words before any takes more.
    blocks = smaller(_SM_BLOCKS * build.limits.sm_count, ceil_div(_mask_words(geometry), WARP))
    grid = Grid(blocks, _THREADS, _WORD_BYTES)
    build.launch(kernel, grid, *buffers, progress, masks, fill_argument(geometry, dtype), *operands)


def _mask_words(geometry: Geometry) -> int:
    counts = (math.prod(_mask_shape(each)) for each in (geometry, _commuted(geometry)))
    return geometry.is_guarded * geometry.members * larger(*counts)


def _mask_shape(geometry: Geometry) -> list[int]:
    """The places along each axis, in words along the last. Zeros before a row follow the last."""
    *outer, last = (
        larger(a.m, smaller(a.n - a.origin, a.window), a.window - a.lead)
        if geometry.boundary is Boundary.ZERO
        else a.window
        for a in geometry.axes
    )
    return [*outer, ceil_div(last, WARP)]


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
