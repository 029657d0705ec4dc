"""Sorts a map's rows by their taps, into the tables of kernels_cu/sparse/schedule.cuh."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import INT32
from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array, ArraySpec, Shape
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._runtime.program import ITEM_THREADS, Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._sparse.algorithms import sorting
from cuconv._sparse.algorithms.pair_lists import PairLists, make_lists
from cuconv._sparse.algorithms.report import Findings
from cuconv._sparse.algorithms.statistics import (
    BAND_ROWS,
    BAND_STRIPS,
    MASK_BITS,
    MapStatistics,
    record_words,
)
from cuconv._sparse.grid import centred_window


class Schedule:
    """A map with outputs, as the kernels on one GPU read it. `wait` must precede any use."""

    statistics: MapStatistics

    def __init__(
        self, device: Device, neighbors: Table, centre: int | None, turns: Array, records: Array
    ) -> None:
        """`centre` is the tap that joins each row to itself, if there is one."""
        self.turns, self.records = Table.adopt(device, turns), Table.adopt(device, records)
        self._device, self._neighbors, self._centre = device, neighbors, centre

    def wait(self, report: Array) -> Findings:
        found = Findings(self._device, report)
        work = found.pairs, found.strip_taps, found.band_taps
        self.statistics = MapStatistics.rounded(self._neighbors.spec.shape[1], *work)
        return found

    @cached_property
    def lists(self) -> PairLists:
        """The first access waits."""
        with self._device.make_current():
            neighbors = self._neighbors.on(self._device, self._device.stream())
            return make_lists(self._device, neighbors.array, self._centre)


ScheduleOf: TypeAlias = Callable[[Any], Schedule]  # It takes a call's op to its map's schedule.


def schedule_specs(taps: int, outputs: int) -> tuple[ArraySpec, ArraySpec]:
    """The specs of the turns and of the records."""
    bands = ceil_div(outputs, BAND_ROWS)
    records = ArraySpec.dense((bands, record_words(taps, taps)), INT32)
    return ArraySpec.dense((bands,), INT32), records


def bind_schedule(build: Builder, shape: Shape, neighbors: Buffer, *results: Buffer) -> None:
    """Sort a map's rows. The results are the turns, the records and a cleared report."""
    (kernel, bits, passes), (taps, outputs) = scheduler(shape), neighbors.spec.shape
    bands, parts = ceil_div(outputs, BAND_ROWS), sorting.parts_of(outputs)
    scratch = build.scratch(8 * (2 * outputs + parts * sorting.DIGITS // 2 + bands))
    tasks = 2 * (bands + passes * parts) + ceil_div(bands, BAND_STRIPS)
    grid = Grid(tasks, ITEM_THREADS, sorting.SHARED_BYTES)
    build.launch(kernel, grid, neighbors, bits, scratch, *results, outputs, parts, np.int32(taps))


@lru_cache(maxsize=64)
def scheduler(shape: Shape) -> tuple[Kernel, Table, int]:
    """The kernel, the taps' bits, and the passes of the sort."""
    bits = pattern_bits(shape)
    passes = int(bits.max()) // sorting.DIGIT_BITS + 1
    return Kernel.instance("sparse/make_schedule.cu", passes), Table.of(bits), passes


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
