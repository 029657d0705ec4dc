"""Launcher of lut/spread_nan.cu, which ends the plans that encode float operands."""

from collections.abc import Callable

import numpy as np

from cuconv._base.dtypes import is_exact
from cuconv._base.integers import round_up
from cuconv._lut.geometry import Geometry
from cuconv._lut.gpu.call import Call
from cuconv._lut.gpu.structs import direct_layer
from cuconv._runtime.device import VECTOR_BYTES, Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch
from cuconv._runtime.sources import Kernel


def flag_bytes(blocks: int) -> int:
    """Of common/block_flags.cuh, for an encoder with so many blocks."""
    return round_up(blocks, VECTOR_BYTES)


def prepare_spreading(
    device: Device, geometry: Geometry, blocks: int, label: tuple[str, int]
) -> Callable[[Call, Array, Array], None]:
    """Is called with the call, y, and the flags that an encoder with so many blocks has set."""
    layer = geometry.problem.layer
    if is_exact(layer.dtype):
        return lambda call, y, flags: None
    taps, fields = direct_layer(device, geometry)
    dtypes = layer.x_dtype, layer.weight_dtype, layer.dtype
    kernel = Kernel.instance("lut/spread_nan.cu", *dtypes, len(geometry.axes))
    constants = np.uint32(flag_bytes(blocks) // VECTOR_BYTES), fields
    grid = Grid(device.limits.multiprocessors, ITEM_THREADS)
    launch = Launch(device, kernel, grid, constants, *label)
    return lambda call, y, flags: launch(call.x, call.weight, y, taps, flags)
