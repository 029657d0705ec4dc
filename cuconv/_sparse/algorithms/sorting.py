"""The sizes of kernels_cu/common/radix_sort.cuh."""

from cuconv._base.symbolic import smaller
from cuconv._runtime.device import WARP
from cuconv._runtime.program import ITEM_THREADS

DIGIT_BITS = 9
DIGITS = 2**DIGIT_BITS
_CHUNK_KEYS = 8 * ITEM_THREADS
_MAX_PARTS = 128  # Each reads the counts of all.

SHARED_BYTES = 4 * (DIGITS + 1) * (ITEM_THREADS // WARP)


def parts_of(keys: int) -> int:
    return smaller((keys - 1) // _CHUNK_KEYS + 1, _MAX_PARTS)
