"""States the work of the signal kernels, for the cost model.

A kernel takes about as long as the worst of four things: the host's launches, the memory traffic,
the GPU's arithmetic, and the longest chain of work in one thread.
"""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, Protocol

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._planning.cost import Cost, slowdowns
from cuconv._runtime.device import SECTOR_BYTES, Limits
from cuconv._signal.geometry import Geometry, SignalAxis


class Work(NamedTuple):
    """Some of what a plan does for one partition. Works of one `kind` share their rates."""

    kind: str
    launches: float
    traffic: float  # Bytes read and written.
    arithmetic: float  # Operations of the inner loops, over all threads.
    elements: float  # Elements that are fetched, staged or stored around those loops.
    depth: float  # Operations of one thread.

    def cost(self, limits: Limits) -> Cost:
        is_double, (launches, traffic, arithmetic, elements, depth) = _rates_of(self.kind)
        (double, memory), each = slowdowns(limits), 1 / limits.sm_count
        slow = double if is_double else 1
        computing = {arithmetic: self.arithmetic * each * slow, elements: self.elements * each}
        moving, chain = {traffic: self.traffic * memory}, {depth: self.depth}
        return Cost(({launches: self.launches}, moving, computing, chain), {})


@cache
def _rates_of(kind: str) -> tuple[bool, list[str]]:
    """Whether the kind's arithmetic is in double precision, and the names of its rates."""
    is_double = not {"float64", "complex128"}.isdisjoint(kind.split())
    return is_double, [f"signal {kind}: {field}" for field in Work._fields[1:]]


class Priced(Protocol):
    @property
    def partition(self) -> tuple[int, ...]: ...

    def works(self, geometry: Geometry) -> list[Work]: ...


def predicted_seconds(plan: Priced, geometry: Geometry, limits: Limits) -> float:
    return partition_count(plan.partition, geometry) * seconds(
        plan.works(geometry.partition(plan.partition)), limits
    )


def seconds(works: Iterable[Work], limits: Limits) -> float:
    return sum(work.cost(limits).seconds() for work in works)


def partition_count(partition: tuple[int, ...], geometry: Geometry) -> int:
    return math.prod(map(ceil_div, geometry.shape, partition))


def traffic(geometry: Geometry, along: SignalAxis) -> float:
    """The bytes to read and write each element once, with neighbouring threads `along` an axis."""
    samples = geometry.members * math.prod(min(axis.n, axis.window) for axis in geometry.axes)
    written = moved_bytes(math.prod(geometry.shape), along.y_stride, geometry.y_dtype)
    return moved_bytes(samples, along.x_stride, geometry.x_dtype) + written


def moved_bytes(elements: int, stride: int, dtype: DType) -> int:
    return elements * min(max(abs(stride), 1) * dtype.itemsize, SECTOR_BYTES)
