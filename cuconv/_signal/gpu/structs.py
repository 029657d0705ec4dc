"""Packs a geometry into the structs of signal/geometry.cuh, field for field."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct
from cuconv._signal.geometry import MAX_BATCH_RANK, UNIT_AXIS, Axis, Geometry

_AXIS = struct(**dict.fromkeys(Axis._fields, np.int64))
_OFFSETS = struct(x=np.int64, h=np.int64, y=np.int64, filter=np.int64)
_BATCH_AXIS = struct(stride=_OFFSETS, extent=DIVISOR)


@cache
def _layout(rank: int) -> DType:
    return struct(
        axes=(_AXIS, (rank,)),
        batch=(_BATCH_AXIS, (MAX_BATCH_RANK,)),
        base=_OFFSETS,
        tiles=(DIVISOR, (rank,)),
        interleaved=DIVISOR,
        items=np.uint32,
        batch_rank=np.int32,
        boundary=np.int32,
        conjugate_taps=np.bool_,
        conjugate_output=np.bool_,
    )


def pack(geometry: Geometry, tiles: Sequence[int] | None = None) -> tuple[NDArray[np.void], int]:
    """The kernel argument, and its number of items: so many `tiles` along each axis, or outputs."""
    rank = len(geometry.axes)
    tiles = tiles or [axis.m for axis in geometry.axes]
    items = geometry.members * math.prod(tiles)

    batch = []
    filters = 1
    for axis in geometry.batch[::-1] + (UNIT_AXIS,) * (MAX_BATCH_RANK - len(geometry.batch)):
        strides = axis.x_stride, axis.h_stride, axis.y_stride, filters if axis.h_stride else 0
        batch.append((strides, divisor(axis.m)))
        filters *= axis.m if axis.h_stride else 1

    argument = by_value(
        _layout(rank),
        [tuple(axis) for axis in geometry.axes],
        batch,
        (geometry.x_offset, geometry.h_offset, geometry.y_offset, 0),
        [divisor(count) for count in tiles],
        divisor(math.prod(axis.m for axis in geometry.channels)),
        items,
        len(geometry.batch),
        geometry.boundary,
        geometry.conjugate_taps,
        geometry.conjugate_output,
    )
    return argument, items


def fill_argument(geometry: Geometry, dtype: DType) -> NDArray[Any]:
    """The fill value in the type of a kernel's sums. A negative integer wraps, as they do."""
    return np.array(geometry.fill).astype(dtype)
