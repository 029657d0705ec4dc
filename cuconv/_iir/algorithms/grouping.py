"""Chooses the sections of a cascade that share a scan.

A scan sums each chunk's response from rest. Its rounding errors between two sections are therefore
as large as those of a signal in the earlier sections' pass band, even where the true signal there
is tiny, and the later sections amplify them. A scan that begins at that joint reads the true
signal, and so errs as the plain recursion does.
"""

import itertools

import numpy as np

from cuconv._base.integers import even_part
from cuconv._base.spec import HostArray
from cuconv._iir.coefficients import Cascade

MAX_SECTIONS = 6  # A scan's work grows with the square of its state.
# Up to this excess gain, tones in a stop band cost a scan at most 4 times SciPy's error.
_MAX_EXCESS_GAIN = 32
_FREQUENCIES = 512


def scan_groups(cascade: Cascade) -> list[Cascade]:
    """Consecutive sections, each group for one pass over memory."""
    if cascade.sections == 1:
        return [cascade]
    joints = np.flatnonzero(_excess_gains(cascade) > _MAX_EXCESS_GAIN) + 1
    groups = []
    for begin, end in itertools.pairwise([0, *joints.tolist(), cascade.sections]):
        each = even_part(end - begin, MAX_SECTIONS)
        groups += [cascade[s : min(s + each, end)] for s in range(begin, end, each)]
    return groups


def _excess_gains(cascade: Cascade) -> HostArray:
    """At each joint, the peak gain before it times that after it, over the whole filter's."""
    b, a = cascade.b.astype(complex), cascade.a.astype(complex)
    with np.errstate(all="ignore"):
        poles = (np.sqrt(a[:, 1] ** 2 - 4 * a[:, 2]) * [[1], [-1]] - a[:, 1]).ravel() / 2
        # A narrow peak lies at a pole's angle, and the gains are finite only outside every pole.
        angles = np.r_[np.linspace(-np.pi, np.pi, _FREQUENCIES), np.angle(poles)]
        points = abs(poles).max(initial=1) * (1 + 1e-7) * np.exp(1j * angles)
        delays = points ** -np.arange(3)[:, None]
        gains = np.log(abs(b @ delays)) - np.log(abs(a @ delays))
        before, after = gains.cumsum(0).max(1), gains[::-1].cumsum(0).max(1)[::-1]
        excess: HostArray = np.exp(before[:-1] + after[1:] - before[-1])
    return excess
