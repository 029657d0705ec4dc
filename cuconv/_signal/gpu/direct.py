"""Launchers of the direct kernels. Each is called with x, h and y."""

from functools import partial

import numpy as np

from cuconv._core.device import Device, Grid
from cuconv._core.integers import ceil_div
from cuconv._core.launch import Launch, capped
from cuconv._core.sources import Kernel, template
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.structs import fill_argument, pack
from cuconv._signal.plan.direct_general import THREADS, GeneralPlan
from cuconv._signal.plan.direct_line import LinePlan
from cuconv._signal.plan.direct_tile import ROOMY_BLOCKS, TilePlan


def prepare_general(device: Device, plan: GeneralPlan, geometry: Geometry) -> Launch:
    kernel = Kernel.instance(
        "signal/direct_general.cu", *plan.types, len(geometry.axes), THREADS, plan.team
    )
    packed, outputs = pack(geometry)
    shared_bytes = THREADS * plan.types.sum.itemsize if plan.team > 1 else 0
    grid = Grid(ceil_div(outputs * plan.team, THREADS), THREADS, shared_bytes)
    return Launch(
        device, kernel, grid, (fill_argument(geometry, plan.types.sum), packed), str(plan)
    )


def prepare_line(device: Device, plan: LinePlan, geometry: Geometry) -> Launch:
    kernel = Kernel.instance(
        "signal/direct_line.cu",
        *plan.types,
        plan.threads,
        plan.per_thread,
        plan.patch,
        geometry.taps % plan.patch,
        plan.segment,
        plan.min_blocks,
    )
    packed, tiles = pack(geometry, [plan.tile])
    grid = Grid(tiles, plan.threads, plan.shared_bytes)
    return Launch(
        device, kernel, grid, (fill_argument(geometry, plan.types.sum), packed), str(plan)
    )


def prepare_tile(device: Device, plan: TilePlan, geometry: Geometry) -> Launch:
    geometry = plan.arrange(geometry)
    depth, height, width = geometry.axes
    patch_rows, patch_cols = plan.patch
    planes, rows, cols = plan.segment
    instance = partial(
        Kernel.instance,
        "signal/direct_tile.cu",
        *plan.types,
        template("TileShape", *plan.tile),
        template("PatchShape", *plan.patch, height.k % patch_rows, width.k % patch_cols),
        rows,
        cols,
        plan.segment != (depth.k, height.k, width.k),
        *plan.copy,
    )
    kernel = capped(device, instance, plan.min_blocks, ROOMY_BLOCKS)
    packed, tiles = pack(geometry, plan.tile.outputs)
    constants = fill_argument(geometry, plan.types.sum), packed, np.int32(planes)
    grid = Grid(tiles, plan.tile.threads, plan.shared_bytes)
    return Launch(device, kernel, grid, constants, str(plan))
