"""Each architecture's peak rates over its float32 rate, by which plans are priced on other GPUs."""

from functools import cache
from typing import NamedTuple


class Ratios(NamedTuple):
    """`tf32` and `float16` are of dense tensor cores with float32 accumulators."""

    float64: float
    tf32: float
    float16: float
    bandwidth: float  # Bytes for each floating-point operation.


# These are the specified peaks of one GPU of each kind: float32 and the rest in TFLOPS, and TB/s.
_PEAKS = {
    75: (8.1, 0.25, 0, 65, 0.32),  # T4
    80: (19.5, 9.7, 156, 312, 2.04),  # A100
    86: (35.6, 0.56, 35.6, 71, 0.94),  # RTX 3090
    89: (82.6, 1.29, 82.6, 165, 1.01),  # RTX 4090
    90: (67, 33.5, 495, 989, 4.8),  # H200
    100: (75, 37, 1100, 2250, 8),  # B200
    103: (75, 1.2, 1100, 2250, 8),  # B300
    120: (105, 1.64, 105, 210, 1.79),  # RTX 5090
}


@cache
def ratios_of(capability: int) -> Ratios:
    """An architecture that is not listed counts as the nearest earlier one."""
    float32, *others = _PEAKS[max((c for c in _PEAKS if c <= capability), default=min(_PEAKS))]
    return Ratios(*(peak / float32 for peak in others))
