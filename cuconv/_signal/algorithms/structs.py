"""Fills the structs of signal/geometry.cuh."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._runtime.structs import Struct, divisor, ints, uints
from cuconv._signal.geometry import MAX_BATCH_RANK, Geometry


def pack(geometry: Geometry, tiles: Sequence[int] | None = None) -> tuple[Struct, int]:
    """The kernel argument, and its number of items: so many `tiles` along each axis, or outputs."""
    tiles = tiles or [axis.m for axis in geometry.axes]
    items, filters, batch = geometry.members * math.prod(tiles), 1, []
    for axis in geometry.batch[::-1]:
        strides = axis.x_stride, axis.h_stride, axis.y_stride, filters if axis.h_stride else 0
        batch.append(Struct(stride=_offsets(*strides), extent=divisor(axis.m)))
        filters *= axis.m if axis.h_stride else 1
    assert len(batch) <= MAX_BATCH_RANK
    argument = Struct(
        axes=[Struct(**axis._asdict()) for axis in geometry.axes],
        batch=batch + [_SPARE_AXIS] * (MAX_BATCH_RANK - len(batch)),
        base=_offsets(geometry.x_offset, geometry.h_offset, geometry.y_offset, 0),
        tiles=[divisor(count) for count in tiles],
        interleaved=divisor(math.prod(axis.m for axis in geometry.channels)),
        **uints(items=items),
        **ints(batch_rank=len(batch), boundary=geometry.boundary),
        conjugate_taps=geometry.conjugate_taps,
        conjugate_output=geometry.conjugate_output,
    )
    return argument, items


def _offsets(x: int, h: int, y: int, spectrum: int) -> Struct:
    return Struct(x=x, h=h, y=y, filter=spectrum)


_SPARE_AXIS = Struct(stride=_offsets(0, 0, 0, 0), extent=divisor(1))


def fill_argument(geometry: Geometry, dtype: DType) -> NDArray[Any]:
    """The fill value in the type of a kernel's sums. A negative integer wraps, as they do."""
    return np.array(geometry.fill).astype(dtype)
