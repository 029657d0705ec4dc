"""The roots of unity that common/block_fft.cuh reads."""

from functools import cache

import numpy as np

from cuconv._base.dtypes import DType, complex_dtype
from cuconv._runtime.memory import Table

RADIX = 16


@cache  # There are four dozen pairs of size and dtype, of 200 KiB at the most.
def twiddle_table(size: int, dtype: DType) -> Table:
    """For each pass and direction, rows of w^1, w^2, w^4 and w^8. Real samples add a weight.

    Forwards, w = exp(-2 pi i f stride / size) for the frequency f that earlier passes have found.
    Backwards, column t has w = exp(2 pi i t / span), and a fifth row has the weight.
    """
    turns, span, shift = [], size, (dtype.kind != "c") / 4
    frequencies = np.zeros(1) - shift
    while span > 1:
        stride = max(span // RADIX, 1)
        # A thread with several short transforms needs only the root of its first.
        firsts = frequencies[:: max(RADIX // span, 1)]
        turns.append(-np.outer([1, 2, 4, 8], firsts) * stride / size)
        weight = -shift * (span == size)
        turns.append(np.outer([1, 2, 4, 8 + weight, weight], np.arange(stride)) / span)
        frequencies = np.add.outer(frequencies, np.arange(RADIX) * size // span).ravel()
        span = stride
    roots = np.exp(2j * np.pi * np.concatenate(turns, axis=None))
    return Table.of(roots.astype(complex_dtype(dtype)))
