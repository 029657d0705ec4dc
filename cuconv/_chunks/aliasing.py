"""Whether writing to one host array could change another."""

import mmap
import os
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cuconv._core.device import HostArray

_MOST_WORK = 1 << 20


def may_alias(first: HostArray, second: HostArray) -> bool:
    """Two maps of one file share its bytes at different addresses."""
    maps = _map_behind(first), _map_behind(second)
    if maps[0] is not maps[1] and maps[0] is not None and maps[1] is not None:
        (a, b), (c, d) = _file_bounds(first, maps[0]), _file_bounds(second, maps[1])
        return a < d and c < b and _is_same_file(maps[0].filename, maps[1].filename)
    try:
        return bool(np.shares_memory(first, second, _MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _map_behind(array: Any) -> "np.memmap[Any, Any] | None":
    while array is not None:
        base = getattr(array, "base", None)
        if isinstance(array, np.memmap) and isinstance(base, mmap.mmap):
            return array
        array = base
    return None


def _file_bounds(array: HostArray, whole: "np.memmap[Any, Any]") -> tuple[int, int]:
    (low, high), shift = byte_bounds(array), whole.offset - whole.ctypes.data
    return low + shift, high + shift


def _is_same_file(first: Any, second: Any) -> bool:
    if first is None or second is None:  # A file that was opened without a name.
        return False
    try:
        return os.path.samefile(first, second)
    except OSError:  # One has been deleted since.
        return bool(first == second)
