"""What a planner knows of a map, and the sizes of kernels_cu/sparse/schedule.cuh."""

import math
from typing import NamedTuple

from cuconv._base.integers import ceil_div

STRIP_ROWS = 32
BAND_ROWS = 256
WARP_ROWS = 64  # The most that a warp multiplies.
MASK_BITS = 32
BAND_STRIPS = BAND_ROWS // STRIP_ROWS


def record_words(taps: int, lists: int) -> int:
    """The words of a band's record that has this many lists of sources."""
    return (1 + lists) * BAND_ROWS + ceil_div(taps, MASK_BITS) * BAND_STRIPS


class MapStatistics(NamedTuple):
    """What a planner knows of a map. It is rounded, so that similar clouds share one plan."""

    outputs: float
    row_taps: float  # These three are the mean taps of a row, of a strip and of a band.
    strip_taps: float
    band_taps: float

    @classmethod
    def rounded(cls, outputs: int, pairs: int, strips: int, bands: int) -> "MapStatistics":
        """The statistics from the total taps of all rows, of all strips and of all bands."""
        row = max(pairs, 1) / outputs
        strip = max(strips, 1) / ceil_div(outputs, STRIP_ROWS)
        band = max(bands, 1) / ceil_div(outputs, BAND_ROWS)
        row_taps = _coarse(row, 2)
        strip_taps = row_taps * _coarse(strip / row, 3)
        return cls(_coarse(outputs, 2), row_taps, strip_taps, strip_taps * _coarse(band / strip, 4))

    def taps_of(self, rows: int) -> float:
        """The mean taps of a tile or a warp with this many rows."""
        share = math.log(rows / STRIP_ROWS, BAND_ROWS / STRIP_ROWS)
        return float(self.strip_taps * (self.band_taps / self.strip_taps) ** share)


def _coarse(value: float, steps_an_octave: int) -> float:
    return float(2 ** (round(math.log2(value) * steps_an_octave) / steps_an_octave))
