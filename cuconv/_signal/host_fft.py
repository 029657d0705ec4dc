"""Convolution of floats by SciPy's transforms, with NaN, range and local accuracy mended.

The signal is zero beyond its ends.
"""

import numpy as np

from cuconv._base.dtypes import FLOAT32, FLOAT64, real_dtype, wide_dtype
from cuconv._base.lazy import load
from cuconv._base.spec import HostArray
from cuconv._signal.problem import Extent

# Overlap-add beats one large transform for a signal this long that is this many times its filter.
_OVERLAP_ADD_SAMPLES = 2**14
_OVERLAP_ADD_RATIO = 16
# These are the octaves of signal/guard.cuh. A transform in double precision adds those of its own.
_LOUD_OCTAVES = {FLOAT32: 32, FLOAT64: 7}


def by_fft(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    axes = _axes(extents)
    if _is_ordinary(x, axes) and _is_ordinary(h, axes):
        return transform(x, h, extents)
    x_bad, h_bad = ~np.isfinite(x), ~np.isfinite(h)
    if not (x_bad.any() or h_bad.any()):
        return _in_range(x, h, extents)
    y = _in_range(np.where(x_bad, 0, x), np.where(h_bad, 0, h), extents)
    commuted = [extent._replace(n=extent.k, k=extent.n) for extent in extents]
    _spoil(y, _windows_holding(x_bad, extents) | _windows_holding(h_bad, commuted))
    return y


def by_local_fft(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    """In rounds, as signal/guard.cuh explains. The taps are finite, and no sample is infinite."""
    axes, least = _axes(extents), 2.0 ** -_LOUD_OCTAVES[real_dtype(x.dtype)]
    is_nan, dtype = np.isnan(x), wide_dtype(x.dtype)
    x, h = np.where(is_nan, 0, x).astype(dtype, copy=False), h.astype(dtype, copy=False)
    y = np.zeros([extent.m for extent in extents], dtype)
    pending, sizes = np.ones(y.shape, bool), np.maximum(abs(x.real), abs(x.imag))
    lowest = np.minimum(x.min(axes, keepdims=True), h.min(axes, keepdims=True))
    while pending.any():
        is_loud = sizes > least * sizes.max(axes, keepdims=True)
        served = pending & _windows_holding(is_loud, extents)
        np.copyto(y, by_fft(x, h, extents), where=served)
        x[is_loud] = sizes[is_loud] = 0
        pending &= ~served
        if pending.any():  # The outputs of silent windows stay zeros.
            pending &= _windows_holding(sizes > 0, extents)
    if dtype.kind == "f":
        np.maximum(y, 0, out=y, where=lowest >= 0)
    if is_nan.any():
        _spoil(y, _windows_holding(is_nan, extents))
    return y


def _axes(extents: list[Extent]) -> tuple[int, ...]:
    return tuple(axis for axis, extent in enumerate(extents) if extent.convolved)


def _spoil(y: HostArray, where: HostArray) -> None:
    np.copyto(y, complex(np.nan, np.nan) if y.dtype.kind == "c" else np.nan, where=where)


def _windows_holding(marks: HostArray, extents: list[Extent]) -> HostArray:
    """Whether each output's window holds a marked sample."""
    for axis in _axes(extents):
        (n, k, m, first, *_), counts = extents[axis], np.insert(marks, 0, False, axis).cumsum(axis)
        ends = np.arange(first + 1, first + 1 + m)
        marks = counts.take(ends.clip(0, n), axis) > counts.take((ends - k).clip(0, n), axis)
    return marks


def _is_ordinary(array: HostArray, axes: tuple[int, ...]) -> bool:
    """Whether each member of the batch is finite and needs no gain. It takes one quick pass."""
    indices, limit = list(range(array.ndim)), 4.0 ** min(np.finfo(array.dtype).maxexp // 4, 256)
    kept = [axis for axis in indices if axis not in axes]
    energies = sum(np.einsum(part, indices, part, indices, kept) for part in _parts(array))
    return bool(array.size / limit < np.min(energies) and np.max(energies) < limit)


def _in_range(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    """`transform`, with gains where it could overflow or underflow (see signal/range.cuh)."""
    axes, held = _axes(extents), np.finfo(x.dtype)
    x_exponents, h_exponents = (_exponents(array, axes) for array in (x, h))
    if max(abs(x_exponents).max(), abs(h_exponents).max()) <= held.maxexp // 4:
        return transform(x, h, extents)
    y = transform(_scaled(x, -x_exponents), _scaled(h, -h_exponents), extents)
    exponents = x_exponents + h_exponents
    # Rounding error must not turn the largest finite number, a common marker, into infinity.
    largest = np.ldexp(held.max, -exponents)
    for part in _parts(y):
        np.clip(part, -largest, largest, part, where=abs(part) * 0.9999 < largest)
    return _scaled(y, exponents)


def _parts(array: HostArray) -> tuple[HostArray, ...]:
    return (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def _exponents(array: HostArray, axes: tuple[int, ...]) -> HostArray:
    """The exponent of the largest magnitude in each member of the batch."""
    peaks = [abs(part).max(axes, keepdims=True) for part in _parts(array)]
    exponents: HostArray = np.frexp(np.max(peaks, axis=0))[1]
    return exponents


def _scaled(array: HostArray, exponents: HostArray) -> HostArray:
    scaled = np.empty_like(array)
    for source, target in zip(_parts(array), _parts(scaled), strict=True):
        np.ldexp(source, exponents, target)
    return scaled


def transform(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    scipy_signal = load("scipy.signal")
    axes = _axes(extents)
    n, k = extents[axes[0]][:2]
    long = len(axes) == 1 and n >= max(_OVERLAP_ADD_SAMPLES, _OVERLAP_ADD_RATIO * k)
    full: HostArray = (scipy_signal.oaconvolve if long else scipy_signal.fftconvolve)(
        x, h, axes=axes
    )
    return full[tuple(slice(extent.first, extent.first + extent.m) for extent in extents)]
