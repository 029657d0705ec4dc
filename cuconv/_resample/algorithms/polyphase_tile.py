"""Plans for resample/polyphase_tile.cu, which explains the terms."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cuconv._base.integers import ceil_div, even_part, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._resample.algorithms.rows import Rows
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import BANK_BYTES, WARP, Limits
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, divisors, ints

MAX_THREADS = 384
_CYCLES = (5, 9, 15)
_BUNDLES = (3, 5)  # Odd, so that the lanes' taps and sums fall on different banks.
_MAX_SUM_BYTES = 200  # A thread with a bundle has at most this much in accumulators.
_SPLITS = (1, 2, 4, 8, 16, 32)
_THREADS = (128, 256, MAX_THREADS)


class Filtering(NamedTuple):
    """What a plan depends on. No length of a signal is among it."""

    taps: int
    up: int
    down: int
    tap_bytes: int
    sample_bytes: int

    @property
    def period(self) -> int:
        return self.up // math.gcd(self.up, self.down)

    @property
    def advance(self) -> int:
        return self.down // math.gcd(self.up, self.down)

    @property
    def phase_taps(self) -> int:
        return ceil_div(self.taps, self.up)


class TilePlan(NamedTuple):
    filtering: Filtering
    phases: int
    groups: int
    splits: int
    cycles: int  # Each thread computes this many cycles.
    bundle: int = 1

    def __str__(self) -> str:
        tile = f"{self.phases} phases by {self.groups}x{self.cycles} cycles"
        splits = f", {self.splits} splits" * (self.splits > 1)
        bundles = f", bundles of {self.bundle}" * (self.bundle > 1)
        return f"polyphase, tiles of {tile}{splits}{bundles}"

    @property
    def bundles(self) -> int:
        return self.phases // self.bundle

    @property
    def threads(self) -> int:
        return self.bundles * self.groups * self.splits

    @property
    def phase_tiles(self) -> int:
        return ceil_div(self.filtering.period, self.phases)

    @property
    def tile_cycles(self) -> int:
        return self.groups * self.cycles

    @property
    def patch(self) -> int:
        """The most taps that one window serves."""
        in_plane = ceil_div(self.filtering.phase_taps, self.filtering.advance)
        return 1 << min(in_plane.bit_length() - 1, 3) if self.bundle == 1 else 1

    @property
    def reach(self) -> int:
        """The most samples that a thread reads in one cycle."""
        _, up, down, *_ = self.filtering
        return self.filtering.phase_taps + ceil_div((self.bundle - 1) * down, up)

    @property
    def samples(self) -> int:
        _, up, down, *_ = filtering = self.filtering
        spread = (up - 1 + (self.phases - self.bundle) * down) // up
        return self.reach + spread + (self.tile_cycles - 1) * filtering.advance

    @property
    def pitch(self) -> int:
        """Consecutive samples go to different planes, and should go to different banks."""
        advance, banks = self.filtering.advance, BANK_BYTES // self.filtering.sample_bytes
        slots, apart = ceil_div(self.samples, advance), banks // advance
        if self.phases > 1 or apart < 2 or advance == 1:
            return slots | 1
        return slots + (apart - slots) % banks

    @property
    def sums(self) -> int:
        return self.threads * self.bundle * self.cycles

    @property
    def taps_bytes(self) -> int:
        return round_up(self.filtering.taps * self.filtering.tap_bytes, VECTOR_BYTES)

    @property
    def shared_bytes(self) -> int:
        elements = max(self.pitch * self.filtering.advance, self.sums)
        return self.taps_bytes + elements * self.filtering.sample_bytes

    def cost(self, limits: Limits) -> float:
        """Cycles of shared memory for an output, and more if few warps are there to fill them."""
        filtering, words = self.filtering, self.filtering.sample_bytes / 4
        loads = self._bundle_loads() if self.bundle > 1 else self._phase_loads()
        warps = ceil_div(self.threads, WARP)
        moving = (self.samples + self.sums) * (2 + words) + filtering.taps
        tile = warps * (loads + 40) + moving / WARP
        blocks = min(limits.shared_bytes // self.shared_bytes, 48 // warps)
        outputs = self.tile_cycles * filtering.period / self.phase_tiles
        return tile / outputs * (1 + 8 / (blocks * warps) + 1 / blocks)

    def _phase_loads(self) -> float:
        filtering, words = self.filtering, self.filtering.sample_bytes / 4
        planes = ceil_div(min(filtering.advance, filtering.phase_taps), self.splits)
        taps = planes * max(filtering.phase_taps / filtering.advance, 1)
        return taps * (1 + words * (self.cycles + self.patch - 1) / self.patch) + 3 * planes

    def _bundle_loads(self) -> int:
        """A bundle's loads, with the bank conflicts of the first warp's first step."""
        _, up, down, tap_bytes, sample_bytes = filtering = self.filtering
        reach, pitch, samples, taps = self.reach, self.pitch, [], []
        for lane in range(WARP):
            group, phase = divmod(lane * self.bundle, self.phases)
            index = round_up(phase * down // up, reach)
            slot, plane = divmod(index, filtering.advance)
            samples.append(plane * pitch + slot + group * self.cycles)
            taps.append(phase * down - index * up)
        step = self.cycles * _turns(samples, sample_bytes) + self.bundle * _turns(taps, tap_bytes)
        return reach * step

    def bind(self, build: Builder, rows: Rows) -> None:
        outer, outputs, inner = rows.y.spec.shape
        tiles = ceil_div(ceil_div(outputs, self.filtering.period), self.tile_cycles)
        shape = self.bundle, self.cycles, self.patch, MAX_THREADS
        kernel = Kernel.instance("resample/polyphase_tile.cu", *rows.dtypes, *shape)
        threads, shared_bytes, tiling, build.plan = _constants(self)
        grid = Grid(outer * inner * tiles * self.phase_tiles, threads, shared_bytes)
        build.launch(kernel, grid, *rows.arguments, divisor(inner), divisor(tiles), tiling)


@lru_cache(maxsize=256)
def _constants(plan: TilePlan) -> tuple[int, int, Struct, str]:
    """What is the same for signals of every length."""
    filtering = plan.filtering
    tiling = Struct(
        period=filtering.period,
        **ints(phase_taps=filtering.phase_taps, reach=plan.reach, samples=plan.samples),
        **ints(
            pitch=plan.pitch, taps_bytes=plan.taps_bytes, threads=plan.threads, splits=plan.splits
        ),
        **divisors(advance=filtering.advance, phases=plan.phases, bundles=plan.bundles),
        **divisors(groups=plan.groups, phase_tiles=plan.phase_tiles),
    )
    return plan.threads, plan.shared_bytes, tiling, str(plan)


def _turns(places: list[int], itemsize: int) -> int:
    """The cycles in which shared memory serves each lane of a warp the element at its place."""
    lanes = BANK_BYTES // itemsize
    together = (set(places[first : first + lanes]) for first in range(0, WARP, lanes))
    return sum(max(Counter(place % lanes for place in each).values()) for each in together)


def tile_plans(filtering: Filtering, limits: Limits) -> Iterator[TilePlan]:
    if filtering.up * filtering.down * MAX_THREADS >= 2**31:  # The kernel counts in 32 bits.
        return
    ways = [(splits, 1) for splits in _SPLITS if splits <= filtering.advance]
    if filtering.tap_bytes == 4:  # With wider taps, a bundle's idle products often cost too much.
        ways += [(1, bundle) for bundle in _BUNDLES if bundle <= filtering.period]
    plans = set()
    for threads, (splits, bundle), cycles in itertools.product(_THREADS, ways, _CYCLES):
        bundles = even_part(ceil_div(filtering.period, bundle), threads // splits)
        groups = threads // splits // bundles
        plan = TilePlan(filtering, bundles * bundle, groups, splits, cycles, bundle)
        in_registers = bundle == 1 or bundle * cycles * filtering.sample_bytes <= _MAX_SUM_BYTES
        if in_registers and plan.shared_bytes <= limits.shared_bytes:
            plans.add(plan)
    yield from sorted(plans)
