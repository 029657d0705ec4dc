"""A filter row beside cupyx. Its coefficients are where each library's own designs would be."""

from functools import partial

import cupy
import cupyx.scipy.signal
import numpy as np
import scipy.signal

from benchmarks.cases.calls import laid_out
from benchmarks.cases.data import random_array
from benchmarks.cases.rows import FilterRow
from benchmarks.measure import Trial
from cuconv import signal

_TOLERANCES = {"float32": 2e-3, "float64": 1e-8}  # These are shares of the peak.


def filter_trial(row: FilterRow, bandwidth: float) -> Trial:
    x = laid_out(partial(random_array, dtype=row.dtype), row.shape, row.is_sliced)
    prepared = partial(row.call.prepared, axis=row.axis, precision=row.precision)
    wide = x.get().astype(np.result_type(x.dtype, float))
    want = cupy.asarray(prepared(scipy.signal, wide, place=np.asarray)())
    tolerance = _TOLERANCES[row.precision] * abs(want).max()
    result_bytes = want.size * np.result_type(x.dtype, row.precision).itemsize
    return Trial(
        prepared(signal, x, place=np.asarray),
        [("cupyx", prepared(cupyx.scipy.signal, x, place=cupy.asarray))],
        lambda got: bool(abs(got - want).max() < tolerance),
        lambda plan: float((x.nbytes + result_bytes) / bandwidth),
    )
