"""Launches the fused overlap-save kernel, after the one that transforms its filters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuconv._core.device import WARP, Array, Device, Grid
from cuconv._core.dtypes import complex_dtype, real_dtype
from cuconv._core.integers import ceil_div
from cuconv._core.launch import Launch
from cuconv._core.sources import Kernel
from cuconv._core.twiddles import twiddle_table
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.structs import fill_argument, pack
from cuconv._signal.plan.overlap_save import OverlapSavePlan


def prepare_overlap_save(
    device: Device, plan: OverlapSavePlan, geometry: Geometry
) -> Callable[[Array, Array, Array], None]:
    point = complex_dtype(plan.dtype)
    table = twiddle_table(device, plan.size, point)
    spectra_shape = geometry.filters, plan.size
    label = str(plan), geometry.filters * plan.size * point.itemsize
    transform_filters = _filter_spectrum(device, plan, geometry, label)
    convolve = _overlap_save(device, plan, geometry, label)

    def run(x: Array, h: Array, y: Array) -> None:
        spectra = device.empty(spectra_shape, point)
        transform_filters(h, table, spectra)
        convolve(x, h, y, table, spectra)

    return run


def _filter_spectrum(
    device: Device, plan: OverlapSavePlan, geometry: Geometry, label: tuple[str, int]
) -> Launch:
    # A team's transform does not depend on how the block is shared, so use the smallest block.
    plan = replace(plan, teams=ceil_div(WARP, plan.threads // plan.teams))
    kernel = Kernel.instance(
        "signal/filter_spectrum.cu", geometry.h_dtype, real_dtype(plan.dtype), plan.size, plan.teams
    )
    bank = replace(geometry, batch=tuple(axis for axis in geometry.batch if axis.h_stride))
    packed, filters = pack(bank, [geometry.axes[0].m])
    grid = Grid(ceil_div(filters, plan.teams), plan.threads, plan.shared_bytes)
    return Launch(device, kernel, grid, (packed,), *label)


def _overlap_save(
    device: Device, plan: OverlapSavePlan, geometry: Geometry, label: tuple[str, int]
) -> Launch:
    (axis,) = geometry.axes
    kernel = Kernel.instance(
        "signal/overlap_save.cu",
        geometry.x_dtype,
        geometry.h_dtype,
        geometry.y_dtype,
        plan.dtype,
        plan.size,
        plan.teams,
        plan.interleaved,
        axis.x_stride == axis.y_stride == 1,
        plan.min_blocks,
    )
    packed, transforms = pack(geometry, [plan.tile])
    grid = Grid(ceil_div(transforms, plan.teams), plan.threads, plan.shared_bytes)
    constants = fill_argument(geometry, plan.dtype), packed, np.int32(plan.overlap)
    return Launch(device, kernel, grid, constants, *label)
