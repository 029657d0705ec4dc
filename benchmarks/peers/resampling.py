"""A resampling row beside cupyx."""

import cupy
import cupyx.scipy.signal

import cuconv
from benchmarks.cases.calls import resampling
from benchmarks.cases.data import random_array, random_signal
from benchmarks.cases.rows import ResamplingRow
from benchmarks.measure import Trial


def resampling_trial(row: ResamplingRow, bandwidth: float) -> Trial:
    x = random_signal(row)
    h = random_array((row.taps,), x.real.dtype.name, 1)

    wide = x.astype(cupy.result_type(x, cupy.float64))
    want = resampling(row, cupyx.scipy.signal, wide, h.astype(wide.real.dtype))()
    tolerance = 500 * cupy.finfo(x.dtype).eps * abs(want).max()
    # A stream's first outputs depend on the block before, and its last wait for the next.
    shared = slice(row.taps, row.samples) if row.is_stream else slice(None)
    return Trial(
        resampling(row, cuconv, x, h),
        [("cupyx" + " fftconvolve" * row.is_stream, resampling(row, cupyx.scipy.signal, x, h))],
        lambda got: bool(abs(got[shared] - want[shared]).max() < tolerance),
        lambda plan: float((x.size + want.size) * x.itemsize / bandwidth),
    )
