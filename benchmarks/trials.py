"""The trial of any row."""

from collections.abc import Callable
from typing import Any

from benchmarks import rows
from benchmarks.layer_trial import layer_trial
from benchmarks.lut_trial import lut_trial
from benchmarks.measure import Trial
from benchmarks.resampling_trial import resampling_trial
from benchmarks.signal_trial import signal_trial
from benchmarks.sparse_trial import sparse_trial
from benchmarks.volterra_trial import volterra_trial

_TRIALS: dict[type, Callable[[Any, float], Trial]] = {
    rows.SignalRow: signal_trial,
    rows.ResamplingRow: resampling_trial,
    rows.LayerRow: layer_trial,
    rows.VolterraRow: volterra_trial,
    rows.LutRow: lut_trial,
    rows.SparseRow: sparse_trial,
}


def trial_of(row: rows.Row, bandwidth: float) -> Trial:
    return _TRIALS[type(row)](row, bandwidth)
