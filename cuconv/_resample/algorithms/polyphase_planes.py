"""Plans and launches resample/polyphase_planes.cu."""

import math
from typing import NamedTuple

from cuconv._base.integers import ceil_div, power_of_two, round_up
from cuconv._base.symbolic import smaller
from cuconv._resample.algorithms.polyphase_general import zero_padded
from cuconv._resample.algorithms.rows import Rows
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import SECTOR_BYTES, WARP
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisors, ints

THREADS, _SUM_BYTES = 128, 192
_LONGEST_PATCH, _PATCH = 24, 16  # A plane with more taps than the first takes several patches.
# With fewer cycles, and fewer taps, than these, most of a thread's work would be wasted.
_LEAST_CYCLES, _LEAST_TAPS = 8, 256


class PlanesPlan(NamedTuple):
    columns: int
    splits: int
    cycles: int
    patch: int

    def __str__(self) -> str:
        return f"polyphase, planes in {self.splits} splits, {self.columns} rows side by side"

    def bind(self, build: Builder, rows: Rows) -> None:
        rows, build.plan = zero_padded(build, rows), str(self)
        problem, (outer, _, inner) = rows.problem, rows.x.spec.shape
        block_cycles = THREADS // (self.columns * self.splits) * self.cycles
        tiles = {
            "column_tiles": ceil_div(inner, self.columns),
            "phases": smaller(problem.period, problem.outputs),
            "cycle_tiles": ceil_div(ceil_div(problem.outputs, problem.period), block_cycles),
        }
        bits = ints(column_bits=_log2(self.columns))
        sharing = Struct(
            period=problem.period, advance=problem.advance, **divisors(**tiles), **bits
        )
        shape = self.cycles, self.patch, self.splits, THREADS
        kernel = Kernel.instance("resample/polyphase_planes.cu", *rows.dtypes, *shape)
        grid = Grid(math.prod(tiles.values(), start=outer), THREADS, THREADS * _SUM_BYTES)
        build.launch(kernel, grid, *rows.arguments, sharing)


def _log2(power: int) -> int:
    return power.bit_length() - 1


def planes_plan(rows: Rows) -> PlanesPlan | None:
    """There is none if its threads would read no whole sectors, or would have little to do."""
    problem, taps, itemsize = rows.problem, rows.taps.shape[1], rows.y.spec.dtype.itemsize
    columns, advance = int(smaller(power_of_two(rows.x.spec.shape[2]), WARP)), problem.advance

    def busy_share(splits: int) -> tuple[float, int]:
        return advance / round_up(advance, splits) * min(splits * columns / WARP, 1), splits

    powers = (1 << bits for bits in range(_log2(min(THREADS // columns, advance)) + 1))
    splits, phase_taps = max(powers, key=busy_share), taps // problem.up
    is_short = problem.outputs < _LEAST_CYCLES * problem.period and phase_taps < _LEAST_TAPS
    if is_short or not phase_taps or columns * splits * itemsize < SECTOR_BYTES:
        return None
    in_plane = max(phase_taps // advance, 1)
    patch = in_plane if in_plane * itemsize <= 4 * _LONGEST_PATCH else 4 * _PATCH // itemsize
    return PlanesPlan(columns, splits, _SUM_BYTES // itemsize, patch)
