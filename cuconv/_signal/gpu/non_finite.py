"""Launcher of signal/spread_non_finite.cu."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cuconv._core.boundary import Boundary
from cuconv._core.device import VECTOR_BYTES, Device, Grid
from cuconv._core.dtypes import DType
from cuconv._core.integers import round_up
from cuconv._core.launch import Launch
from cuconv._core.sources import Kernel
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.structs import fill_argument, pack

_THREADS = 512


def flag_bytes(blocks: int) -> int:
    """For a kernel that screens its samples in so many blocks."""
    return round_up(blocks, VECTOR_BYTES)


def prepare_spreading(
    device: Device,
    geometry: Geometry,
    dtype: DType,
    x_flag_bytes: int,
    h_flag_bytes: int,
    label: tuple[str, int],
) -> Launch:
    """Called with x, h, y, and the flags that the first kernels on x and on h have set."""
    types = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, dtype
    kernel = Kernel.instance("signal/spread_non_finite.cu", *types, len(geometry.axes), _THREADS)
    searches = _search(geometry), _search(_commuted(geometry))
    vectors = (np.uint32(size // VECTOR_BYTES) for size in (x_flag_bytes, h_flag_bytes))
    constants = *vectors, fill_argument(geometry, dtype), *searches
    return Launch(device, kernel, Grid(device.limits.multiprocessors, _THREADS), constants, *label)


def _search(geometry: Geometry) -> NDArray[np.void]:
    if geometry.boundary is Boundary.ZERO:
        return pack(geometry, [axis.n for axis in geometry.trimmed().axes])[0]
    return pack(geometry, [axis.window for axis in geometry.axes])[0]


def _commuted(geometry: Geometry) -> Geometry:
    """With the taps as the signal. Unless x is padded with zeros, each reaches every output."""
    taps = geometry.reversed_taps()
    axes = (
        a._replace(n=a.k, k=a.n, origin=a.origin + a.k - a.n, x_stride=-a.h_stride)
        if geometry.boundary is Boundary.ZERO
        else a._replace(n=a.k, k=a.window, origin=1 - a.m, x_stride=-a.h_stride)
        for a in geometry.axes
    )
    batch = (axis._replace(x_stride=axis.h_stride) for axis in geometry.batch)
    return replace(taps, axes=tuple(axes), batch=tuple(batch), y_offset=geometry.y_offset)
