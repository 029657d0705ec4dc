"""Checks the entries of a multiplier's table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import is_float
from cuconv._base.spec import Array
from cuconv._interop.arrays import as_array, on_device, to_host
from cuconv._lut.encoding import Encoding
from cuconv._runtime.device import Device
from cuconv._runtime.memory import upload

_SIDES = [2**bits for bits in range(1, 9)]
_ENTRY_DTYPES = [np.iinfo(name) for name in ("int16", "uint16", "int32", "uint32")]


def raw_entries(table: Any) -> Array:
    """A table of at most 32 bits. One of floats or of 64 bits is fetched, to see if it fits."""
    entries, device = as_entries(table)
    if device and entries.itemsize < 8 and not is_float(entries.dtype):
        return entries
    narrow = narrowed(to_host(entries, device))
    with on_device(device):
        return upload(device, "table", narrow) if device else narrow


def in_order(entries: NDArray[Any], x: Encoding, weight: Encoding) -> NDArray[np.int64]:
    return x.in_order(weight.in_order(entries.astype(np.int64)).T).T


def as_entries(table: Any) -> tuple[Array, Device | None]:
    entries, device = as_array("table", table)
    if entries.dtype.kind not in "iu" and not is_float(entries.dtype):
        raise TypeError(
            f"table must hold whole numbers of up to 32 bits; got dtype {entries.dtype}."
        )
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise ValueError(
            f"table must be square, with a row for each code of the weights and a column for each "
            f"code of x; got shape {entries.shape}."
        )
    if len(entries) not in _SIDES:
        raise ValueError(
            f"the side of table must be a power of two from 2 to 256; got shape {entries.shape}."
        )
    return entries, device


def narrowed(entries: NDArray[Any]) -> NDArray[Any]:
    """A copy in the fewest planes of 16 bits."""
    if is_float(entries.dtype):
        entries = entries.astype(np.float64)
        if not (is_whole := np.isfinite(entries) & (entries == np.trunc(entries))).all():
            raise ValueError(
                f"table must hold whole numbers; got {entries[~is_whole][0]}. Scale it, and round."
            )
    least, greatest = int(entries.min()), int(entries.max())
    for held in _ENTRY_DTYPES:
        if held.min <= least and greatest <= held.max:
            return entries.astype(held.dtype, order="C")
    raise ValueError(
        f"table holds values from {least} to {greatest}, but must fit int32 or uint32. "
        "Scale it down, or split it into two tables and add their results."
    )
