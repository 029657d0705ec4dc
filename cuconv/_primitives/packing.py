"""Launcher of common/gemm/pack_weights.cu, which makes a GEMM's right operand of any weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import BYTE
from cuconv._base.integers import ceil_div, round_up
from cuconv._primitives.gemm import SLICE_WORDS, Multiply, Tile
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

# The m-th pair of a slice is words m and m + 4, so that a quad reads four neighbours at a time.
PAIRED = [0, 4, 1, 5, 2, 6, 3, 7]

_PACKING = struct(
    **dict.fromkeys(["words", "group_stride", "out_stride", "in_stride"], np.int64),
    **dict.fromkeys(["in_channels", "out_channels", "chunk_channels"], np.int32),
    **dict.fromkeys(["slices", "chunks", "column_tiles"], DIVISOR),
)


class Weights(NamedTuple):
    """Channels are those of one group, and strides count elements."""

    groups: int
    out_channels: int
    in_channels: int
    strides: tuple[int, int, int]  # Between each of those.


def prepare_packing(
    device: Device,
    weights: Weights,
    multiply: Multiply,
    tile: Tile,
    channel_run: int,
    chunk_channels: int,
    sources: NDArray[np.int64],
    label: tuple[str, int],
    shares: int = 1,
) -> Callable[[Array], Array]:
    """A function from weights to their packed copy.

    `sources` is [slice][word] of the kernel's `WordSource`, for one chunk of channels. Chunks of
    zeros fill up the `shares`.
    """
    chunks = round_up(ceil_div(weights.in_channels, chunk_channels), shares)
    column_tiles = ceil_div(weights.out_channels, tile.columns)
    slices = weights.groups * column_tiles * chunks * len(sources)
    shape = (slices * multiply.slice_bytes(tile),)
    form = channel_run, multiply.is_tf32, multiply.right_parts == 2
    kernel = Kernel.instance("common/gemm/pack_weights.cu", multiply.right, tile.columns, *form)
    channels = weights.in_channels, weights.out_channels, chunk_channels
    counts = map(divisor, (len(sources), chunks, column_tiles))
    words = slices * tile.columns * SLICE_WORDS
    packing = by_value(_PACKING, words, *weights.strides, *channels, *counts)
    launch = Launch(device, kernel, Grid(item_blocks(words), ITEM_THREADS), (packing,), *label)
    table = device.upload(sources.ravel(), wait=True)

    def pack(array: Array) -> Array:
        packed = device.empty(shape, BYTE)
        launch(array, packed, table)
        return packed

    return pack
