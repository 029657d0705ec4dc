"""What every plan's launcher is given, and the forms of a table that it asks for."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cuconv._interop.arrays import readable
from cuconv._lut.encoding import Encoding
from cuconv._lut.planner import PLANE_ENTRIES, TABLE_SIDE
from cuconv._lut.problem import Problem
from cuconv._lut.table import Table
from cuconv._runtime.device import Array, Device
from cuconv._runtime.launch import itemwise
from cuconv._runtime.structs import indices

_UINT16 = np.dtype(np.uint16)


class Call(NamedTuple):
    """Where there is no bias, or one scale for all channels, any array stands in."""

    x: Array
    weight: Array
    bias: Array
    table: Table
    channel_scales: Array
    scales: Any  # `Scales` of lut/numbers.cuh.


# Fills y.
Step: TypeAlias = Callable[[Call, Array], None]


def planes_of(device: Device, problem: Problem, table: Table, *, x_picks: bool) -> Array:
    """The table from lut/split_table.cu. The weight picks the row, unless `x_picks`."""

    def split() -> Array:
        entries = readable(table.entries, table.device, device)
        planes = device.empty((problem.planes, PLANE_ENTRIES), _UINT16)
        encodings = problem.weight_encoding, problem.x_encoding
        itemwise(device, "the table in planes", "lut/split_table.cu", entries.dtype).over(
            TABLE_SIDE + 1, entries, planes, _splitting(entries.strides, encodings, x_picks)
        )
        return planes

    return table.derive(device, ("planes", x_picks), split)


@lru_cache(maxsize=64)
def _splitting(strides: tuple[int, int], encodings: tuple[Encoding, ...], x_picks: bool) -> Any:
    axes = [(s, e.first_code, e.by_magnitude) for s, e in zip(strides, encodings, strict=True)]
    rows, columns = axes[::-1] if x_picks else axes
    return indices(*rows, *columns, encodings[0].side)
