"""Lists the pairs of rows that each tap joins, for the staged method."""

from functools import partial
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import INT32
from cuconv._base.integers import ceil_div, round_up
from cuconv._base.spec import Array
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table, upload
from cuconv._sparse.algorithms.statistics import (
    BAND_ROWS,
    BAND_STRIPS,
    MASK_BITS,
    STRIP_ROWS,
    WARP_ROWS,
    record_words,
)


class PairLists(NamedTuple):
    """Each pair of a map has a *slot* in the buffers, and each tap a stretch of them.

    The centre tap, if it joins each row to itself, has the last bands and is not gathered.
    """

    slots: Table  # [tap][output row], or -1.
    sources: Table  # The input row of each gathered slot, or -1.
    turns: Table  # `turns` and `records` are a schedule whose rows are the slots.
    records: Table
    gathered_bands: int


def make_lists(device: Device, neighbors: Array, centre: int | None) -> PairLists:
    """List a map's pairs. This waits for the GPU."""
    present = neighbors >= 0
    counts = device.download(present.sum(1)).astype(np.int64)
    taps = np.array([tap for tap in range(len(counts)) if tap != centre], np.int64)
    room = counts[taps] + -counts[taps] % WARP_ROWS  # No warp has rows of two taps.
    gathered = round_up(int(room.sum()), BAND_ROWS)
    starts = np.full(len(counts), gathered)
    starts[taps] = room.cumsum() - room
    direct = 0 if centre is None else int(counts[centre])
    total = gathered + round_up(direct, BAND_ROWS)
    if total >= 2**31:
        raise ValueError(
            f"method='staged' takes fewer than 2^31 pairs; kmap has {counts.sum():,}. "
            "Use method='fused'."
        )

    slots = present.cumsum(1, INT32)
    slots += upload(device, "kmap", (starts - 1).astype(INT32)[:, None])
    slots[~present] = -1
    taken = slots[present]
    order, sources = device.empty((total,), INT32), device.empty((total,), INT32)
    order.fill(-1)
    sources.fill(-1)
    order[taken], sources[taken] = taken, neighbors[present]
    read = order.copy()  # The GEMM reads a slot's own row of the buffer, or a row of the features.
    read[gathered:] = sources[gathered:]

    masks = np.zeros((total // STRIP_ROWS, ceil_div(len(counts), MASK_BITS)), np.uint32)
    for tap, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True)):
        strips = slice(start // STRIP_ROWS, ceil_div(start + count, STRIP_ROWS))
        masks[strips, tap // MASK_BITS] = 1 << tap % MASK_BITS
    bands, words = total // BAND_ROWS, BAND_STRIPS * masks.shape[1]
    by_band = masks.reshape(bands, BAND_STRIPS, masks.shape[1]).swapaxes(1, 2).copy().view(INT32)
    records = device.empty((bands, record_words(len(counts), 1)), INT32)
    records[:, :BAND_ROWS] = order.reshape(bands, BAND_ROWS)
    records[:, BAND_ROWS:-BAND_ROWS] = upload(device, "kmap", by_band.reshape(bands, words))
    records[:, -BAND_ROWS:] = read.reshape(bands, BAND_ROWS)
    turns = upload(device, "kmap", np.arange(bands, dtype=INT32))
    device.synchronize()
    kept = partial(Table.adopt, device)
    tables = kept(slots), kept(sources[:gathered]), kept(turns), kept(records)
    return PairLists(*tables, gathered // BAND_ROWS)
