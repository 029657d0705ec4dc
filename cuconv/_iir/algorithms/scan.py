"""Plans and launches iir/scan_filter.cu."""

from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, power_of_two, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._base.symbolic import decided, larger
from cuconv._iir.algorithms.powers import scan_tables, steady_coordinates
from cuconv._iir.algorithms.rows import PaddedRows, Target
from cuconv._iir.coefficients import Cascade
from cuconv._primitives.rows import struct_of
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import BANK_BYTES, SECTOR_BYTES, WARP, Limits
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, ints, uint

MOST_THREADS = 256
THREADS_ALONG = 128  # Smaller blocks wait less for their look-back (F06, H200).
# A scan's work grows with the square of its state, which a thread holds three times over.
MAX_ORDER, MAX_COMPLEX_ORDER = 32, 16
CHUNK_BYTES = 256
ACROSS_BYTES = 128  # A block takes this much of each step in time, if rows lie side by side.
_STAGED_MATRIX_BYTES = 16 << 10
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
    """Each of a block's `rows` has `members`, threads that each take a `chunk` of samples."""

    chunk: int
    members: int
    rows: int

    def __str__(self) -> str:
        return f"scan, tiles of {self.rows} by {self.members} chunks of {self.chunk} samples"

    @property
    def lanes(self) -> int:
        """This many of a warp's lanes have the same row."""
        return min(self.members, WARP)

    def row_pitch(self, itemsize: int) -> int:
        """The spare elements put the same sample of neighbouring rows into different banks."""
        spare = max(BANK_BYTES // itemsize // self.rows, 1) if self.members > 1 else 0
        return self.members * (self.chunk + 1) + spare

    def staging(self, source: PaddedRows, target: Target, row_groups: int, lead: int) -> Struct:
        """`Staging` of iir/staging.cuh, with so many elements of shared memory before it."""
        chunk_bits, member_bits, row_bits = map(_log2, self)
        tiling = Struct(
            **ints(chunk_bits=chunk_bits, member_bits=member_bits, row_bits=row_bits),
            **ints(row_pitch=self.row_pitch(target.rows.spec.dtype.itemsize), first_sample=lead),
            loads_across=_side_by_side(source.rows) > 1,
            stores_across=_side_by_side(target.rows) > 1,
        )
        return Struct(
            source=source.struct,
            target=struct_of(target.rows),
            first=target.first,
            step=target.step,
            row_groups=uint(row_groups),
            tiling=tiling,
        )


def choose_tiling(
    length: int, side_by_side: int, chunk: int, itemsize: int, limits: Limits
) -> Tiling:
    """`side_by_side` counts the rows whose samples interleave in memory. The chunk may shrink."""
    threads = MOST_THREADS if side_by_side > 1 else THREADS_ALONG
    while 2 * threads * (chunk + 2) * itemsize > limits.shared_bytes:
        chunk //= 2
    length = power_of_two(length)
    # The members of a short row should still move a sector together.
    least = max(min(SECTOR_BYTES // itemsize, length // _SHORTEST_CHUNK), 1)
    most = threads // min(power_of_two(side_by_side), ACROSS_BYTES // itemsize)
    members = min(max(length // chunk, least), most)
    return Tiling(min(chunk, length // members), members, threads // members)


def _log2(power: int) -> int:
    return power.bit_length() - 1


def _side_by_side(rows: Buffer) -> int:
    (outer, _, inner), (outer_stride, stride, inner_stride) = rows.spec.shape, rows.spec.strides
    count, apart = (inner, inner_stride) if inner > 1 else (outer, outer_stride)
    return count if abs(apart) < abs(stride) else 1


def max_order(dtype: DType) -> int:
    return MAX_COMPLEX_ORDER if dtype.kind == "c" else MAX_ORDER


class _Tree(NamedTuple):
    """The size of each row's tree (iir/look_back.cuh). A row of one tile needs none."""

    nodes: int = 0
    levels: int = 0

    @classmethod
    def over(cls, tiles: int, radix: int) -> "_Tree":
        above = cls.over(ceil_div(tiles, radix), radix) if tiles > 1 else None
        return cls(above.nodes + tiles, above.levels + 1) if above else cls()


class Scan:
    """Sections that one launch runs."""

    def __init__(self, cascade: Cascade, dtype: DType) -> None:
        self.cascade, self._chunk = cascade, CHUNK_BYTES // dtype.itemsize
        self._responses, self._matrices = scan_tables(cascade, self._chunk)
        # A wildly unstable filter's weights would overflow before its output does.
        while self._chunk > 1 and np.isinf(self._responses[: self._chunk]).any():
            self._chunk //= 2
        self._tables: dict[int, Table] = {}
        self._coefficients = Struct(
            b=cascade.b,
            minus_a=-cascade.a[:, 1:],
            steady=cascade.steady,
            steady_coordinates=steady_coordinates(cascade, self._matrices["entries"][0]),
            gain=cascade.gain,
        )

    def _weight_bytes(self, chunk: int) -> int:
        return round_up(self._responses[:chunk].nbytes, VECTOR_BYTES)

    def _table(self, chunk: int) -> Table:
        """The weights of a chunk's samples, the basis, and the powers from that of a chunk on."""
        if chunk not in self._tables:
            weights = (
                self._responses[:chunk][::-1].tobytes().ljust(self._weight_bytes(chunk), b"\0")
            )
            rows = self._matrices.view(np.uint8).reshape(len(self._matrices), -1)
            parts = np.frombuffer(weights, np.uint8), rows[0], rows[1 + _log2(chunk) :].ravel()
            self._tables[chunk] = Table.of(np.concatenate(parts))
        return self._tables[chunk]

    def bind(
        self, build: Builder, source: PaddedRows, target: Target, start: Start, states: States
    ) -> None:
        cascade, x, y = self.cascade, source.rows, target.rows
        (outer, _, inner), itemsize = y.spec.shape, y.spec.dtype.itemsize
        interleaved = larger(_side_by_side(x), _side_by_side(y))
        tiling = decided(
            choose_tiling, source.length, interleaved, self._chunk, itemsize, build.limits
        )
        build.plan = str(tiling)

        row_groups = ceil_div(outer * inner, tiling.rows)
        tiles = ceil_div(source.length, tiling.members * tiling.chunk)
        tree, state_bytes = _Tree.over(tiles, tiling.lanes), cascade.b[:, 1:].size * itemsize
        progress = y  # The kernel reads no pointer that it does not need.
        if tree.levels:
            nbytes = row_groups * tiling.rows * tree.nodes * round_up(state_bytes, VECTOR_BYTES)
            build.clear(progress := build.scratch(VECTOR_BYTES + nbytes, "nodes"), 0xFF)

        table, weight_bytes = self._table(tiling.chunk), self._weight_bytes(tiling.chunk)
        known = (len(table) - weight_bytes) // self._matrices.itemsize - 1
        powers = min(_log2(tiling.members) + tree.levels * _log2(tiling.lanes), known)
        matrix_bytes = (1 + powers) * self._matrices.itemsize
        staged_bytes = weight_bytes + matrix_bytes * (matrix_bytes <= _STAGED_MATRIX_BYTES)
        lead_bytes = VECTOR_BYTES + MOST_THREADS // WARP * state_bytes + staged_bytes
        job = Struct(
            staging=tiling.staging(source, target, row_groups, lead_bytes // itemsize),
            nodes=tree.nodes,
            tiles=uint(tiles),
            **ints(levels=tree.levels, powers=powers),
            **ints(matrices_at=weight_bytes, staged_bytes=staged_bytes, start=start),
            keeps_state=bool(states),
        )
        dtypes = x.spec.dtype, y.spec.dtype, cascade.b.dtype
        sizes = cascade.sections, cascade.order, 1 + sum(state_bytes <= n for n in _STATE_BYTES)
        shared_bytes = lead_bytes + tiling.rows * tiling.row_pitch(itemsize) * itemsize
        kernel, (zi, zf) = Kernel.instance("iir/scan_filter.cu", *dtypes, *sizes), states or (y, y)
        grid = Grid(row_groups * tiles, tiling.rows * tiling.members, shared_bytes)
        build.launch(kernel, grid, x, y, zi, zf, progress, table, self._coefficients, job)
