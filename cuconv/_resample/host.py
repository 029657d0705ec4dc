"""The same results on the host: SciPy's, but for the outputs that it would get wrong."""

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import real_dtype
from cuconv._base.integers import ceil_div
from cuconv._base.lazy import load
from cuconv._base.spec import HostArray
from cuconv._resample.extension import beyond
from cuconv._resample.problem import Problem
from cuconv._runtime.profile import stage


def resample(problem: Problem, x: HostArray, h: HostArray) -> HostArray:
    up, down, axis, outputs, dtype, shift, gain, *_ = problem
    if 0 in (shape := problem.shape(x.shape)):
        return np.empty(shape, dtype)
    with stage(None, "host_polyphase", "polyphase, on the CPU"), np.errstate(all="ignore"):
        h = h.astype(dtype if h.dtype.kind == "c" else real_dtype(dtype)) * gain
        x = x.astype(dtype, copy=False)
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


def _by_scipy(x: HostArray, h: HostArray, problem: Problem) -> HostArray:
    up, down, axis, outputs, _, shift, _, extension, fill, _ = problem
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
