"""Predicts a plan's time from the work that it does.

A call takes about as long as the worst of four things: the host's launches, the memory traffic, the
card's arithmetic, and the longest chain of work in one thread. The model is a smooth maximum of the
four. `python -m benchmarks.fit_signals` measures the plans and writes their rates.json.
"""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cuconv._core.cost import smooth_maximum
from cuconv._core.device import SECTOR_BYTES, Limits
from cuconv._signal.geometry import Axis, Geometry

RATES_FILE = Path(__file__).with_name("rates.json")


class Work(NamedTuple):
    """What one slab of a plan does. Plans of one `kind` share their rates."""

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


def seconds(work: Work, limits: Limits) -> float:
    return model(work, fitted_rates()[work.kind], limits.multiprocessors)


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
    samples = geometry.members * math.prod(min(a.n, a.m + a.k - 1) for a in geometry.axes)
    streams = (
        (samples, along.x_stride, geometry.x_dtype.itemsize),
        (math.prod(geometry.shape), along.y_stride, geometry.y_dtype.itemsize),
    )
    return sum(n * min(max(abs(stride), 1) * size, SECTOR_BYTES) for n, stride, size in streams)


@cache
def fitted_rates() -> dict[str, Rates]:
    table = json.loads(RATES_FILE.read_text("utf-8"))["rates"]
    return {kind: Rates(*rates) for kind, rates in table.items()}
