"""Predicts a plan's time from the work that it does.

A kernel takes about as long as the worst of four things: the host's launches, the memory traffic,
the card's arithmetic, and the longest chain of work in one thread. The model is a smooth maximum of
the four, added up over a plan's kernels. `python -m benchmarks.fit_signals` writes rates.json.
"""

import json
import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._planning.cost import smooth_maximum
from cuconv._runtime.device import SECTOR_BYTES, Limits
from cuconv._signal.geometry import Axis, Geometry

RATES_FILE = Path(__file__).with_name("rates.json")


class Work(NamedTuple):
    """What one slab of a plan does, or a part of that. Works of one `kind` share their rates."""

    kind: str
    launches: float
    traffic: float  # Bytes read and written.
    arithmetic: float  # Operations of the inner loops, over all threads.
    elements: float  # Elements that are fetched, staged or stored around those loops.
    depth: float  # Operations of one thread.


class Rates(NamedTuple):
    """Seconds for one unit of each field of `Work`; on one multiprocessor where that applies."""

    launches: float
    traffic: float
    arithmetic: float
    elements: float
    depth: float


class Priced(Protocol):
    @property
    def slab(self) -> tuple[int, ...]: ...

    def works(self, geometry: Geometry) -> list[Work]: ...


def predicted_seconds(plan: Priced, geometry: Geometry, limits: Limits) -> float:
    return slab_count(plan.slab, geometry) * seconds(plan.works(geometry.slab(plan.slab)), limits)


def seconds(works: Iterable[Work], limits: Limits) -> float:
    rates = fitted_rates()
    return sum(model(work, rates[work.kind], limits.multiprocessors) for work in works)


def slab_count(slab: tuple[int, ...], geometry: Geometry) -> int:
    return math.prod(map(ceil_div, geometry.shape, slab))


def model(work: Work, rates: Rates, multiprocessors: int) -> float:
    computing = work.arithmetic * rates.arithmetic + work.elements * rates.elements
    bounds = (
        work.launches * rates.launches,
        work.traffic * rates.traffic,
        computing / multiprocessors,
        work.depth * rates.depth,
    )
    return smooth_maximum(bounds)


def traffic(geometry: Geometry, along: Axis) -> float:
    """The bytes to read and write each element once, with neighbouring threads `along` an axis."""
    samples = geometry.members * math.prod(min(axis.n, axis.window) for axis in geometry.axes)
    written = moved_bytes(math.prod(geometry.shape), along.y_stride, geometry.y_dtype)
    return moved_bytes(samples, along.x_stride, geometry.x_dtype) + written


def moved_bytes(elements: int, stride: int, dtype: DType) -> int:
    return elements * min(max(abs(stride), 1) * dtype.itemsize, SECTOR_BYTES)


@cache
def fitted_rates() -> dict[str, Rates]:
    table = json.loads(RATES_FILE.read_text("utf-8"))["rates"]
    return {kind: Rates(*rates) for kind, rates in table.items()}
