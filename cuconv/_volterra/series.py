"""Which terms a series has, without its coefficients, as arrays of codes.

A factor's code is that of `Factor` in volterra/signals.cuh. A term is a row of codes from the
largest down, padded with ones. Its first is its *last factor*, and the others are its *column*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._volterra.terms import Term

Codes: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.intp]
Shapes: TypeAlias = tuple[tuple[int, ...] | None, ...]

_LAG_BITS = 29
ONE = 1 << _LAG_BITS - 1
FILLER = ONE + 1
_LEAST_WIDTH = 3  # A last factor, an inner one and an outer one.


class Kind(IntEnum):
    ONE = 0
    MAGNITUDE = 1
    CONJUGATE = 2
    SAMPLE = 3


def code_of(kind: Kind, lag: Any) -> Any:
    return (kind << _LAG_BITS) + ONE + lag


def kind_of(code: Any) -> Any:
    return code >> _LAG_BITS


def lag_of(code: Any) -> Any:
    return (code & (1 << _LAG_BITS) - 1) - ONE


def span_of(codes: Codes) -> tuple[int, int]:
    """The largest lag and minus the smallest, each at least 0."""
    lags = lag_of(codes)
    return int(lags.max(initial=0)), -int(lags.min(initial=0))


@dataclass(frozen=True, eq=False)
class Series:
    """Column c has terms with some of `lasts[starts[c] : stops[c]]`.

    `listed` is the column and the last factor of each term; None if the columns have all of theirs.
    A dense series is described by its columns alone, which are far fewer than its terms.
    """

    columns: Codes
    lasts: Codes
    starts: Indices
    stops: Indices
    listed: tuple[Indices, Indices] | None

    @cached_property
    def size(self) -> int:
        return len(self.listed[0]) if self.listed else int((self.stops - self.starts).sum())

    @cached_property
    def span(self) -> tuple[int, int]:
        return span_of(np.append(self.columns, self.lasts[: self.stops.max()]))

    @cached_property
    def kinds(self) -> frozenset[int]:
        return frozenset(np.unique(kind_of(np.append(self.columns, self.lasts))).tolist())

    def terms(self) -> tuple[Indices, Indices]:
        return self.listed or expand(self.starts, self.stops)

    def factors(self) -> Codes:
        """A row for each term."""
        column, last = self.terms()
        return np.column_stack([self.lasts[last], self.columns[column]])


def expand(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """The numbers of each range in turn, each after the index of its range."""
    counts = np.maximum(stops - starts, 0)
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (starts - np.cumsum(counts) + counts)[which]


def factors_of(terms: Sequence[Term]) -> Codes:
    rows = [
        [code_of(Kind.SAMPLE, lag) for lag in reversed(term.lags)]
        + [code_of(Kind.CONJUGATE, lag) for lag in reversed(term.conj_lags)]
        + [code_of(Kind.MAGNITUDE, lag) for lag in reversed(term.abs_lags)]
        for term in terms
    ]
    width = max([_LEAST_WIDTH, *map(len, rows)])
    return np.array([row + [ONE] * (width - len(row)) for row in rows], np.int32).reshape(-1, width)


def terms_of(factors: Codes) -> tuple[Term, ...]:
    kinds = Kind.SAMPLE, Kind.CONJUGATE, Kind.MAGNITUDE
    return tuple(
        Term(*([lag_of(code) for code in row if kind_of(code) == kind] for kind in kinds))
        for row in factors.tolist()
    )


def listed_series(factors: Codes) -> tuple[Series, Indices]:
    """The series of the distinct rows, and which of its terms each row is."""
    if not len(factors):  # Kernels need something to sum: a constant, which will be zero.
        return listed_series(factors_of([Term()]))[0], np.zeros(0, np.intp)
    columns, column = np.unique(factors[:, 1:], axis=0, return_inverse=True)
    lasts, last = np.unique(factors[:, 0], return_inverse=True)
    keys, term = np.unique(column.ravel() * len(lasts) + last, return_inverse=True)
    column, last = np.divmod(keys, len(lasts))
    bounds = np.searchsorted(column, np.arange(len(columns) + 1))
    return Series(columns, lasts, last[bounds[:-1]], last[bounds[1:] - 1] + 1, (column, last)), term


@lru_cache(maxsize=32)
def dense_series(shapes: Shapes, band: int) -> Series:
    """The distinct products that kernels of these shapes have within a band, by order and lags."""
    present = [shape for shape in shapes if shape is not None and 0 not in shape] or [()]
    width = max(_LEAST_WIDTH, *map(len, present)) - 1
    parts = [_dense_columns(sorted(shape), band, width) for shape in present]
    columns, starts, stops = map(np.concatenate, zip(*parts, strict=True))
    if list(map(len, present[:2])) == [0, 1]:  # The constant and the linear terms have one column.
        columns, starts, stops = columns[1:], np.delete(starts, 1), stops[1:]
    lasts = np.append(ONE, code_of(Kind.SAMPLE, np.arange(stops.max() - 1)))
    return Series(columns, lasts.astype(np.int32), starts, stops, None)


def _dense_columns(extents: list[int], band: int, width: int) -> tuple[Codes, Indices, Indices]:
    """Ascending lags have an ordering inside a kernel if each is below its ascending extent."""
    lags = np.zeros((1, 0), np.intp)
    starts, stops = np.array([-1]), np.array([0])  # The constant's last factor is before lag 0.
    for level, extent in enumerate(extents):
        if level:
            which, lag = expand(starts, stops)
            lags = np.column_stack([lags[which], lag])
            starts, stops = lag, np.minimum(lags[:, 0] + band, extent)
        else:
            starts, stops = np.array([0]), np.array([extent])
    columns = np.full((len(lags), width), ONE, np.int32)
    columns[:, : lags.shape[1]] = code_of(Kind.SAMPLE, lags[:, ::-1])
    return columns, starts + 1, stops + 1
