"""The `ndimage` filters on the host. SciPy's loops do all but the boxes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import (
    BYTE,
    FLOAT32,
    FLOAT64,
    DType,
    is_exact,
    is_half,
    wide_dtype,
)
from cuconv._base.integers import ceil_div
from cuconv._base.spec import HostArray
from cuconv._image.passes import Form, Pass, Term, rounding_of
from cuconv._primitives.host_blocks import boxes, window
from cuconv._primitives.host_filters import correlate_along, correlate_dense
from cuconv._runtime.profile import stage

_BLOCK_SAMPLES = 1 << 16
_SHORT_BOX = 24  # SciPy adds so many samples as fast as NumPy makes suffixes and prefixes.


def _held_as(dtype: DType) -> DType:
    """The dtype of the passes and terms. SciPy has no halves, and holds bools as bytes."""
    return BYTE if dtype == np.bool else FLOAT32 if is_half(dtype) else dtype


def apply_separable(form: Form, x: HostArray, taps: Sequence[HostArray]) -> HostArray:
    x = x.astype(_held_as(x.dtype), copy=False)
    with stage(None, "host_direct", "direct, on the CPU"), np.errstate(all="ignore"):
        terms = (_term(form, each, x, taps) for each in form.terms)
        if form.is_magnitude:
            terms = (np.square(each, out=each) for each in terms)
        total = next(terms)
        for each in terms:
            total += each
        if form.is_magnitude:
            roots = np.sqrt(total.clip(0), dtype=float) if is_exact(total.dtype) else np.sqrt(total)
            total[...] = roots
        return total.astype(form.dtype, copy=False)


def _term(form: Form, term: Term, x: HostArray, taps: Sequence[HostArray]) -> HostArray:
    dtype = _held_as(form.dtype)
    if not term:
        return _truncated(x, dtype) if x.dtype.kind == "f" else x.astype(dtype, order="C")
    for each in term:
        y = np.zeros(x.shape, dtype)
        parts = [(x.real, y.real, form.fill.real)]
        if x.dtype.kind == "c":
            parts.append((x.imag, y.imag, form.fill.imag))
        for source, target, fill in parts:
            if each.operand is None:
                _box_means(source, each, fill, target)
            else:
                rule = each.axis, each.first, each.boundary, fill
                correlate_along(source, taps[each.operand], *rule, target)
        x = y
    return x


def _truncated(sums: HostArray, dtype: DType) -> HostArray:
    """Integers wrap, where NumPy's own cast of a negative float to an unsigned type may not."""
    wraps = is_exact(dtype) and dtype.itemsize < 8
    return (sums.astype(np.int64) if wraps else sums).astype(dtype, order="C")


def lines_of(shape: tuple[int, ...], axis: int) -> Iterator[Any]:
    """Cut an array into blocks of whole lines along an axis."""
    lines = (*shape[:axis], 1, *shape[axis + 1 :])
    for box in boxes(lines, max(_BLOCK_SAMPLES // shape[axis], 16)):
        yield *box[:axis], slice(None), *box[axis + 1 :]


def _box_means(x: HostArray, box: Pass, fill: float, y: HostArray) -> None:
    """SciPy's running sum would carry an outlier's rounding error, or a NaN, to the line's end."""
    axis, size, n = box.axis, box.length, x.shape[box.axis]
    gain = 2.0**-box.headroom  # The sum of large doubles could overflow.
    for lines in lines_of(x.shape, axis):
        part = x[lines]
        if size <= _SHORT_BOX:
            sums = np.empty(part.shape)
            correlate_along(part, np.full(size, gain), axis, box.first, box.boundary, fill, sums)
        else:
            blocks = in_blocks(part, axis, box.first, size, box.boundary, fill) * gain
            sums = box_sums(blocks[..., :-1, :], blocks[..., 1:, :], n).swapaxes(axis, -1)
        sums /= size * gain
        y[lines] = _truncated(sums, y.dtype) if is_exact(y.dtype) else sums


def in_blocks(
    x: HostArray, axis: int, first: int, size: int, boundary: Boundary, fill: float = 0
) -> HostArray:
    """The samples from `first` on in float64, as rows of `size` along two last axes.

    There is one row more than the axis fills.
    """
    x = x.swapaxes(axis, -1)
    samples = range(first, first + (ceil_div(x.shape[-1], size) + 1) * size)
    padded = window(x, [*map(range, x.shape[:-1]), samples], FLOAT64, boundary, fill)
    return padded.reshape(*x.shape[:-1], -1, size)


def box_sums(heads: HostArray, tails: HostArray, n: int) -> HostArray:
    """The first n sums of a suffix of a row of `heads`, and the prefix that fills it up."""
    sums: HostArray = np.empty(heads.shape)
    np.cumsum(heads[..., ::-1], -1, out=sums[..., ::-1])
    sums[..., 1:] += tails[..., :-1].cumsum(-1)
    return sums.reshape(*sums.shape[:-2], -1)[..., :n]


def apply_dense(
    x: HostArray,
    weights: HostArray,
    firsts: Sequence[int],
    boundary: Boundary,
    fill: Any,
    dtype: DType,
) -> HostArray:
    """The correlation with these weights, which have the rank of x."""
    error = rounding_of(weights.dtype) + rounding_of(FLOAT64, weights.size)
    x, weights = x.astype(_held_as(x.dtype), copy=False), weights.astype(wide_dtype(weights.dtype))
    y = np.zeros(x.shape, FLOAT64 if is_exact(dtype) else _held_as(dtype))
    with stage(None, "host_direct", "direct, on the CPU"), np.errstate(all="ignore"):
        if not x.ndim:
            x, weights, firsts = x[None], weights[None], [0]
        target = y.reshape(x.shape)
        if weights.dtype.kind == "c":  # SciPy would round a product to the dtype of x.
            x = x.astype(np.result_type(x.dtype, y.real.dtype))
        is_real = "c" not in (x.dtype.kind, weights.dtype.kind)
        correlate_dense(x, weights, firsts, boundary, fill, target.real if is_real else target)
        if is_exact(dtype):  # This is `Rounding` of image/combination.cuh.
            y = _truncated(y + (error * y).clip(-(2**-6), 2**-6), _held_as(dtype))
        return y.astype(dtype, copy=False)
