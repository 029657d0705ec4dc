"""Whether writing to one host array could change another."""

import mmap
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cuconv._base.spec import HostArray

_MOST_WORK = 1 << 20
_MAPS = Path("/proc/self/maps")


class _FilePart(NamedTuple):
    """Bytes of a file that an array maps. A `file` of None may be any."""

    file: object
    start: int
    stop: int
    shift: int  # An address plus this is its position in the file.


def may_alias(out: HostArray, source: HostArray) -> bool:
    """Two maps of one file share its bytes at different addresses."""
    parts_of = _mapped_parts if _MAPS.exists() else _named_parts
    for a in parts_of(out):
        for b in parts_of(source):
            is_same_file = a.file == b.file or None in (a.file, b.file)
            if is_same_file and a.shift != b.shift and a.start < b.stop and b.start < a.stop:
                return True
    try:
        return bool(np.shares_memory(out, source, _MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _mapped_parts(array: HostArray) -> list[_FilePart]:
    """Linux lists every map with its device and inode, whichever library has made it."""
    (low, high), parts = byte_bounds(array), []
    for line in _MAPS.read_bytes().splitlines():
        addresses, _, offset, device, inode = line.split()[:5]
        begin, end = (int(address, 16) for address in addresses.split(b"-"))
        if inode != b"0" and begin < high and low < end:
            shift = int(offset, 16) - begin
            parts.append(
                _FilePart((device, inode), max(low, begin) + shift, min(high, end) + shift, shift)
            )
    return parts


def _named_parts(array: HostArray) -> list[_FilePart]:
    """Other systems have no such list, so the array's chain of owners has to tell."""
    owner: Any = array
    whole = None
    while not isinstance(owner, mmap.mmap):
        whole = owner if isinstance(owner, np.memmap) else whole
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        if owner is None:
            return []
    if whole is None:
        return [_FilePart(None, 0, 2**63, id(owner))]
    (low, high), shift = byte_bounds(array), whole.offset - whole.ctypes.data
    name = whole.filename or ""
    file = os.stat(name)[1:3] if os.path.exists(name) else None  # The inode and the device.
    return [_FilePart(file, low + shift, high + shift, shift)]
