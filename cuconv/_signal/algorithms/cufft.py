"""Plans that pad both operands and multiply their cuFFT spectra: for any rank and any filter."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, real_dtype
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._primitives.fft import MAX_FFT_RANK, Fft
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._signal.algorithms.cost import Work, traffic
from cuconv._signal.algorithms.memory import fit_partition
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.screening import (
    Screening,
    can_screen,
    flag_sizes,
    screenings,
    spread_non_finite,
)
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.geometry import Geometry, batch_axis, merged

_COPIES = 3  # The padded signal, its spectrum, and cuFFT's work area.
_THREADS, _PER_THREAD = 256, 8


class Circle(NamedTuple):
    """A circular convolution along one axis."""

    length: int
    dropped: int  # Leading zeros of the window that wrap around, and so need no room of their own.


@dataclass(frozen=True)
class CufftPlan(SignalPlan):
    method, is_local = "fft", False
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

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        around, dtype = circles(geometry), self.dtype
        lengths = [circle.length for circle in around]
        x_window = _padded(_signal(geometry, around), lengths, dtype)
        h_window = _padded(geometry.reversed_taps(), lengths, dtype)
        y_shape = (*geometry.shape[: -len(lengths)], *lengths)
        x_fft, h_fft, y_fft = (
            Fft(tuple(map(int, shape)), len(lengths), dtype)
            for shape in (x_window.shape, h_window.shape, y_shape)
        )

        def transform(
            build: Builder, source: Buffer, spectrum: Buffer, flags: Buffer, is_x: bool = False
        ) -> None:
            window, fft, scale = (
                (x_window, x_fft, 1) if is_x else (h_window, h_fft, 1 / math.prod(lengths))
            )
            window = window.numbered(geometry.numbering(signals=is_x, filters=not is_x))
            padded = build.scratch(fft.signal, "padded")
            for screening in screenings(build, window, flags):
                _copy_window(build, window, dtype, scale, screening, source, padded, flags, flags)
            fft.forward(build, padded, spectrum)

        x_flag_bytes, h_flag_bytes = flag_sizes(geometry)
        of_taps = h_fft.bins.nbytes, h_flag_bytes
        factor, h_flags = build.derived(h, h_window, of_taps, transform)
        flags = build.scratch(x_flag_bytes, "flags"), h_flags
        product = spectrum = build.scratch(x_fft.bins, "spectrum")
        transform(build, x, spectrum, flags[0], is_x=True)
        if x_fft.bins != y_fft.bins:
            product = build.scratch(y_fft.bins, "product")
        _multiply(build, len(lengths), spectrum, factor.viewed(h_fft.bins), product)
        result = build.scratch(y_fft.signal, "padded")
        y_fft.inverse(build, product, result)
        y_window = _cropped(geometry, around, y_shape, dtype)
        y_window = y_window.numbered(geometry.numbering(signals=True, filters=True))
        _copy_window(
            build, y_window, dtype, 1, Screening.of(geometry), result, y, *flags, crops=True
        )
        spread_non_finite(build, geometry, dtype, "padded", x, h, y, *flags)


def cufft_plans(
    geometry: Geometry, partition: tuple[int, ...], dtype: DType, budget: int, limits: Limits
) -> Iterator[CufftPlan]:
    budget = min(budget, _COPIES * limits.max_blocks * dtype.itemsize)
    # Cutting an axis to less than its filter's length would save little memory.
    units = [axis.k for axis in geometry.axes]
    partition = fit_partition(
        geometry, partition, units, CufftPlan(partition, dtype).scratch_bytes, budget
    )
    part = geometry.partition(partition)
    if part.members * _points(part) <= limits.max_blocks and can_screen(part, limits):
        yield CufftPlan(partition, dtype)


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


def _signal(geometry: Geometry, around: list[Circle]) -> Geometry:
    """Each signal, as something to copy."""
    axes = zip(geometry.axes, around, strict=True)
    return replace(
        geometry.distinct_signals(),
        axes=tuple(axis._replace(origin=axis.origin + circle.dropped) for axis, circle in axes),
        conjugate_output=False,
    )


def _padded(source: Geometry, lengths: list[int], dtype: DType) -> Geometry:
    axes = tuple(axis._replace(m=length) for axis, length in zip(source.axes, lengths, strict=True))
    window = replace(source, axes=axes)
    return window.writing(contiguous_strides(window.shape), dtype)


def _cropped(
    geometry: Geometry, around: list[Circle], shape: tuple[int, ...], dtype: DType
) -> Geometry:
    axes = tuple(
        axis._replace(n=circle.length, origin=axis.k - 1 - circle.dropped)
        for axis, circle in zip(geometry.axes, around, strict=True)
    )
    return replace(geometry, axes=axes).reading(contiguous_strides(shape), dtype)


def _copy_window(
    build: Builder,
    window: Geometry,
    dtype: DType,
    scale: float,
    screening: Screening,
    *buffers: Buffer,
    crops: bool = False,
) -> None:
    shape = len(window.axes), crops, _THREADS, _PER_THREAD
    kernel = Kernel.instance("signal/copy_window.cu", window.x_dtype, window.y_dtype, dtype, *shape)
    packed, items = pack(window)
    blocks = screening.blocks(ceil_div(items, _THREADS * _PER_THREAD), build.limits)
    constants = fill_argument(window, dtype), real_dtype(dtype).type(scale), np.int32(screening)
    build.launch(kernel, Grid(blocks, _THREADS), *buffers, *constants, packed)


def _multiply(build: Builder, rank: int, x: Buffer, h: Buffer, y: Buffer) -> None:
    """Dense spectra of `rank` axes. The batch axes before those broadcast."""
    shape, point = y.spec.shape, y.spec.dtype
    strides = [
        [step * (n > 1) for step, n in zip(b.spec.steps, b.spec.shape, strict=True)]
        for b in (x, h, y)
    ]
    bins = batch_axis(math.prod(shape[-rank:]), 1, 1, 1)
    batch = merged(map(batch_axis, shape[:-rank], *strides))
    packed, items = pack(Geometry((bins,), tuple(batch), point, point, point))
    kernel = Kernel.instance("signal/multiply_spectra.cu", point)
    build.launch(kernel, Grid.of_items(items), x, h, y, packed)
