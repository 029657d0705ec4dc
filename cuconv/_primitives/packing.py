"""Adds common/gemm/pack_weights.cu to a program, which makes a GEMM's right operand of weights."""

from typing import NamedTuple

from cuconv._base.integers import ceil_div, round_up
from cuconv._primitives.gemm import MMA_STEP_WORDS, MmaPolicy, Tile
from cuconv._runtime.builder import Builder
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisors, ints

# The m-th pair of a k-step is words m and m + 4, so that a quad reads four neighbours at a time.
PAIRED = [0, 4, 1, 5, 2, 6, 3, 7]


class Weights(NamedTuple):
    """Channels are those of one group, and strides count elements."""

    groups: int
    out_channels: int
    in_channels: int
    strides: tuple[int, int, int]  # These are the strides of the three axes above.


class Packing:
    """`sources` is [k-step][word] of the kernel's `WordSource`, for one chunk of channels.

    Chunks of zeros fill up the `splits`.
    """

    def __init__(
        self,
        weights: Weights,
        policy: MmaPolicy,
        tile: Tile,
        channel_run: int,
        chunk_channels: int,
        sources: Table,
        splits: int = 1,
    ) -> None:
        groups, outs, ins, (group_stride, out_stride, in_stride) = weights
        chunks = round_up(ceil_div(ins, chunk_channels), splits)
        column_tiles = ceil_div(outs, tile.columns)
        mma_steps = groups * column_tiles * chunks * len(sources)
        words = mma_steps * tile.columns * MMA_STEP_WORDS
        self._nbytes = mma_steps * policy.mma_step_bytes(tile)
        form = (
            tile.columns,
            channel_run,
            policy.is_tf32,
            policy.right_parts == 2,
            policy.on_warpgroups,
        )
        self._kernel = Kernel.instance("common/gemm/pack_weights.cu", policy.right, *form)
        self._grid, self._sources = Grid.of_items(words), sources
        self._struct = Struct(
            words=words,
            group_stride=group_stride,
            out_stride=out_stride,
            in_stride=in_stride,
            **ints(in_channels=ins, out_channels=outs, chunk_channels=chunk_channels),
            **divisors(mma_steps=len(sources), chunks=chunks, column_tiles=column_tiles),
        )

    def pack(self, build: Builder, weights: Buffer) -> Buffer:
        def fill(build: Builder, weights: Buffer, packed: Buffer) -> None:
            build.launch(self._kernel, self._grid, weights, packed, self._sources, self._struct)

        key = self._kernel, self._struct.content, self._sources.host.tobytes()
        return build.derived(weights, key, [self._nbytes], fill)[0]
