"""The emulator's maps for the TMA, held to what the CUDA driver demands of one."""

import numpy as np

from cuconv._runtime.structs import Struct, ints
from cuconv._runtime.tensor_map import IM2COL_REACH, MAP_RANK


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
        "has windows that im2col cannot reach": all(
            abs(2 * each + 1) < IM2COL_REACH[len(layout.lower)]
            for each in layout.lower + layout.upper
        ),
        "leaves its array": low <= first and end <= high,
    }
    return next((f"{layout} {fault}" for fault, met in demands.items() if not met), None)


def encode(layout, address):
    """`TensorMap` of include/emulator.h. An im2col map gets spare axes after that of the images."""
    spare = MAP_RANK - len(layout.shape)

    def padded(values, filler):
        return [values[0], *[filler] * spare, *values[1:]]

    pixels, box = (layout.box[0], (1, *layout.box[1:])) if layout.lower else (0, layout.box)
    lower, upper = (np.array([0] * (4 - len(each)) + [*each], "i2") for each in layout[-2:])
    return Struct(
        first=address + layout.offset,
        strides=padded(layout.strides, 0),
        **ints(shape=padded(layout.shape, 1), box=padded(box, 1), steps=padded(layout.steps, 1)),
        **ints(itemsize=layout.dtype.itemsize, tf32=layout.tf32, pixels=pixels),
        lower=lower,
        upper=upper,
    ).content
