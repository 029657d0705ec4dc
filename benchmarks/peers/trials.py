"""The trial of any row."""

from collections.abc import Callable
from typing import Any

from benchmarks.cases import rows
from benchmarks.measure import Trial
from benchmarks.peers.filters import filter_trial
from benchmarks.peers.images import image_trial
from benchmarks.peers.layers import layer_trial
from benchmarks.peers.lut import lut_trial
from benchmarks.peers.resampling import resampling_trial
from benchmarks.peers.sequences import sequence_trial
from benchmarks.peers.signals import signal_trial
from benchmarks.peers.sparse import sparse_trial
from benchmarks.peers.volterra import volterra_trial

_TRIALS: dict[type, Callable[[Any, float], Trial]] = {
    rows.SignalRow: signal_trial,
    rows.ResamplingRow: resampling_trial,
    rows.FilterRow: filter_trial,
    rows.ImageRow: image_trial,
    rows.LayerRow: layer_trial,
    rows.SequenceRow: sequence_trial,
    rows.VolterraRow: volterra_trial,
    rows.LutRow: lut_trial,
    rows.SparseRow: sparse_trial,
}


def trial_of(row: rows.Row, bandwidth: float) -> Trial:
    return _TRIALS[type(row)](row, bandwidth)
