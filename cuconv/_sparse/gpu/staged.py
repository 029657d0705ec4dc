"""The staged method: gather each tap's rows, multiply them on several streams, and scatter."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import BYTE, INT32
from cuconv._base.integers import ceil_div, round_up
from cuconv._interop.arrays import check_size
from cuconv._runtime.device import VECTOR_BYTES, Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, item_blocks
from cuconv._runtime.profile import stage
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import indices
from cuconv._sparse.gpu.gemm import describe_gemm, prepare_packer
from cuconv._sparse.gpu.schedule import BAND_STRIPS, MASK_BITS, Schedule, record_words
from cuconv._sparse.planner import BAND_ROWS, STRIP_ROWS, WARP_ROWS, Plan

MAX_STREAMS = 32  # A card has no more queues than this.
_TAPS_IN_FLIGHT = 9


class PairLists(NamedTuple):
    """Each pair of a map has a *slot* in the buffers, and each tap a stretch of them.

    The centre tap, if it joins each row to itself, has the last bands and is not gathered.
    """

    slots: Array  # [tap][output row], or -1.
    sources: Array  # The input row of each gathered slot, or -1.
    schedule: Schedule  # Its rows are the slots.
    gathered_bands: int


def make_lists(device: Device, neighbors: Array, centre: int | None) -> PairLists:
    """It waits."""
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
    slots += device.upload((starts - 1).astype(INT32)[:, None])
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
    records[:, BAND_ROWS:-BAND_ROWS] = device.upload(by_band.reshape(bands, words))
    records[:, -BAND_ROWS:] = read.reshape(bands, BAND_ROWS)
    schedule = Schedule(device.upload(np.arange(bands, dtype=INT32)), records)
    device.synchronize()
    return PairLists(slots, sources[:gathered], schedule, gathered // BAND_ROWS)


def prepare_staged(
    device: Device, plan: Plan
) -> Callable[[PairLists, int, Array, Array, Array, Array], None]:
    """The result is called with the lists, the number of streams, x, weights, bias and y."""
    geometry, tiling, name = plan.geometry, plan.tiling, str(plan)
    x_rows, y_rows = geometry.x, geometry.y
    gathered_rows, product_rows = plan.gathered, plan.products
    pack = prepare_packer(device, geometry, tiling, product_rows, (name, tiling.packed_bytes))
    gemms = [
        describe_gemm(device, tiling, rows, product_rows, None, one_list=True)
        for rows in (gathered_rows, x_rows)
    ]
    from_buffer, from_features = (device.bind(*gemm) for gemm in gemms)
    band_blocks = gemms[0].grid.blocks

    in_cells = gathered_rows.row_stride // VECTOR_BYTES
    out_cells = product_rows.row_stride // VECTOR_BYTES
    gather = device.bind(
        Kernel.instance("sparse/gather.cu", x_rows.dtype, x_rows.run(x_rows.channels)),
        Grid(0, ITEM_THREADS),
        (indices(in_cells, x_rows.channels, x_rows.row_stride, x_rows.channel_stride),),
    )
    strides = y_rows.row_stride, y_rows.channel_stride, geometry.bias_stride or 0
    has_bias = geometry.bias_stride is not None
    scatter = device.bind(
        Kernel.instance("sparse/scatter.cu", product_rows.dtype, y_rows.dtype, _TAPS_IN_FLIGHT),
        Grid(0, ITEM_THREADS),
        (indices(out_cells, y_rows.channels, tiling.taps, *strides, has_bias),),
    )

    def run(
        lists: PairLists, streams: int, x: Array, weights: Array, bias: Array, y: Array
    ) -> None:
        bands, records = lists.schedule
        cells = len(lists.sources) * in_cells
        sizes = cells * VECTOR_BYTES, len(bands) * BAND_ROWS * product_rows.row_stride
        check_size((sum(sizes),), BYTE, device, "the staged buffer", "Use method='fused'")
        gathered, products = (device.empty((size,), BYTE) for size in sizes)
        packed = pack(weights)
        label = name, sum(sizes) + tiling.packed_bytes

        def multiply(first: int, last: int) -> None:
            """A stream's share of the bands."""
            middle = min(max(lists.gathered_bands, first), last)
            for launch, rows, turns in (
                (from_buffer, gathered, bands[first:middle]),
                (from_features, x, bands[middle:last]),
            ):
                if len(turns):
                    arrays = rows, packed, packed, products, turns, records
                    launch(arrays, len(turns) * band_blocks)

        with stage(device, "gather", *label):
            if cells:
                gather((x, lists.sources, gathered, cells), item_blocks(cells))
        with stage(device, "gemm", *label):
            count = max(min(streams, MAX_STREAMS, len(bands)), 1)
            cuts = [len(bands) * index // count for index in range(count + 1)]
            device.side_by_side([partial(multiply, *each) for each in itertools.pairwise(cuts)])
        with stage(device, "scatter", *label):
            arguments = products, lists.slots, bias, y, len(y)
            scatter(arguments, item_blocks(len(y) * out_cells))

    return run
