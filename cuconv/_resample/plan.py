"""Chooses a tile for resample/polyphase_tile.cu, which explains the terms. Pure."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from cuconv._core.device import BANK_BYTES, VECTOR_BYTES, WARP, Limits
from cuconv._core.integers import ceil_div, even_part, round_up

MAX_THREADS = 384
_CYCLES = (5, 9, 15)
_SHARES = (1, 2, 4, 8, 16, 32)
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
    shares: int
    cycles: int  # Of a thread.

    def __str__(self) -> str:
        tile = f"{self.phases} phases by {self.groups}x{self.cycles} cycles"
        return f"polyphase, tiles of {tile}" + f", {self.shares} shares" * (self.shares > 1)

    @property
    def threads(self) -> int:
        return self.phases * self.groups * self.shares

    @property
    def tile_cycles(self) -> int:
        return self.groups * self.cycles

    @property
    def patch(self) -> int:
        """The most taps that one window serves."""
        in_plane = ceil_div(self.filtering.phase_taps, self.filtering.advance)
        return 1 << min(in_plane.bit_length() - 1, 3)

    @property
    def samples(self) -> int:
        _, up, down, *_ = filtering = self.filtering
        spread = (up - 1 + (self.phases - 1) * down) // up
        return filtering.phase_taps + spread + (self.tile_cycles - 1) * filtering.advance

    @property
    def pitch(self) -> int:
        """Consecutive samples go to different planes, and should go to different banks."""
        advance, banks = self.filtering.advance, BANK_BYTES // self.filtering.sample_bytes
        slots, apart = ceil_div(self.samples, advance), banks // advance
        if self.phases > 1 or apart < 2 or advance == 1:
            return slots | 1
        return slots + (apart - slots) % banks

    @property
    def taps_bytes(self) -> int:
        return round_up(self.filtering.taps * self.filtering.tap_bytes, VECTOR_BYTES)

    @property
    def shared_bytes(self) -> int:
        elements = max(self.pitch * self.filtering.advance, self.threads * self.cycles)
        return self.taps_bytes + elements * self.filtering.sample_bytes

    def cost(self, limits: Limits) -> float:
        """Cycles of shared memory for an output, and more if few warps are there to fill them."""
        filtering, words = self.filtering, self.filtering.sample_bytes / 4
        planes = ceil_div(min(filtering.advance, filtering.phase_taps), self.shares)
        taps = planes * max(filtering.phase_taps / filtering.advance, 1)
        loads = taps * (1 + words * (self.cycles + self.patch - 1) / self.patch) + 3 * planes
        warps = ceil_div(self.threads, WARP)
        moving = (self.samples + self.threads * self.cycles) * (2 + words) + filtering.taps
        tile = warps * (loads + 40) + moving / WARP
        blocks = min(limits.shared_bytes // self.shared_bytes, 48 // warps)
        outputs = self.tile_cycles * filtering.period / ceil_div(filtering.period, self.phases)
        return tile / outputs * (1 + 8 / (blocks * warps) + 1 / blocks)


def choose(filtering: Filtering, limits: Limits) -> TilePlan | None:
    """The tile that should be fastest, if any fits."""
    return min(candidates(filtering, limits), key=lambda plan: plan.cost(limits), default=None)


def candidates(filtering: Filtering, limits: Limits) -> Iterator[TilePlan]:
    if filtering.up * filtering.down * MAX_THREADS >= 2**31:  # The kernel counts in 32 bits.
        return
    plans = set()
    for threads, shares, cycles in itertools.product(_THREADS, _SHARES, _CYCLES):
        phases = even_part(filtering.period, threads // shares)
        plan = TilePlan(filtering, phases, threads // shares // phases, shares, cycles)
        if shares <= filtering.advance and plan.shared_bytes <= limits.shared_bytes:
            plans.add(plan)
    yield from sorted(plans)
