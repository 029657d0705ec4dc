"""The same results on the host: the nested sum through BLAS, a bounded block at a time."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cuconv._core.dtypes import DType
from cuconv._core.gemm import SLICE_WORDS
from cuconv._core.profile import stage
from cuconv.volterra._layout import Problem
from cuconv.volterra._nest import COLUMNS_BY_BUNDLE, SHEET_COLUMNS, nest_of
from cuconv.volterra._packing import arrange
from cuconv.volterra._series import Codes, Kind, Series, kind_of, lag_of

HostArray: TypeAlias = NDArray[Any]
# The index of some members of the batch, and some of their outputs.
Block: TypeAlias = tuple[tuple[Any, ...], range]

# A step's matrices then stay in the CPU's cache.
_BLOCK_OUTPUTS = 2048
_STEP_SLICES = 8


class Factors:
    """The values of any factor at some times of some signals."""

    def __init__(self, x: HostArray, times: range, span: tuple[int, int], dtype: DType) -> None:
        """`x` is (signals, samples)."""
        self._past, future = span
        start, stop = times.start - self._past, times.stop + future
        samples = np.zeros((len(x), stop - start), dtype)
        inside = x[:, max(start, 0) : max(stop, 0)]
        samples[:, max(-start, 0) :][:, : inside.shape[1]] = inside
        planes = {
            Kind.ONE: np.ones_like(samples),
            Kind.MAGNITUDE: abs(samples),
            Kind.CONJUGATE: samples.conj(),
            Kind.SAMPLE: samples,
        }
        windows = sliding_window_view(np.stack([planes[kind] for kind in Kind]), len(times), axis=2)
        self._windows = windows.swapaxes(1, 2)

    def __getitem__(self, codes: Codes) -> HostArray:
        """As (factor, output), where outputs run through one signal after another."""
        kinds = kind_of(codes)
        starts = self._past - lag_of(codes) * (kinds != Kind.ONE)
        return self._windows[kinds, starts].reshape(len(codes), -1)  # type: ignore[no-any-return]


def blocks(batch: tuple[int, ...], outputs: int, most: int, halo: int) -> Iterator[Block]:
    """Cut the outputs of a batch, which has at least one axis, into blocks of about `most`."""
    members = max(most // (outputs + halo // 8), 1)
    for outer in np.ndindex(batch[:-1]):
        for member in range(0, batch[-1], members):
            for start in range(0, outputs, most):
                index = (*outer, slice(member, member + members))
                yield index, range(start, min(start + most, outputs))


def as_batch(array: HostArray, axis: int) -> HostArray:
    """A view with time last, and the longest of at least one batch axis before it."""
    array = np.atleast_2d(np.moveaxis(array, axis, -1))
    return np.moveaxis(array, int(np.argmax(array.shape[:-1])), -2)


def evaluate(problem: Problem, series: Series, coefficients: HostArray, x: HostArray) -> HostArray:
    """The series with one of `coefficients` for each of its terms, as a new array."""
    y = np.empty(problem.shape, problem.dtype)
    if not y.size:
        return y
    nest, dtype = nest_of(series), problem.sum_dtype
    packed = arrange(nest.size, nest.slots(), coefficients, dtype)
    packed = packed.reshape(-1, SHEET_COLUMNS, SLICE_WORDS)[:, COLUMNS_BY_BUNDLE].swapaxes(0, 1)
    packed, inners = packed.reshape(SHEET_COLUMNS, -1), nest.inner[:, COLUMNS_BY_BUNDLE]
    signals, results = as_batch(x, problem.axis), as_batch(y, problem.axis)

    steps = nest.steps(_STEP_SLICES).tolist()
    label = f"{series.size:,} terms as matrix products, on the CPU"
    with stage(None, "host_series", label), np.errstate(all="ignore"):
        sizes = signals.shape[:-1], len(problem.outputs), _BLOCK_OUTPUTS, sum(series.span)
        for members, outputs in blocks(*sizes):
            times = problem.outputs[outputs.start : outputs.stop]
            factors = Factors(signals[members], times, series.span, dtype)
            total: Any = 0
            for first, slices, sheet, depth in steps:
                words = slice(first * SLICE_WORDS, (first + slices) * SLICE_WORDS)
                sums = packed[:, words] @ factors[nest.lasts.ravel()[words]]
                sums *= factors[inners[sheet]]
                bundles = sums.reshape(len(nest.outer[sheet]), -1, sums.shape[1]).sum(axis=1)
                for level in range(depth):
                    bundles *= factors[nest.outer[sheet, :, level]]
                total = total + bundles.sum(axis=0)
            results[members][:, outputs.start : outputs.stop] = total.reshape(-1, len(outputs))
    return y
