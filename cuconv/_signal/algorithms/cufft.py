"""Plans that pad both operands and multiply their cuFFT spectra: for any rank and any filter."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._primitives.fft import MAX_FFT_RANK
from cuconv._runtime.device import Limits
from cuconv._signal.algorithms.cost import Work, traffic
from cuconv._signal.algorithms.memory import fit_slab
from cuconv._signal.algorithms.screening import can_screen, flag_sizes
from cuconv._signal.geometry import Geometry

_COPIES = 3  # The padded signal, its spectrum, and cuFFT's work area.


class Circle(NamedTuple):
    """A circular convolution along one axis."""

    length: int
    dropped: int  # Leading zeros of the window that wrap around, and so need no room of their own.


@dataclass(frozen=True)
class CufftPlan:
    method: ClassVar[str] = "fft"
    slab: tuple[int, ...]
    dtype: DType

    def __str__(self) -> str:
        return f"cuFFT, of {self.dtype}"

    def scratch_bytes(self, geometry: Geometry) -> int:
        rank = len(geometry.axes)
        # A bank's products need room of their own, and so does turning more than three axes.
        copies = _COPIES + any(not axis.x_stride for axis in geometry.batch) + (rank > MAX_FFT_RANK)
        buffers = copies * geometry.members + geometry.filters
        return buffers * _points(geometry) * self.dtype.itemsize + sum(flag_sizes(geometry))

    def works(self, geometry: Geometry) -> list[Work]:
        points = _points(geometry)
        signals = geometry.distinct_signals().members
        transformed = (signals + geometry.filters + geometry.members) * points
        work = Work(
            kind=f"cufft {self.dtype} {min(len(geometry.axes), MAX_FFT_RANK)}-D",
            launches=1,
            traffic=traffic(geometry, geometry.axes[-1]),
            arithmetic=transformed * math.log2(points + 1),
            elements=transformed,
            depth=1,
        )
        return [work]


def cufft_plans(
    geometry: Geometry, slab: tuple[int, ...], dtype: DType, budget: int, limits: Limits
) -> Iterator[CufftPlan]:
    budget = min(budget, _COPIES * limits.max_blocks * dtype.itemsize)
    # Cutting an axis to less than its filter's length would save little memory.
    units = [axis.k for axis in geometry.axes]
    slab = fit_slab(geometry, slab, units, CufftPlan(slab, dtype).scratch_bytes, budget)
    part = geometry.slab(slab)
    if part.members * _points(part) <= limits.max_blocks and can_screen(part, limits):
        yield CufftPlan(slab, dtype)


def circles(geometry: Geometry) -> list[Circle]:
    """The shortest fast circle along each axis. Zeros at both ends of a signal may coincide."""
    found, lengths = [], _fast_lengths()
    for axis in geometry.axes:
        least, dropped = max(axis.wrapped, axis.k), axis.lead
        if geometry.boundary is not Boundary.ZERO or least >= axis.window:
            least, dropped = axis.window, 0
        found.append(Circle(lengths[bisect.bisect_left(lengths, least)], dropped))
    return found


def _points(geometry: Geometry) -> int:
    return math.prod(circle.length for circle in circles(geometry))


@cache
def _fast_lengths() -> list[int]:
    """Even lengths with no prime factor above 5, which cuFFT transforms fastest.

    scipy.fft has this, but importing it would slow every process's first call.
    """
    odd = [3**threes * 5**fives for threes in range(12) for fives in range(8)]
    return sorted(factor << twos for factor in odd for twos in range(1, 64))
