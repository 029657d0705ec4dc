"""Arranges a series as loops over terms that differ only by a delay."""

import itertools
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cuconv._volterra.series import ONE, Codes, Indices, Series, kind_of, lag_of

# Beyond these a GEMM needs no long wait for compiling, or for listing the terms.
MAX_SHAPES = 2048
_MAX_TERMS = 2**22


class Loop(NamedTuple):
    """A loop over the same `shapes` of term, at `repeats` delays from `delay` on."""

    delay: int
    repeats: int
    shapes: Codes
    terms: Indices  # [delay][shape]


@lru_cache(maxsize=32)
def loops_of(series: Series) -> list[Loop] | None:
    """Group terms by their delay, and join neighbouring delays that have the same shapes.

    The constant is in none. None if there would be too many shapes.
    """
    if series.size > _MAX_TERMS:
        return None
    factors = series.factors()
    (terms,) = np.nonzero(factors[:, 0] != ONE)
    rows = factors[terms]
    # A term's delay is its least lag among the factors of its first kind.
    same_kind = kind_of(rows) == kind_of(rows[:, :1])
    delays = lag_of(rows[np.arange(len(rows)), same_kind.sum(axis=1) - 1])
    values, counts = np.unique(delays, return_counts=True)
    if np.unique(counts).sum() > MAX_SHAPES:  # A quick lower bound.
        return None

    shapes = np.where(rows == ONE, ONE, rows - delays[:, None]).astype(np.int32)
    order = np.lexsort([*shapes.T, delays])
    shapes, terms = shapes[order], terms[order]
    firsts = np.cumsum(counts) - counts
    # Each term is compared with the one in its place at the delay before.
    differs = (shapes != shapes[np.arange(len(shapes)) - np.repeat(counts, counts)]).any(axis=1)
    joined = (np.diff(values) == 1) & (np.diff(counts) == 0)
    joined &= ~np.logical_or.reduceat(differs, firsts)[1:] if len(firsts) else True
    edges = [*np.flatnonzero(np.append(len(values) > 0, ~joined)), len(values)]
    if counts[edges[:-1]].sum() > MAX_SHAPES:
        return None
    return [
        Loop(
            int(values[start]),
            int(stop - start),
            shapes[firsts[start] :][: counts[start]],
            terms[firsts[start] :][: counts[start] * (stop - start)].reshape(stop - start, -1),
        )
        for start, stop in itertools.pairwise(edges)
    ]


def constant_of(series: Series) -> Indices:
    """Which term is the constant, if one is."""
    return np.flatnonzero(series.lasts[series.terms()[1]] == ONE)
