"""The emulator's maps for the copy engine, held to what the CUDA driver demands of one."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cuconv._runtime.structs import by_value, struct

# `TensorMap` of include/emulator.h.
_MAP = struct(
    first=np.uintp,
    strides=(np.int64, (4,)),
    **dict.fromkeys(["shape", "box", "steps"], (np.int32, (5,))),
    itemsize=np.int32,
    tf32=np.int32,
    unused=(np.int32, (5,)),
)


def fault_in(layout, array):
    """What is wrong with this map of this array, if anything."""
    size, (low, high) = layout.dtype.itemsize, byte_bounds(array)
    first = array.ctypes.data + layout.offset
    end = first + size + np.dot(np.subtract(layout.shape, 1), (*layout.strides, size))
    demands = {
        "is misaligned": all(each % 16 == 0 for each in (first, *layout.strides)),
        "has a stride out of range": all(0 <= each < 2**40 for each in layout.strides),
        "has an empty axis": min(*layout.shape, *layout.box, *layout.steps) >= 1,
        "has too large a box": max(layout.spans) <= 256 and max(layout.steps) <= 8,
        "has rows that no swizzle fits": layout.box[-1] * size in (32, 64, 128),
        "leaves its array": low <= first and end <= high,
    }
    return next((f"{layout} {fault}" for fault, met in demands.items() if not met), None)


def encode(layout, array):
    axes = layout.strides, layout.shape, layout.box, layout.steps
    first = array.ctypes.data + layout.offset
    return by_value(_MAP, first, *axes, layout.dtype.itemsize, layout.tf32, 0)
