"""The same results on the host, through NumPy and SciPy.

SciPy's modules are imported where they are used: they take most of a second to load.
"""

import math
from typing import Any

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT64, UINT64, DType, is_exact
from cuconv._base.lazy import load
from cuconv._base.spec import HostArray
from cuconv._primitives.host_blocks import window
from cuconv._runtime.profile import stage
from cuconv._signal.host_direct import direct_sum
from cuconv._signal.limbs import Limbs, wrapping_bits
from cuconv._signal.problem import Extent, Problem
from cuconv._signal.scipy_rule import scipy_sums_directly

# Overlap-add beats one large transform for a signal this long that is this many times its filter.
_OVERLAP_ADD_SAMPLES = 2**14
_OVERLAP_ADD_RATIO = 16
# NumPy's integer products in the time that three transforms take for one point and stage.
_PRODUCTS_PER_BUTTERFLY = 5
# A direct sum with fewer of either beats any transform.
_FEW_TAPS, _FEW_PRODUCTS = 11, 2**17


def convolve(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    """The result of `problem`, as a new array."""
    if 0 in problem.shape:
        return np.empty(problem.shape, problem.dtype)
    method = chosen_method(problem, x, h)
    with stage(None, f"host_{method}", f"{method}, on the CPU"), np.errstate(all="ignore"):
        if method == "direct":
            return direct_sum(problem, *_oriented(problem, x, h))
        y = (_by_limbs if is_exact(problem.dtype) else _by_fft)(problem, x, h)
        # A view would keep the whole of a transform's buffer alive.
        return y.astype(problem.dtype, order="C", copy=not y.flags.owndata)


def chosen_method(problem: Problem, x: HostArray, h: HostArray) -> str:
    """SciPy's choice for one member of the batch, unless an exact transform would cost more."""
    if problem.method != "auto":
        return problem.method
    if problem.dtype.kind == "O" or 0 in problem.shape or problem.is_local:
        return "direct"
    extents = [extent for extent in problem.extents if extent.convolved]
    *shapes, mode = _as_scipy_call(extents, problem.swapped)
    # The peer of fftconvolve is a transform, whose fixed cost the whole batch shares.
    taps = min(map(math.prod, shapes))
    is_cheap = (
        problem.channel or taps <= _FEW_TAPS or math.prod(problem.shape) * taps < _FEW_PRODUCTS
    )
    if is_cheap and scipy_sums_directly([*zip(*shapes, strict=True)], mode):
        return "direct"
    if not is_exact(problem.dtype):
        return "fft"
    pairs = len(_limbs(problem, x, h).pairs)
    if pairs == 1 and problem.dtype.kind != "b":
        return "fft"
    products = math.prod(extent.m * min(extent.n, extent.k) for extent in extents)
    points = math.prod(extent.m + extent.k for extent in extents)
    transforms = _PRODUCTS_PER_BUTTERFLY * pairs * points * math.log2(points)
    return "fft" if products > transforms else "direct"


def _as_scipy_call(extents: list[Extent], swapped: bool) -> tuple[list[int], list[int], str]:
    """The shapes and mode of a call with the same products."""
    n, k, m = ([extent[field] for extent in extents] for field in range(3))
    in1, in2 = (k, n) if swapped else (n, k)
    if all(extent.m == extent.n + extent.k - 1 for extent in extents):
        return in1, in2, "full"
    if m == in1:
        return in1, in2, "same"
    return [extent.m + extent.k - 1 for extent in extents], k, "valid"


def _limbs(problem: Problem, x: HostArray, h: HostArray) -> Limbs:
    """Counted from the values, which the host can look at without waiting."""
    extents = [extent for extent in problem.extents if extent.convolved]
    samples = math.prod(extent.n + 3 * extent.k for extent in extents)
    x_peak = max(int(x.max()), -int(x.min()), abs(int(problem.fill)))
    h_peak = max(int(h.max()), -int(h.min()))
    widths = x_peak.bit_length() + 1, h_peak.bit_length() + 1, wrapping_bits(problem.dtype)
    return Limbs.widest(samples, math.prod(extent.k for extent in extents), *widths)


def _oriented(problem: Problem, x: HostArray, h: HostArray) -> tuple[HostArray, HostArray]:
    """Flip and conjugate, which leaves a convolution."""
    if not problem.conjugated:
        return x, h
    in2 = x if problem.swapped else h
    flips: Any = [slice(None, None, -1 if extent.flipped else 1) for extent in problem.extents]
    in2 = in2[(*flips, ...)]
    if in2.dtype.kind in "cO":
        in2 = np.asarray(np.conj(in2), in2.dtype)
    return (in2, h) if problem.swapped else (x, in2)


def _operands(
    problem: Problem, x: HostArray, h: HostArray, dtype: DType
) -> tuple[HostArray, HostArray, list[Extent]]:
    """A convolution with zeros beyond the signal, and with no sample that no output meets."""
    (x, h), samples, extents = _oriented(problem, x, h), [], []
    for e in problem.extents:
        start, stop = (e.first - e.k + 1, e.first + e.m) if e.convolved else (0, e.n)
        if problem.boundary is Boundary.ZERO:
            start, stop = max(start, 0), min(stop, e.n)
        samples.append(range(start, stop))
        extents.append(e._replace(n=stop - start, first=e.first - start))
    x = window(x, samples, dtype, problem.boundary, problem.fill)
    return x, h.astype(dtype, copy=False), extents


def _by_fft(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    dtype = problem.fft_dtype
    x, h, extents = _operands(problem, x, h, dtype)
    if _is_ordinary(x, problem.axes) and _is_ordinary(h, problem.axes):
        return _transform(x, h, extents)
    x_bad, h_bad = ~np.isfinite(x), ~np.isfinite(h)
    if x_bad.any() or h_bad.any():
        y = _in_range(np.where(x_bad, 0, x), np.where(h_bad, 0, h), extents)
        # Count the products with a non-finite factor in each sum.
        reached = _transform(x_bad.astype(float), np.ones(h.shape), extents)
        reached += _transform(np.ones(x.shape), h_bad.astype(float), extents)
        y[reached > 0.5] = complex(np.nan, np.nan) if dtype.kind == "c" else np.nan
        return y
    return _in_range(x, h, extents)


def _is_ordinary(array: HostArray, axes: tuple[int, ...]) -> bool:
    """Whether each member of the batch is finite and needs no gain. It takes one quick pass."""
    indices, limit = list(range(array.ndim)), 4.0 ** min(np.finfo(array.dtype).maxexp // 4, 256)
    kept = [axis for axis in indices if axis not in axes]
    energies = sum(np.einsum(part, indices, part, indices, kept) for part in _parts(array))
    return bool(array.size / limit < np.min(energies) and np.max(energies) < limit)


def _in_range(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    """`_transform`, with gains where it could overflow or underflow (see signal/range.cuh)."""
    axes, held = tuple(a for a, e in enumerate(extents) if e.convolved), np.finfo(x.dtype)
    x_exponents, h_exponents = (_exponents(array, axes) for array in (x, h))
    if max(abs(x_exponents).max(), abs(h_exponents).max()) <= held.maxexp // 4:
        return _transform(x, h, extents)
    y = _transform(_scaled(x, -x_exponents), _scaled(h, -h_exponents), extents)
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


def _by_limbs(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    limbs = _limbs(problem, x, h)
    x, h, extents = _operands(problem, x, h, problem.dtype)
    x, h = (array.astype(UINT64) + np.uint64(limbs.bias) for array in (x, h))
    half = 1 << limbs.bits - 1

    def limb(biased: HostArray, shift: int) -> HostArray:
        digits: HostArray = (biased >> shift & 2 * half - 1).astype(FLOAT64) - half
        return digits

    y: HostArray = np.zeros(problem.shape, UINT64)
    for i, j in limbs.pairs:
        sums = np.rint(_transform(limb(x, i), limb(h, j), extents))
        y += sums.astype(np.int64).view(UINT64) << i + j
    return y


def _transform(x: HostArray, h: HostArray, extents: list[Extent]) -> HostArray:
    scipy_signal = load("scipy.signal")
    axes = [axis for axis, extent in enumerate(extents) if extent.convolved]
    n, k = extents[axes[0]][:2]
    long = len(axes) == 1 and n >= max(_OVERLAP_ADD_SAMPLES, _OVERLAP_ADD_RATIO * k)
    full: HostArray = (scipy_signal.oaconvolve if long else scipy_signal.fftconvolve)(
        x, h, axes=axes
    )
    return full[tuple(slice(extent.first, extent.first + extent.m) for extent in extents)]
