"""The emulator's maps for the TMA, held to what the CUDA driver demands of one."""

import numpy as np

from cuconv._runtime.structs import Struct, ints


def fault_in(buffer, layout, encoded):
    """What is wrong with this map of this buffer, if anything."""
    size, first = layout.dtype.itemsize, int.from_bytes(encoded[:8], "little")
    low, high = (first - layout.offset + bound for bound in buffer.spec.bounds)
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


def encode(layout, address):
    """`TensorMap` of include/emulator.h."""
    sizes = ints(shape=layout.shape, box=layout.box, steps=layout.steps)
    others = ints(itemsize=layout.dtype.itemsize, tf32=layout.tf32, unused=[0] * 5)
    strides = list(layout.strides)
    return Struct(first=address + layout.offset, strides=strides, **sizes, **others).content
