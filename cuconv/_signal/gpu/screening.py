"""Screens a large transform's operands for their range and for NaN (signal/range_flags.cuh)."""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.structs import fill_argument, pack

_THREADS = 512

# Is called with an operand, the array that it fills, and the operand's flags.
FirstKernel: TypeAlias = Callable[[Array, Array, Array], None]


class Screening(IntEnum):
    """The values are those of signal/range_flags.cuh."""

    PLAIN = 0
    FLAGGING = 1
    RESCALING = 2

    @classmethod
    def of(cls, geometry: Geometry) -> "Screening":
        return cls.FLAGGING if geometry.is_guarded else cls.PLAIN


def screened(
    device: Device, geometry: Geometry, prepare: Callable[[Screening], FirstKernel]
) -> FirstKernel:
    """All the launches of the kernel that first reads an operand."""
    first = prepare(Screening.of(geometry))
    if not geometry.is_guarded:
        return first
    again = prepare(Screening.RESCALING)

    def run(operand: Array, target: Array, flags: Array) -> None:
        device.clear(flags)
        first(operand, target, flags)
        again(operand, target, flags)

    return run


def grid_blocks(device: Device, blocks: int, screening: Screening) -> int:
    """The second launch nearly always ends at once, which a small grid does sooner."""
    return (
        min(blocks, device.limits.multiprocessors) if screening is Screening.RESCALING else blocks
    )


def prepare_spreading(
    device: Device, geometry: Geometry, dtype: DType, label: tuple[str, int]
) -> Callable[..., None]:
    """Is called with x, h, y, and the flags of x and of h."""
    if not geometry.is_guarded:
        return lambda *arrays: None
    types = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, dtype
    kernel = Kernel.instance("signal/spread_non_finite.cu", *types, len(geometry.axes), _THREADS)
    constants = fill_argument(geometry, dtype), _search(geometry), _search(_commuted(geometry))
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
