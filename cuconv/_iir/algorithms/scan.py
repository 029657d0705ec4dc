"""Plans and launches iir/scan_filter.cu."""

from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import VECTOR_BYTES, HostArray
from cuconv._base.symbolic import decided, larger
from cuconv._iir.algorithms.powers import scan_matrices
from cuconv._iir.algorithms.rows import Source, Target, struct_of
from cuconv._iir.coefficients import Cascade
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import BANK_BYTES, SECTOR_BYTES, WARP, Limits
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, ints, uints

THREADS = 256
# A scan's work grows with the square of its state, which a thread holds three times over.
MAX_SECTIONS, MAX_ORDER, MAX_COMPLEX_ORDER = 6, 32, 16
CHUNK_BYTES = 256
_SHORTEST_CHUNK = 8
_STATE_BYTES = 40, 96  # Larger states get the registers of two blocks an SM, and then of one.

# With a `GIVEN` start these are the initial and the final state, dense and of the result's dtype.
States: TypeAlias = tuple[Buffer, ...]


class Start(IntEnum):
    """The values are those of iir/scan_filter.cu."""

    AT_REST = 0
    GIVEN = 1
    STEADY = 2


class Tiling(NamedTuple):
    """Each of a block's rows has so many `members`, threads that each take a `chunk` of samples."""

    chunk: int
    members: int

    def __str__(self) -> str:
        return f"scan, {self.rows} rows a block in {self.members} chunks of {self.chunk} samples"

    @property
    def rows(self) -> int:
        return THREADS // self.members

    def row_pitch(self, itemsize: int) -> int:
        """The spare elements put the same sample of neighbouring rows into different banks."""
        spare = max(BANK_BYTES // itemsize // self.rows, 1) if self.members > 1 else 0
        return self.members * (self.chunk + 1) + spare


def choose_tiling(length: int, side_by_side: int, itemsize: int, limits: Limits) -> Tiling:
    """`side_by_side` counts the rows whose samples interleave in memory."""
    chunk = CHUNK_BYTES // itemsize
    while 2 * THREADS * (chunk + 2) * itemsize > limits.shared_bytes:
        chunk //= 2
    length = _power_of_two(length)
    # The members of a short row should still move a sector together.
    least = max(min(SECTOR_BYTES // itemsize, length // _SHORTEST_CHUNK), 1)
    most = max(THREADS // _power_of_two(side_by_side), WARP)
    members = min(max(length // chunk, least), most)
    return Tiling(min(chunk, length // members), members)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _side_by_side(rows: Buffer) -> int:
    (outer, _, inner), (outer_stride, stride, inner_stride) = rows.spec.shape, rows.spec.strides
    count, apart = (inner, inner_stride) if inner > 1 else (outer, outer_stride)
    return count if abs(apart) < abs(stride) else 1


def max_order(dtype: DType) -> int:
    return MAX_COMPLEX_ORDER if dtype.kind == "c" else MAX_ORDER


def _guess(cascade: Cascade) -> HostArray:
    """The steady state of the leading sections in which it is no larger than one sample's terms.

    From rest, an offset would ring through every section of a high pass, and leave its rounding
    errors there. A low pass is best guessed at rest, since its state may be far below its input.
    """
    with np.errstate(all="ignore"):
        gains = np.cumprod(abs(cascade.b[:, 0]))
        terms = abs(cascade.b).sum(axis=1) * np.r_[1, gains[:-1]]
        is_small = np.logical_and.accumulate(abs(cascade.steady).max(axis=1) <= terms)
    return np.where(is_small[:, None], cascade.steady, 0)


def _tree(tiles: int) -> tuple[int, int]:
    """The nodes and the levels of a row's tree (iir/look_back.cuh). One tile needs none."""
    nodes = levels = 0
    while tiles > 1:
        nodes, levels, tiles = nodes + tiles, levels + 1, ceil_div(tiles, WARP)
    return nodes, levels


class Scan:
    """Sections that one launch runs."""

    def __init__(self, cascade: Cascade) -> None:
        self.cascade, self._matrices = cascade, Table.of(scan_matrices(cascade))
        vectors = {"steady": cascade.steady, "guess": _guess(cascade)}
        self._coefficients = Struct(b=cascade.b, minus_a=-cascade.a[:, 1:], **vectors)

    def bind(
        self, build: Builder, source: Source, target: Target, start: Start, states: States
    ) -> None:
        cascade, x, y = self.cascade, source.rows, target.rows
        (outer, _, inner), itemsize = y.spec.shape, y.spec.dtype.itemsize
        interleaved = _side_by_side(x), _side_by_side(y)
        tiling = decided(choose_tiling, source.length, larger(*interleaved), itemsize, build.limits)
        build.plan = str(tiling)

        tiles = ceil_div(source.length, WARP * tiling.chunk)
        (nodes, levels), state_bytes = _tree(tiles), cascade.sections * cascade.order * itemsize
        progress = y  # The kernel reads no pointer that it does not need.
        if levels:
            progress = build.scratch(VECTOR_BYTES + outer * inner * nodes * state_bytes, "nodes")
            build.clear(progress, 0xFF)

        row_groups, pitch = ceil_div(outer * inner, tiling.rows), tiling.row_pitch(itemsize)
        chunk_bits, member_bits = (each.bit_length() - 1 for each in tiling)
        sizes = ints(chunk_bits=chunk_bits, member_bits=member_bits, row_pitch=pitch, levels=levels)
        job = Struct(
            source=source.struct,
            target=struct_of(y),
            first=target.first,
            step=target.step,
            nodes=nodes,
            **uints(row_groups=row_groups, tiles=tiles),
            tiling=Struct(
                **sizes, loads_across=interleaved[0] > 1, stores_across=interleaved[1] > 1
            ),
            start=np.int32(start),
            keeps_state=bool(states),
        )
        dtypes = x.spec.dtype, y.spec.dtype, cascade.b.dtype
        min_blocks = 1 + sum(state_bytes <= most for most in _STATE_BYTES)
        blocks = row_groups * ceil_div(source.length, tiling.members * tiling.chunk)
        build.launch(
            Kernel.instance(
                "iir/scan_filter.cu", *dtypes, cascade.sections, cascade.order, min_blocks
            ),
            Grid(blocks, THREADS, VECTOR_BYTES + tiling.rows * pitch * itemsize),
            *(x, y, *(states or (y, y)), progress, self._matrices, self._coefficients, job),
        )
