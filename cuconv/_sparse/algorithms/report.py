"""`Report` of kernels_cu/sparse/sites.cuh."""

import math

from cuconv._base.dtypes import UINT64
from cuconv._base.spec import Array, ArraySpec
from cuconv._runtime.device import Device
from cuconv._sparse.grid import MAX_RANK, Bounds

PLAN = "kernel map"  # What a profile shows beside the kernels that write one.

_AXES = 1 + MAX_RANK
_LEAST, _GREATEST = 5, 5 + _AXES
_REACHED_EXTENTS = _GREATEST + 4 * _AXES
REPORT = ArraySpec.dense((_REACHED_EXTENTS + _AXES + 3,), UINT64)


class Findings:
    """A report on the host. Fetching it waits."""

    def __init__(self, device: Device, report: Array) -> None:
        self._words = words = device.download(report).tolist()
        self.pairs, self.strip_taps, self.band_taps, self.has_duplicates, self.reached = words[:5]

    def reached_key_bits(self, axes: int) -> int:
        """The bits of a new output site's key. A box that needs more than 63 is refused."""
        extents = self._words[_REACHED_EXTENTS : _REACHED_EXTENTS + axes]
        bits: int = math.prod(extents).bit_length()
        return min(bits, 63)

    def bounds(self, axes: int) -> Bounds:
        return Bounds(
            [2**63 - 1 - word for word in self._words[_LEAST : _LEAST + axes]],
            [word - 2**63 for word in self._words[_GREATEST : _GREATEST + axes]],
        )
