"""The same results on the host: SciPy's, but for the outputs that it would get wrong."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import real_dtype
from cuconv._base.integers import ceil_div
from cuconv._base.lazy import load
from cuconv._base.spec import HostArray
from cuconv._resample.extension import beyond
from cuconv._resample.problem import Problem
from cuconv._runtime.profile import stage
from cuconv._signal.sums import Sums

_LONG = 64  # SciPy's own loop is as good for a phase with fewer taps.
_DOT_SPEEDUP = 4  # A dot makes so many products while SciPy makes one.
_DOT_TAPS = 32  # To start a dot takes as long as so many of SciPy's products.
_TRANSFORM_PRODUCTS = 100  # An output of a transform takes as long as so many of SciPy's products.


def resample(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    up, down, axis, outputs, dtype, shift, gain, *_ = problem
    if 0 in (shape := problem.shape(x.shape)):
        return np.empty(shape, dtype)
    with stage(None, "host_polyphase", "polyphase, on the CPU"), np.errstate(all="ignore"):
        h = h.astype(dtype if h.dtype.kind == "c" else real_dtype(dtype)) * gain
        x = x.astype(dtype, copy=False)
        if problem.bank or _is_long(problem, len(h)):
            return _by_phases(x, h, problem)
        # SciPy cannot extend one sample, and here its zeros in h would be nearly all the work.
        if x.shape[axis] < 2 or max(up, -shift % down) > 8 * (len(h) + x.size):
            y, left = np.empty(shape, dtype), np.arange(outputs)
        else:
            y = _by_scipy(x, h, problem)
            if (is_finite := np.isfinite(y)).all():
                return y
            # SciPy multiplies the zeros that it adds to x and to h, which spreads NaN too far.
            left = np.flatnonzero(~is_finite.swapaxes(axis, -1).reshape(-1, outputs).all(0))
        y.swapaxes(axis, -1)[..., left] = _by_taps(x.swapaxes(axis, -1), h, left, problem)
    return y


def _is_long(problem: Problem, taps: int) -> bool:
    """SciPy is slow on a long filter, and computes every output of x, however few are wanted."""
    phase_taps = taps // problem.up
    is_mostly_waste = problem.outputs * problem.down < taps
    gains = _suits_convolution(problem, phase_taps) and phase_taps >= _DOT_TAPS * problem.advance
    return phase_taps >= _LONG and (is_mostly_waste or gains)


def _suits_convolution(problem: Problem, phase_taps: int) -> bool:
    return problem.advance <= _DOT_SPEEDUP or phase_taps >= _TRANSFORM_PRODUCTS * problem.advance


def _by_phases(x: HostArray, h: HostArray, problem: Problem) -> HostArray:
    """Each phase is every `advance`-th output of a convolution."""
    y = np.zeros(problem.shape(x.shape), problem.dtype)
    rows, results = x.swapaxes(problem.axis, -1), y.swapaxes(problem.axis, -1)
    h = h.swapaxes(problem.axis, -1) if problem.bank else h.reshape(*[1] * (x.ndim - 1), -1)
    first, count = problem.reach(h.shape[-1])
    before, after = max(-first, 0), max(first + count - rows.shape[-1], 0)
    # Only a convolution keeps zero padding from a tap that is not finite.
    convolves = _suits_convolution(problem, h.shape[-1] // problem.up) or not np.isfinite(h).all()
    if convolves and problem.is_zero_padded:
        before = 0
    elif before or after:
        rows = _extend(rows, before, after, problem)
    for phase in range(min(problem.period, problem.outputs)):
        newest, tap = divmod(problem.shift + phase * problem.down, problem.up)
        taps, target = h[..., tap :: problem.up], results[..., phase :: problem.period]
        origin = before + newest + 1 - taps.shape[-1]
        span = (target.shape[-1] - 1) * problem.advance + 1
        if not taps.size:
            continue
        if convolves:
            sums = Sums(rows, taps, {x.ndim - 1: origin}).on_host(
                (*target.shape[:-1], span), y.dtype
            )
            target[...] = sums[..., :: problem.advance]
        else:
            windows = sliding_window_view(rows, taps.shape[-1], -1)[
                ..., origin : origin + span : problem.advance, :
            ]
            target[...] = np.einsum(
                "...ij,...j->...i", windows, np.ascontiguousarray(taps[..., ::-1])
            )
    return y


def _by_scipy(x: HostArray, h: HostArray, problem: Problem) -> HostArray:
    up, down, axis, outputs, _, shift, _, extension, fill, *_ = problem
    # Zeros before the filter put the first output on SciPy's grid; those after it reach the last.
    first, delay = ceil_div(shift, down), -shift % down
    least = (first + outputs - 1) * down - (x.shape[axis] - 1) * up + 1
    padded = np.zeros(max(delay + len(h), least), h.dtype)
    padded[delay : delay + len(h)] = h
    y = load("scipy.signal").upfirdn(padded, x, up, down, axis, extension.name.lower(), fill)
    return np.ascontiguousarray(y[(*[slice(None)] * axis, slice(first, first + outputs))])


def _by_taps(rows: HostArray, h: HostArray, outputs: HostArray, problem: Problem) -> HostArray:
    """These outputs of each row, from the products that the definition has and no others."""
    newest, phases = np.divmod(problem.shift + outputs * problem.down, problem.up)
    if not problem.is_zero_padded:
        before = ceil_div(len(h), problem.up) - 1
        rows = _extend(rows, before, max(newest[-1] + 1 - rows.shape[-1], 0), problem)
        newest += before
    y = np.zeros((*rows.shape[:-1], len(outputs)), rows.dtype)
    for back, first in enumerate(range(0, len(h), problem.up)):
        has_sample = (back <= newest) & (newest < rows.shape[-1] + back)
        (some,) = (has_sample & (first + phases < len(h))).nonzero()
        y[..., some] += h[first + phases[some]] * rows[..., newest[some] - back]
    return y


def _extend(rows: HostArray, before: int, after: int, problem: Problem) -> HostArray:
    n, extension = rows.shape[-1], problem.extension
    places = np.concatenate([np.arange(-before, 0), np.arange(n, n + after)])
    added = np.full((*rows.shape[:-1], len(places)), problem.fill, rows.dtype)
    if extension != Boundary.CONSTANT:
        added[...] = beyond(lambda at: rows[..., at], n, places, extension)
    return np.concatenate([added[..., :before], rows, added[..., before:]], axis=-1)
