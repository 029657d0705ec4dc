"""Plans that pad both operands and multiply their cuFFT spectra: for any rank and any filter."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

from cuconv._core.boundary import Boundary
from cuconv._core.device import Limits
from cuconv._core.dtypes import DType
from cuconv._core.integers import ceil_div
from cuconv._signal.geometry import Axis, Geometry
from cuconv._signal.plan.cost import Work, traffic

# One padded operand takes at most this share of the card's memory, if slabs can make it so.
MEMORY_SHARE = 1 / 64
# Both operands, their spectra and cuFFT's work area.
BUFFERS = 5


class Circle(NamedTuple):
    """A circular convolution along one axis."""

    length: int
    dropped: int  # Leading zeros of the window that wrap around, and so need no room of their own.


@dataclass(frozen=True)
class CufftPlan:
    method: ClassVar[str] = "fft"
    slab: tuple[int, ...]
    dtype: DType
    circles: tuple[Circle, ...]

    def __str__(self) -> str:
        return f"cuFFT, {'x'.join(map(str, self.lengths))} points of {self.dtype}"

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(circle.length for circle in self.circles)

    def buffer_bytes(self, geometry: Geometry) -> int:
        return geometry.members * math.prod(self.lengths) * self.dtype.itemsize

    def work(self, geometry: Geometry) -> Work:
        points = math.prod(self.lengths)
        signals = math.prod(axis.m for axis in geometry.batch if axis.x_stride)
        transformed = (signals + geometry.filters + geometry.members) * points
        return Work(
            kind=f"cufft {self.dtype} {min(len(self.circles), 3)}-D",
            launches=1,
            traffic=traffic(geometry, geometry.axes[-1]),
            arithmetic=transformed * math.log2(points + 1),
            elements=transformed,
            depth=1,
        )


def cufft_plans(
    geometry: Geometry, slab: tuple[int, ...], dtype: DType, limits: Limits
) -> Iterator[CufftPlan]:
    budget = min(limits.memory_bytes * MEMORY_SHARE, limits.max_blocks // 2 * dtype.itemsize)
    rank = len(geometry.batch)
    # Cutting an axis to less than its filter's length would save no memory.
    floors = [1] * rank + [axis.k for axis in geometry.axes]
    while True:
        part = geometry.slab(slab)
        circles = tuple(
            _circle(axis, whole=axis.m == uncut.m and geometry.boundary is Boundary.ZERO)
            for axis, uncut in zip(part.axes, geometry.axes, strict=True)
        )
        plan = CufftPlan(slab, dtype, circles)
        divisible = [axis for axis, floor in enumerate(floors) if slab[axis] >= 2 * floor]
        if plan.buffer_bytes(part) <= budget or not divisible:
            break
        cut = max(divisible, key=lambda axis: (axis < rank, slab[axis] / floors[axis]))
        slab = (*slab[:cut], ceil_div(slab[cut], 2), *slab[cut + 1 :])
    if part.members * math.prod(plan.lengths) <= limits.max_blocks:
        yield plan


def _circle(axis: Axis, *, whole: bool) -> Circle:
    """The shortest fast circle. A `whole` axis has zeros at both ends, which may coincide."""
    window = axis.m + axis.k - 1
    dropped = max(0, -axis.origin)
    wrapped = max(window - dropped, axis.n + dropped, axis.k)
    minimum, dropped = (wrapped, dropped) if whole and wrapped < window else (window, 0)
    lengths = _fast_lengths()
    return Circle(lengths[bisect.bisect_left(lengths, minimum)], dropped)


@cache
def _fast_lengths() -> list[int]:
    """Even lengths with no prime factor above 5, which cuFFT transforms fastest.

    scipy.fft has this, but importing it would slow every process's first call.
    """
    odd = [3**threes * 5**fives for threes in range(12) for fives in range(8)]
    return sorted(factor << twos for factor in odd for twos in range(1, 64))
