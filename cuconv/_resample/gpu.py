"""Launches the kernels of kernels_cu/resample/. Lengths are no part of a plan or of a cache."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, real_dtype
from cuconv._base.integers import ceil_div
from cuconv._resample import planner
from cuconv._resample.problem import Problem, split_shape
from cuconv._runtime.device import SECTOR_BYTES, Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, indices, struct

_TILING = struct(
    period=np.int64,
    **dict.fromkeys(
        ["phase_taps", "reach", "samples", "pitch", "taps_bytes", "threads", "shares"], np.int32
    ),
    **dict.fromkeys(["advance", "phases", "bundles", "groups", "phase_tiles"], DIVISOR),
)


class Filter(NamedTuple):
    """The dtypes of x, h and y, and then `Filter` of resample/rows.cuh."""

    dtypes: tuple[DType, DType, DType]
    taps: int
    stride: int
    gain: int
    up: int
    down: int


def resample(device: Device, problem: Problem, x: Array, h: Array) -> Array:
    """The arrays are `readable` on `device`, the current one."""
    y = device.empty(problem.shape(x.shape), problem.dtype)
    if not y.size:
        return y
    outer, n, inner = split_shape(x.shape, problem.axis)
    x = x.reshape(outer, n, inner)
    dtypes, steps = (x.dtype, h.dtype, y.dtype), [step // x.itemsize for step in x.strides]
    key = Filter(dtypes, len(h), h.strides[0] // h.itemsize, problem.gain, problem.up, problem.down)
    extension = Boundary.ZERO if problem.is_zero_padded else problem.extension
    rows = indices(outer, inner, n, problem.outputs, problem.shift, *steps, extension)
    arguments = x, h, y, y.dtype.type(problem.fill), rows

    # Tiles read along a row. Where rows lie side by side, threads that span them read better.
    plan = tile_plan(device, key) if inner * y.itemsize <= SECTOR_BYTES else None
    cycles = ceil_div(problem.outputs, plan.filtering.period) if plan else 0
    if plan is None or 4 * cycles < plan.tile_cycles:
        _general(device, key).over(item_blocks(y.size), *arguments)
        return y
    tiles = ceil_div(cycles, plan.tile_cycles)
    blocks = outer * inner * tiles * plan.phase_tiles
    tile_launch(device, key, plan).over(blocks, *arguments, _divisor(inner), _divisor(tiles))
    return y


@lru_cache(maxsize=256)
def tile_plan(device: Device, key: Filter) -> planner.TilePlan | None:
    _, h_dtype, dtype = key.dtypes
    tap_dtype = dtype if h_dtype.kind == "c" else real_dtype(dtype)
    filtering = planner.Filtering(key.taps, key.up, key.down, tap_dtype.itemsize, dtype.itemsize)
    return planner.choose(filtering, device.limits)


@lru_cache(maxsize=256)
def tile_launch(device: Device, key: Filter, plan: planner.TilePlan) -> Launch:
    filtering, shape = plan.filtering, (plan.bundle, plan.cycles, plan.patch, planner.MAX_THREADS)
    counts = filtering.advance, plan.phases, plan.bundles, plan.groups, plan.phase_tiles
    sizes = (
        filtering.phase_taps,
        plan.reach,
        plan.samples,
        plan.pitch,
        plan.taps_bytes,
        plan.threads,
    )
    tiling = by_value(_TILING, filtering.period, *sizes, plan.shares, *map(divisor, counts))
    kernel = Kernel.instance("resample/polyphase_tile.cu", *key.dtypes, *shape)
    grid = Grid(0, plan.threads, plan.shared_bytes)
    return Launch(device, kernel, grid, (indices(*key[1:]), tiling), str(plan))


@lru_cache(maxsize=256)
def _general(device: Device, key: Filter) -> Launch:
    kernel = Kernel.instance("resample/polyphase_general.cu", *key.dtypes)
    name = "polyphase, a thread an output"
    return Launch(device, kernel, Grid(0, ITEM_THREADS), (indices(*key[1:]),), name)


@lru_cache(maxsize=64)
def _divisor(value: int) -> Any:
    return by_value(DIVISOR, *divisor(value))
