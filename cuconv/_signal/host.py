"""The same results on the host, through NumPy and SciPy.

SciPy's modules are imported where they are used: they take most of a second to load.
"""

import math
from typing import Any

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import CUDA_TYPES, FLOAT64, UINT64, DType, is_exact
from cuconv._base.spec import HostArray
from cuconv._primitives.host_blocks import window
from cuconv._runtime.profile import stage
from cuconv._signal.host_direct import direct_sum
from cuconv._signal.host_fft import by_fft, by_local_fft, transform
from cuconv._signal.limbs import Limbs, wrapping_bits
from cuconv._signal.problem import Extent, Problem
from cuconv._signal.scipy_rule import scipy_sums_directly

# NumPy's integer products in the time that three transforms take for one point and stage.
_PRODUCTS_PER_BUTTERFLY = 5
# The same for the products of a dot of floats, and for transforms that have local accuracy.
_DOTS_PER_BUTTERFLY = 50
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
    if problem.dtype.kind == "O" or 0 in problem.shape:
        return "direct"
    extents = [extent for extent in problem.extents if extent.convolved]
    products = math.prod(extent.m * min(extent.n, extent.k) for extent in extents)
    points = math.prod(extent.m + extent.k for extent in extents)
    butterflies = points * math.log2(points)
    if problem.is_local:
        is_long = products > _DOTS_PER_BUTTERFLY * butterflies
        return "fft" if is_long and _suits_local_fft(problem, x, h) else "direct"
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
    return "fft" if products > _PRODUCTS_PER_BUTTERFLY * pairs * butterflies else "direct"


def _suits_local_fft(problem: Problem, x: HostArray, h: HostArray) -> bool:
    """Only a direct sum finds the sign of an infinite output, or the reach of a NaN tap."""
    if is_exact(problem.dtype) or problem.fft_dtype.name not in CUDA_TYPES:
        return False
    return bool(np.isfinite(h).all() and not (np.isinf(x).any() or np.isinf(problem.fill)))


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
    convolve = by_local_fft if problem.is_local else by_fft
    return convolve(*_operands(problem, x, h, problem.fft_dtype))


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
        sums = np.rint(transform(limb(x, i), limb(h, j), extents))
        y += sums.astype(np.int64).view(UINT64) << i + j
    return y
