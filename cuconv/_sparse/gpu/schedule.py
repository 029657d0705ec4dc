"""Sorts a map's rows by their taps, into the tables of kernels_cu/sparse/schedule.cuh."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import INT32, UINT64
from cuconv._base.integers import ceil_div
from cuconv._runtime.device import Array, Device
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel
from cuconv._sparse.gpu import sorting
from cuconv._sparse.gpu.report import PLAN
from cuconv._sparse.grid import centred_window
from cuconv._sparse.planner import BAND_ROWS, STRIP_ROWS

MASK_BITS = 32
BAND_STRIPS = BAND_ROWS // STRIP_ROWS


class Schedule(NamedTuple):
    turns: Array
    records: Array


def record_words(taps: int, lists: int) -> int:
    """With this many lists of sources."""
    return (1 + lists) * BAND_ROWS + ceil_div(taps, MASK_BITS) * BAND_STRIPS


def make_schedule(
    device: Device, neighbors: Array, shape: tuple[int, ...], report: Array
) -> Schedule:
    """Queue the schedule of a map with outputs, for a kernel of this shape."""
    launch, bits, passes, words = prepare_schedule(device, shape)
    outputs = neighbors.shape[1]
    bands, parts = ceil_div(outputs, BAND_ROWS), sorting.parts_of(outputs)
    turns, records = device.empty((bands,), INT32), device.empty((bands, words), INT32)
    scratch = device.empty((2 * outputs + parts * sorting.DIGITS // 2 + bands,), UINT64)
    tasks = 2 * (bands + passes * parts) + ceil_div(bands, BAND_STRIPS)
    launch.over(tasks, neighbors, bits, scratch, turns, records, report, outputs, parts)
    return Schedule(turns, records)


@lru_cache(maxsize=64)
def prepare_schedule(device: Device, shape: tuple[int, ...]) -> tuple[Launch, Array, int, int]:
    """The launch, the taps' bits, the passes of the sort, and the words of a record."""
    bits = pattern_bits(shape)
    taps, passes = len(bits), int(bits.max()) // sorting.DIGIT_BITS + 1
    kernel = Kernel.instance("sparse/make_schedule.cu", passes)
    launch = Launch(device, kernel, sorting.GRID, (np.int32(taps),), PLAN)
    return launch, device.upload(bits, wait=True), passes, record_words(taps, taps)


def pattern_bits(shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """The bit that each tap sets in the key by which rows are sorted.

    Far taps are the rarest, so they get the top bits. If there are too few bits, taps that lie in
    the same direction share one, since a surface tends to bring them all or none.
    """
    places = centred_window(shape).offsets()[:, 1:]
    radius = max(shape) // 2
    while radius > 1 and math.prod(min(size, 2 * radius + 1) for size in shape) > MASK_BITS:
        radius = min(radius - 1, MASK_BITS // 2)
    farthest = np.maximum(abs(places).max(0), radius).clip(1)
    directions = np.sign(places) * -(-abs(places) * radius // farthest)
    distinct, kind = np.unique(directions, axis=0, return_inverse=True)
    ranks = (distinct**2).sum(1).argsort(kind="stable").argsort()
    bits: NDArray[np.uint8] = (ranks * MASK_BITS // max(len(ranks), MASK_BITS)).astype(np.uint8)
    return bits[kind.ravel()]
