"""The same results on the host: the rows are extended here, and SciPy filters them."""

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
    y = np.empty(problem.shape(x.shape), problem.dtype)
    if not y.size:
        return y
    up, down, dtype = problem.up, problem.down, problem.dtype
    with stage(None, "host_polyphase", "polyphase, on the CPU"), np.errstate(all="ignore"):
        h = h.astype(dtype if h.dtype.kind == "c" else real_dtype(dtype)) * problem.gain
        before = ceil_div(len(h), up) - 1
        last = (problem.shift + (problem.outputs - 1) * down) // up
        rows = np.moveaxis(x, problem.axis, -1).astype(dtype, copy=False)
        shift = problem.shift
        # Zero padding would spread a NaN tap, and the zeros that SciPy adds to h a NaN sample.
        has_finite_taps = np.isfinite(h).all()
        if has_finite_taps or not problem.is_zero_padded:
            rows = _extend(rows, before, max(last + 1 - rows.shape[-1], 0), problem)
            shift += before * up
        filter_rows = _by_scipy if has_finite_taps and np.isfinite(rows).all() else _by_taps
        np.moveaxis(y, problem.axis, -1)[...] = filter_rows(rows, h, shift, problem)
    return y


def _by_scipy(rows: HostArray, h: HostArray, shift: int, problem: Problem) -> HostArray:
    upfirdn = load("scipy.signal").upfirdn
    # Zeros before the filter put the first output on SciPy's grid; those after it reach the last.
    up, down, count = problem.up, problem.down, problem.outputs
    if max(up, -shift % down) > 8 * (len(h) + rows.size):  # The zeros would be nearly all the work.
        return _by_taps(rows, h, shift, problem)
    first, delay = ceil_div(shift, down), -shift % down
    padded = np.pad(h, (delay, max(up - len(h), 0)))
    y: HostArray = upfirdn(padded, rows, up, down)[..., first : first + count]
    return y


def _by_taps(rows: HostArray, h: HostArray, shift: int, problem: Problem) -> HostArray:
    newest, phases = np.divmod(shift + np.arange(problem.outputs) * problem.down, problem.up)
    y = np.zeros((*rows.shape[:-1], problem.outputs), rows.dtype)
    for back, first in enumerate(range(0, len(h), problem.up)):
        has_sample = (back <= newest) & (newest < rows.shape[-1] + back)
        (outputs,) = (has_sample & (first + phases < len(h))).nonzero()
        y[..., outputs] += h[first + phases[outputs]] * rows[..., newest[outputs] - back]
    return y


def _extend(rows: HostArray, before: int, after: int, problem: Problem) -> HostArray:
    n, extension = rows.shape[-1], problem.extension
    places = np.concatenate([np.arange(-before, 0), np.arange(n, n + after)])
    added = np.full((*rows.shape[:-1], len(places)), problem.fill, rows.dtype)
    if extension != Boundary.CONSTANT:
        added[...] = beyond(lambda at: rows[..., at], n, places, extension)
    return np.concatenate([added[..., :before], rows, added[..., before:]], axis=-1)
