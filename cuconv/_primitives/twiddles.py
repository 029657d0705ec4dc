"""The roots of unity that common/block_fft.cuh reads."""

from functools import cache

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._runtime.memory import Table

RADIX = 16


@cache  # There are two dozen pairs of size and dtype, of 200 KiB at the most.
def twiddle_table(size: int, dtype: DType) -> Table:
    """For each pass, rows of w^1, w^2, w^4, w^8 and w^(-1/4), and then their conjugates.

    In the pass over `span` points, column t has w = exp(-2 pi i t / span).
    """
    rows = []
    span = size
    while span >= RADIX:
        turns = np.outer([1, 2, 4, 8, -1 / 4], np.arange(span // RADIX)) / span
        roots = np.exp(-2j * np.pi * turns).ravel()
        rows += [roots, roots.conj()]
        span //= RADIX
    return Table.of(np.concatenate(rows).astype(dtype))
