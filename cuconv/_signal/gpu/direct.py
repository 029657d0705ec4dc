"""Launchers of the direct kernels. Each `Launch` is called with x, h and y."""

import math
from functools import cache, partial

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._planning.workspace import Step, Workspace
from cuconv._runtime.device import WARP, Array, Device, Grid
from cuconv._runtime.launch import Launch, capped
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct
from cuconv._signal.algorithms import direct_lags
from cuconv._signal.algorithms.direct_general import THREADS, GeneralPlan
from cuconv._signal.algorithms.direct_lags import LagPlan
from cuconv._signal.algorithms.direct_line import LinePlan
from cuconv._signal.algorithms.direct_tile import ROOMY_BLOCKS, TilePlan
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.structs import fill_argument, pack


def prepare_general(device: Device, plan: GeneralPlan, geometry: Geometry) -> Launch:
    shape = len(geometry.axes), THREADS, plan.team, plan.shared_axis
    kernel = Kernel.instance("signal/direct_general.cu", *plan.types, *shape)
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
    packed, tiles = pack(geometry, [ceil_div(geometry.axes[0].m, plan.tile)])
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
    packed, tiles = pack(
        geometry, [*map(ceil_div, (depth.m, height.m, width.m), plan.tile.outputs)]
    )
    constants = fill_argument(geometry, plan.types.sum), packed, np.int32(planes)
    grid = Grid(tiles, plan.tile.threads, plan.shared_bytes)
    return Launch(device, kernel, grid, constants, str(plan))


def prepare_lags(device: Device, plan: LagPlan, geometry: Geometry) -> Step:
    types, rank, chunks = plan.types, len(geometry.axes), plan.chunks(geometry)
    kernel = Kernel.instance(
        "signal/direct_lags.cu",
        *(types.x, types.h, types.sum, rank, direct_lags.THREADS),
        *(plan.run, plan.lags, plan.warp_slots),
    )
    packed, items = pack(
        geometry.writing(plan.share_strides(geometry), types.sum), plan.tiles(geometry)
    )
    layout = struct(chunks=(DIVISOR, (rank,)), items=DIVISOR, all=np.uint32, shares=np.uint32)
    sharing = by_value(
        layout, [*map(divisor, chunks)], divisor(items), math.prod(chunks), plan.shares
    )
    blocks = ceil_div(items * plan.shares * WARP, direct_lags.THREADS)
    grid, size = Grid(blocks, direct_lags.THREADS, plan.shared_bytes), plan.scratch_bytes(geometry)
    constants = fill_argument(geometry, types.sum), packed, sharing
    multiply = Launch(device, kernel, grid, constants, str(plan), size)
    adder, sums = plan.adding(geometry)
    add, one = prepare_general(device, adder, sums), _one(device, sums.h_dtype)

    def run(x: Array, h: Array, y: Array, workspace: Workspace) -> None:
        shares = workspace.scratch("shares", size)
        multiply(x, h, shares)
        add(shares, one, y)

    return run


@cache  # One for each card and type of sum.
def _one(device: Device, dtype: DType) -> Array:
    return device.upload(np.ones(1, dtype), wait=True)
