"""Arranges a series as the tables of volterra/nest.cuh, which the host evaluates too."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cuconv._primitives.gemm import MMA_STEP_WORDS
from cuconv._volterra.series import FILLER, ONE, Codes, Indices, Series, expand

SHEET_COLUMNS = 32
BUNDLE_COLUMNS = 4
_BUNDLES = SHEET_COLUMNS // BUNDLE_COLUMNS
_COLUMN = np.arange(SHEET_COLUMNS)
BUNDLE_OF = _COLUMN // 16 * 4 + _COLUMN % 8 // 2
COLUMNS_BY_BUNDLE = np.argsort(BUNDLE_OF, kind="stable")


@dataclass(frozen=True, eq=False)
class Nest:
    """A series as a nested GEMM. Its coefficients lie as [k-step][column of a sheet][word]."""

    series: Series
    inner: Codes  # [sheet][column]
    outer: Codes  # [sheet][bundle][level]
    lasts: Codes  # [k-step][word]
    mma_steps: Indices  # Each sheet has this many k-steps.
    depths: Indices  # No bundle of a sheet has more outer factors than this.
    places: Indices  # Each of the series' columns lies here, counting through the sheets.
    origins: Indices  # The series' 0th last factor would be at this word of each sheet.

    @property
    def size(self) -> int:
        return self.lasts.size * SHEET_COLUMNS

    @property
    def depth(self) -> int:
        return len(self.outer[0, 0])

    @property
    def sheets(self) -> Codes:
        """As `Sheet` structs."""
        return np.column_stack([self.inner, self.outer.reshape(len(self.inner), -1)])

    def steps(self, most: int) -> Codes:
        """As `Step` structs, of at most this many k-steps."""
        sheet, piece = expand(np.zeros_like(self.mma_steps), -(-self.mma_steps // most))
        left = self.mma_steps[sheet] - piece * most
        fields = np.cumsum(self.mma_steps)[sheet] - left, np.minimum(left, most)
        return np.column_stack([*fields, sheet, self.depths[sheet]]).astype(np.int32)

    def slots(self) -> Indices:
        """Where each of the series' terms has its coefficient."""
        column, last = self.series.terms()
        sheet, place = np.divmod(self.places[column], SHEET_COLUMNS)
        mma_steps, word = np.divmod(self.origins[sheet] + last, MMA_STEP_WORDS)
        slots: Indices = (mma_steps * SHEET_COLUMNS + place) * MMA_STEP_WORDS + word
        return slots


@lru_cache(maxsize=32)
def nest_of(series: Series) -> Nest:
    # A column's smallest factor is its inner one.
    rows = np.arange(len(series.columns))
    depths = np.maximum((series.columns != ONE).sum(axis=1) - 1, 0)
    inner, outer = series.columns[rows, depths], series.columns.copy()
    outer[rows, depths] = ONE
    outer = outer[:, :-1]

    places = _places(inner, outer, depths)
    sheet, column = np.divmod(places, SHEET_COLUMNS)
    count = sheet.max() + 1
    inners = np.full((count, SHEET_COLUMNS), FILLER, np.int32)
    outers = np.full((count, _BUNDLES, outer.shape[1]), ONE, np.int32)
    inners[sheet, column], outers[sheet, BUNDLE_OF[column]] = inner, outer

    starts, stops, deepest = np.full(count, len(series.lasts)), *np.zeros((2, count), np.intp)
    np.minimum.at(starts, sheet, series.starts)
    np.maximum.at(stops, sheet, series.stops)
    np.maximum.at(deepest, sheet, depths)
    mma_steps = -((starts - stops) // MMA_STEP_WORDS)
    origins = (np.cumsum(mma_steps) - mma_steps) * MMA_STEP_WORDS - starts

    lasts = np.full(mma_steps.sum() * MMA_STEP_WORDS, FILLER, np.int32)
    which, last = expand(starts, stops)
    lasts[origins[which] + last] = series.lasts[last]

    words = lasts.reshape(-1, MMA_STEP_WORDS)
    return Nest(series, inners, outers, words, mma_steps, deepest, places, origins)


def _places(inner: Codes, outer: Codes, depths: Indices) -> Indices:
    """Bundle the columns, in an order that gives a sheet's columns like runs of last factors."""
    order = np.lexsort([inner, *outer.T[::-1], depths])
    changes = np.append(True, (outer[order[1:]] != outer[order[:-1]]).any(axis=1))
    firsts = np.flatnonzero(changes)
    within = (np.arange(len(order)) - firsts[np.cumsum(changes) - 1]) % BUNDLE_COLUMNS
    sheet, bundle = np.divmod(np.cumsum(within == 0) - 1, _BUNDLES)
    places = np.empty_like(order)
    places[order] = sheet * SHEET_COLUMNS + COLUMNS_BY_BUNDLE[bundle * BUNDLE_COLUMNS + within]
    return places
