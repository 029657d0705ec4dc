"""A resampling row beside cupyx."""

from typing import Any

import cupy
import cupyx.scipy.signal

import cuconv
from benchmarks.cases.data import random_array, random_signal
from benchmarks.cases.rows import ResamplingRow
from benchmarks.measure import Trial


def resampling_trial(row: ResamplingRow, bandwidth: float) -> Trial:
    x = random_signal(row)
    h = random_array((row.taps,), x.real.dtype.name, 1)

    def call(library: Any, signal: Any = x) -> Any:
        if row.taps:
            return library.upfirdn(h, signal, row.up, row.down)
        return library.resample_poly(signal, row.up, row.down)

    want = call(cupyx.scipy.signal, x.astype(cupy.result_type(x, cupy.float64)))
    tolerance = 500 * cupy.finfo(x.dtype).eps * abs(want).max()
    return Trial(
        lambda: call(cuconv),
        [("cupyx", lambda: call(cupyx.scipy.signal))],
        lambda got: bool(abs(got - want).max() < tolerance),
        lambda plan: float((x.size + want.size) * x.itemsize / bandwidth),
    )
