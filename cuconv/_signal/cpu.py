"""The same results on the host, through NumPy and SciPy.

SciPy's modules are imported where they are used: they take most of a second to load.
"""

import math
from typing import Any, Literal

import numpy as np

from cuconv._core.boundary import Boundary
from cuconv._core.device import HostArray
from cuconv._core.dtypes import FLOAT32, FLOAT64, is_exact, is_half
from cuconv._core.profile import stage
from cuconv._signal.problem import Extent, Problem

_PAD_MODES: dict[Boundary, Literal["wrap", "symmetric", "reflect", "edge"]] = {
    Boundary.WRAP: "wrap",
    Boundary.SYMMETRIC: "symmetric",
    Boundary.REFLECT: "reflect",
    Boundary.EDGE: "edge",
}
# With this many products in a row, a call of np.convolve for each row pays for itself.
_ROW_PRODUCTS = 2048
# Overlap-add beats one large transform for a signal this long that is this many times its filter.
_OVERLAP_ADD_SAMPLES = 2**14
_OVERLAP_ADD_RATIO = 16


def convolve(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    """The result of `problem`, as a new array."""
    if 0 in problem.shape:
        return np.empty(problem.shape, problem.dtype)
    method = chosen_method(problem, x, h)
    with stage(None, f"host_{method}", f"{method}, on the CPU"), np.errstate(all="ignore"):
        if method == "direct":
            dtype = FLOAT32 if is_half(problem.dtype) else problem.dtype
            y = _direct(
                *_operands(problem, x.astype(dtype, copy=False), h.astype(dtype, copy=False))
            )
        else:
            y = _by_fft(problem, x, h)
        # A view would keep the whole of a transform's buffer alive.
        return y.astype(problem.dtype, order="C", copy=not y.flags.owndata)


def chosen_method(problem: Problem, x: HostArray, h: HostArray) -> str:
    """SciPy's choice for one member of the batch, unless it could round an integer."""
    if problem.method != "auto":
        return problem.method
    if problem.dtype.kind in "bO" or 0 in problem.shape:
        return "direct"
    from scipy.signal import choose_conv_method

    extents = [extent for extent in problem.extents if extent.convolved]
    shapes = [extent.n for extent in extents], [extent.k for extent in extents]
    signal, taps = (np.broadcast_to(0.0, shape) for shape in shapes)
    if problem.swapped:
        signal, taps = taps, signal
    mode = _scipy_mode(extents, signal.shape)
    if choose_conv_method(signal, taps, mode) == "direct":
        return "direct"
    return "direct" if is_exact(problem.dtype) and not _fft_is_exact(problem, x, h) else "fft"


def _scipy_mode(extents: list[Extent], in1_shape: tuple[int, ...]) -> str:
    if all(extent.m == extent.n + extent.k - 1 for extent in extents):
        return "full"
    return "same" if tuple(extent.m for extent in extents) == in1_shape else "valid"


def _fft_is_exact(problem: Problem, x: HostArray, h: HostArray) -> bool:
    """Whether every sum comes out of a float64 transform within 1/2 of its integer.

    The error is below a small multiple of log2(N) * eps * norm2(x) * norm2(h); 8 is a safe one.
    """
    extents = [extent for extent in problem.extents if extent.convolved]
    samples = math.prod(extent.n + 2 * extent.k for extent in extents)
    taps = math.prod(extent.k for extent in extents)
    x_peak = max(int(x.max()), -int(x.min()), abs(int(problem.fill)))
    h_peak = max(int(h.max()), -int(h.min()))
    norms = x_peak * h_peak * math.sqrt(samples * taps)
    return bool(8 * math.log2(samples) * np.finfo(FLOAT64).eps * norms < 0.5)


def _operands(
    problem: Problem, x: HostArray, h: HostArray
) -> tuple[HostArray, HostArray, list[Extent]]:
    """Flip, conjugate and extend, which leaves a convolution with zeros beyond the signal."""
    in2 = x if problem.swapped else h
    if flipped := tuple(axis for axis, extent in enumerate(problem.extents) if extent.flipped):
        in2 = np.flip(in2, flipped)
    if problem.conjugated and in2.dtype.kind in "cO":
        in2 = np.conj(in2)
    x, h = (in2, h) if problem.swapped else (x, in2)
    if problem.boundary is Boundary.ZERO or not problem.axes or not h.size:
        return x, h, list(problem.extents)

    widths = [
        (e.k - 1 - e.first, e.first + e.m - e.n) if e.convolved else (0, 0) for e in problem.extents
    ]
    if problem.boundary is Boundary.CONSTANT:
        inside = tuple(
            slice(before, before + n) for (before, _), n in zip(widths, x.shape, strict=True)
        )
        shape = [n + sum(width) for n, width in zip(x.shape, widths, strict=True)]
        extended = np.full(shape, problem.fill, x.dtype)
        extended[inside] = x
    else:
        extended = np.pad(x, widths, _PAD_MODES[problem.boundary])
    extents = [
        e._replace(n=e.m + e.k - 1, first=e.k - 1) if e.convolved else e for e in problem.extents
    ]
    return extended, h, extents


def _direct(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    y = np.zeros([extent.m for extent in extents], x.dtype)
    axes = [axis for axis, extent in enumerate(extents) if extent.convolved]
    outputs = math.prod(extents[axis].m for axis in axes)
    taps = math.prod(extents[axis].k for axis in axes)
    if len(axes) == 1 and x.size and outputs * taps >= _ROW_PRODUCTS:
        _sum_by_row(y, x, h, axes[0], extents[axes[0]])
    elif taps <= outputs:
        _sum_by_tap(y, x, h, extents)
    else:
        _sum_by_output(y, x, h, extents)
    return y


def _sum_by_row(y: HostArray, x: HostArray, h: HostArray, axis: int, extent: Extent) -> None:
    n, k, m, first = extent[:4]
    valid = m == n - k + 1
    start = 0 if valid else first
    y, x, h = (np.moveaxis(array, axis, -1) for array in (y, x, h))
    x, h = (np.broadcast_to(array, y.shape[:-1] + array.shape[-1:]) for array in (x, h))
    for row in np.ndindex(y.shape[:-1]):
        y[row] = np.convolve(x[row], h[row], "valid" if valid else "full")[start : start + m]


def _sum_by_tap(y: HostArray, x: HostArray, h: HostArray, extents: list[Extent]) -> None:
    """Add one shifted copy of the signal for each tap."""
    for tap in np.ndindex(*(extent.k if extent.convolved else 1 for extent in extents)):
        cuts = []
        for j, (n, _, m, first, convolved, _) in zip(tap, extents, strict=True):
            begin = max(0, j - first)
            end = max(begin, min(m, n + j - first))
            shifted = slice(begin + first - j, end + first - j)
            cuts.append((slice(begin, end), shifted, slice(j, j + 1)) if convolved else _WHOLE)
        y_cut, x_cut, h_cut = _by_array(cuts)
        y[y_cut] += x[x_cut] * h[h_cut]


def _sum_by_output(y: HostArray, x: HostArray, h: HostArray, extents: list[Extent]) -> None:
    """Take one dot product for each output."""
    axes = tuple(axis for axis, extent in enumerate(extents) if extent.convolved)
    h = np.flip(h, axes)
    for output in np.ndindex(*(extent.m if extent.convolved else 1 for extent in extents)):
        cuts = []
        for i, (n, k, _, first, convolved, _) in zip(output, extents, strict=True):
            start = i + first - (k - 1)
            begin = max(0, -start)
            end = max(begin, min(k, n - start))
            window = slice(start + begin, start + end)
            cuts.append((slice(i, i + 1), window, slice(begin, end)) if convolved else _WHOLE)
        y_cut, x_cut, h_cut = _by_array(cuts)
        y[y_cut] = np.sum(x[x_cut] * h[h_cut], axes, y.dtype, keepdims=True)


_WHOLE = (slice(None),) * 3


def _by_array(cuts: list[tuple[slice, slice, slice]]) -> list[tuple[Any, ...]]:
    """Slices of y, x and h for each axis, as one index for each array."""
    return [(*(cut[array] for cut in cuts), ...) for array in range(3)]


def _by_fft(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    dtype = problem.fft_dtype
    x, h, extents = _operands(problem, x.astype(dtype, copy=False), h.astype(dtype, copy=False))
    x_bad, h_bad = ~np.isfinite(x), ~np.isfinite(h)
    if x_bad.any() or h_bad.any():
        y = _transform(np.where(x_bad, 0, x), np.where(h_bad, 0, h), extents)
        # Count the products with a non-finite factor in each sum.
        reached = _transform(x_bad.astype(float), np.ones(h.shape), extents)
        reached += _transform(np.ones(x.shape), h_bad.astype(float), extents)
        y[reached > 0.5] = complex(np.nan, np.nan) if dtype.kind == "c" else np.nan
        return y
    y = _transform(x, h, extents)
    if is_exact(problem.dtype):  # Round, and wrap as the direct sums do.
        return np.rint(y - 2.0**64 * np.rint(y / 2.0**64)).astype(np.int64).astype(problem.dtype)
    return y


def _transform(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    from scipy.signal import fftconvolve, oaconvolve

    axes = [axis for axis, extent in enumerate(extents) if extent.convolved]
    n, k = extents[axes[0]][:2]
    long = len(axes) == 1 and n >= max(_OVERLAP_ADD_SAMPLES, _OVERLAP_ADD_RATIO * k)
    full: HostArray = (oaconvolve if long else fftconvolve)(x, h, axes=axes)
    return full[tuple(slice(extent.first, extent.first + extent.m) for extent in extents)]
