"""Sorts a map's rows by their taps, into the tables of kernels_cu/sparse/schedule.cuh."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._core.device import WARP, Array, Device, Grid
from cuconv._core.dtypes import INT32
from cuconv._core.integers import ceil_div
from cuconv._core.launch import ITEM_THREADS, Launch, item_blocks, itemwise
from cuconv._core.profile import stage
from cuconv._core.sources import Kernel
from cuconv._sparse.gpu.mapper import PLAN
from cuconv._sparse.grid import Window
from cuconv._sparse.plan import BAND_ROWS, STRIP_ROWS, Census

MASK_BITS = 32
BAND_STRIPS = BAND_ROWS // STRIP_ROWS
_RANKED_BANDS = 2048
_LOADS_IN_FLIGHT = 16


class Schedule(NamedTuple):
    """In the order that sparse_gemm.cu takes them."""

    bands: Array
    order: Array
    sources: Array
    masks: Array


def make_schedule(
    device: Device, neighbors: Array, shape: tuple[int, ...], inputs: int
) -> tuple[Schedule, Census]:
    """The schedule of a map with outputs, for a kernel of this shape. It waits."""
    taps, outputs = neighbors.shape
    sizes = np.int64(outputs), np.int32(taps)
    bits, dtype = _bits_on(device, shape)
    patterns = device.empty((outputs,), dtype)
    itemwise(device, PLAN, "sparse/tap_patterns.cu", dtype).over(
        item_blocks(outputs), neighbors, bits, patterns, *sizes
    )
    with stage(device, "sort_rows", PLAN):
        ascending = patterns.argsort()

    count = ceil_div(outputs, BAND_ROWS)
    schedule = Schedule(
        device.empty((count,), INT32),
        device.empty((count, BAND_ROWS), INT32),
        device.empty((count, taps, BAND_ROWS), INT32),
        device.empty((count, ceil_div(taps, MASK_BITS), BAND_STRIPS), INT32),
    )
    counts = device.empty((count, 3), INT32)
    _arranger(device).over(count, neighbors, ascending, *schedule[1:], counts, *sizes)
    itemwise(device, PLAN, "sparse/rank_bands.cu", ITEM_THREADS, _RANKED_BANDS).over(
        item_blocks(count * WARP), counts, schedule.bands, np.int32(count)
    )
    totals = device.download(counts).sum(0, np.int64).tolist()
    return schedule, Census.rounded(inputs, outputs, *totals)


@lru_cache(maxsize=16)
def _arranger(device: Device) -> Launch:
    kernel = Kernel.instance("sparse/arrange_bands.cu", _LOADS_IN_FLIGHT)
    return Launch(device, kernel, Grid(0, BAND_ROWS, 8 * BAND_STRIPS), (), PLAN)


@lru_cache(maxsize=64)
def _bits_on(device: Device, shape: tuple[int, ...]) -> tuple[Array, np.dtype[np.integer]]:
    """`pattern_bits` on the card, and the narrowest dtype of a pattern, which sorts fastest."""
    bits = pattern_bits(shape)
    return device.upload(bits, wait=True), np.min_scalar_type(1 << int(bits.max()))


def pattern_bits(shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """The bit that each tap sets in the key by which rows are sorted.

    Far taps are the rarest, so they get the top bits. If there are too few bits, taps that lie in
    the same direction share one, since a surface tends to bring them all or none.
    """
    places = Window.centred(shape).offsets()[:, 1:]
    radius = max(shape) // 2
    while radius > 1 and math.prod(min(size, 2 * radius + 1) for size in shape) > MASK_BITS:
        radius = min(radius - 1, MASK_BITS // 2)
    farthest = np.maximum(abs(places).max(0), radius).clip(1)
    directions = np.sign(places) * -(-abs(places) * radius // farthest)
    distinct, kind = np.unique(directions, axis=0, return_inverse=True)
    ranks = (distinct**2).sum(1).argsort(kind="stable").argsort()
    bits: NDArray[np.uint8] = (ranks * MASK_BITS // max(len(ranks), MASK_BITS)).astype(np.uint8)
    return bits[kind.ravel()]
