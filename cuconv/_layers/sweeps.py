"""One axis of a layer, forward or transposed, as a few forward correlations: its phases."""

import itertools
import math
from typing import NamedTuple

from cuconv._base.integers import ceil_div
from cuconv._base.symbolic import smaller


class Phase(NamedTuple):
    """`y[first + i * step] = sum_j weight[taps[j]] * x[origin + i * stride + j * dilation]`."""

    origin: int
    taps: range
    first: int = 0


class Sweep(NamedTuple):
    """An axis with n samples and m outputs. An output that is in no phase has no taps."""

    n: int
    m: int
    stride: int
    dilation: int
    phases: tuple[Phase, ...]
    step: int = 1

    @property
    def has_gaps(self) -> bool:
        return len(self.phases) < self.step and len(self.phases) < self.m

    def outputs_of(self, phase: Phase) -> int:
        return ceil_div(self.m - phase.first, self.step)

    def bundles(self) -> list[list[Phase]]:
        """Runs of neighbouring phases that read the same samples, and so can share one GEMM."""
        longer = int(self.m % self.step)

        def kind(numbered: tuple[int, Phase]) -> tuple[int, ...]:
            number, (origin, taps, first) = numbered
            return origin, len(taps), first < longer, first - number

        runs = itertools.groupby(enumerate(self.phases), kind)
        return [[phase for _, phase in run] for _, run in runs]


def forward(n: int, k: int, m: int, stride: int, dilation: int, before: int) -> Sweep:
    return Sweep(n, m, stride, dilation, (Phase(-before, range(k)),))


def transposed(n: int, k: int, m: int, stride: int, dilation: int, padding: int) -> Sweep:
    """Tap j reaches only the outputs at `j * dilation - padding`, modulo the stride.

    So the outputs of one remainder are a correlation with every `period`-th tap, backwards, and
    none of the zeros that the stride would insert between samples is ever multiplied.
    """
    common = math.gcd(stride, dilation)
    period = stride // common
    phases, end = [], int(smaller(m, stride))
    for first in range(min(k, period)):
        taps = range(first, k, period)[::-1]
        origin, remainder = divmod(taps[0] * dilation - padding, stride)
        if remainder < end:
            phases.append(Phase(-origin, taps, remainder))
    phases.sort(key=lambda phase: phase.first)
    return Sweep(n, m, 1, dilation // common, tuple(phases), stride)
