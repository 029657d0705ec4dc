"""Launcher of common/copy_strided.cu, which is an assignment whose layouts are known ahead."""

import math
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._planning.operands import Shape
from cuconv._runtime.device import Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

NARROW_LIMIT = 2**31  # Of the elements that a `Divisor` can count.
_COPIED_EACH = 4
_AXIS = struct(source_stride=np.int64, target_stride=np.int64, wide_extent=np.int64, extent=DIVISOR)


class Side(NamedTuple):
    dtype: DType
    strides: Shape  # In bytes.

    @classmethod
    def of(cls, dtype: DType, element_strides: Shape) -> "Side":
        return cls(dtype, tuple(stride * dtype.itemsize for stride in element_strides))


def prepare_copy(
    device: Device, shape: Shape, source: Side | None, target: Side, plan: str, scratch: int = 0
) -> Launch:
    """Is called with a source and a target that has elements. With no `source`, it writes zeros."""
    read = source or Side(target.dtype, (0,) * len(shape))
    axes, elements = _merged(shape, read.strides, target.strides), math.prod(shape)
    is_wide = elements >= NARROW_LIMIT
    fields = [(*strides, n, divisor(1 if is_wide else n)) for n, *strides in axes]
    layout = struct(axes=(_AXIS, (len(axes),)), elements=np.int64, has_source=np.bool_)
    kernel = Kernel.instance("common/copy_strided.cu", read.dtype, target.dtype, len(axes), is_wide)
    grid = Grid(item_blocks(ceil_div(elements, _COPIED_EACH)), ITEM_THREADS)
    copy = by_value(layout, fields, elements, source is not None)
    return Launch(device, kernel, grid, (copy,), plan, scratch)


def _merged(shape: Shape, sources: Shape, targets: Shape) -> list[list[int]]:
    """As few axes as will do, each with its extent and two strides, from the target's innermost."""
    axes: list[list[int]] = []
    for n, *strides in sorted(zip(shape, sources, targets, strict=True), key=lambda a: abs(a[2])):
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1][0] *= n
        elif n > 1:
            axes.append([n, *strides])
    return axes or [[1, 0, 0]]
