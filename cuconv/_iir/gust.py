"""The matrices of Gustafsson's method (IEEE Trans. Signal Processing 44(4), 1996).

It picks the two initial states with which filtering forwards and then backwards best agrees with
the other order. Their effect on the output is linear in the difference between the two orders.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import wide_dtype
from cuconv._base.lazy import load
from cuconv._base.spec import HostArray
from cuconv._iir.coefficients import Cascade
from cuconv._iir.problem import Problem
from cuconv._runtime.memory import Table

_NEGLIGIBLE = 2.0**-64
_LONGEST_MEMORY = 2**22
_KEPT_MATRICES = 16


class Correction(NamedTuple):
    """Over a stretch of a row, `y += responses @ projection @ difference`."""

    projection: Table
    negated: Table  # This is minus the projection.
    responses: Table


def corrections(problem: Problem, n: int) -> list[tuple[int, Correction]]:
    """Each correction, after the place where its stretch begins."""
    cascade = problem.cascade
    if not cascade.order:
        return []
    m = min(filter(None, (problem.irlen, _memory(cascade))), default=None)
    if m is None or n <= 2 * m:
        return [(0, _matrices(cascade, int(n), is_whole=True)[0])]
    return list(zip((0, n - m), _matrices(cascade, m, is_whole=False), strict=True))


def _free_response(cascade: Cascade, length: int) -> HostArray:
    """The output from a state of [1, 0, ...] and no input."""
    impulse = np.eye(1, length, dtype=wide_dtype(cascade.a.dtype))[0]
    response: HostArray = load("scipy.signal").lfilter([1], cascade.a[0], impulse)
    return response


@lru_cache(_KEPT_MATRICES)
def _memory(cascade: Cascade) -> int | None:
    """The samples after which no state matters. Only so many at each end need a correction."""
    length = 4 * cascade.order
    while (length := 4 * length) <= _LONGEST_MEMORY:
        sizes = abs(_free_response(cascade, length))
        if not np.isfinite(sizes).all():
            break
        last = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max())[-1]
        if last < length // 2:
            return int(last) + cascade.order
    return None


@lru_cache(_KEPT_MATRICES)
def _matrices(cascade: Cascade, m: int, is_whole: bool) -> list[Correction]:
    """One correction for a whole row of m samples, or one for the m samples at each end."""
    free = load("scipy.linalg").toeplitz(_free_response(cascade, m), np.zeros(cascade.order))
    refiltered = load("scipy.signal").lfilter(cascade.b[0], cascade.a[0], free[::-1], axis=0)
    # Each end's state has an effect on the difference, and one on the output.
    start, end = (refiltered[::-1] - free, refiltered[::-1]), (free[::-1] - refiltered, free[::-1])
    ends = [tuple(map(np.hstack, zip(start, end, strict=True)))] if is_whole else [start, end]
    return [_least_squares(*each) for each in ends]


def _least_squares(on_difference: HostArray, on_output: HostArray) -> Correction:
    u, sizes, vh = load("scipy.linalg").svd(on_difference, full_matrices=False)
    inverses = 1 / np.where(sizes > np.finfo(float).eps * sizes[0], sizes, np.inf)
    return Correction(*map(Table.of, (u.conj().T, -u.conj().T, on_output @ vh.conj().T * inverses)))
