"""The same results on the host: matrix products through BLAS, a bounded block at a time."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cuconv._base.dtypes import DType
from cuconv._base.spec import HostArray
from cuconv._primitives.gemm import MMA_STEP_WORDS
from cuconv._primitives.host_blocks import window
from cuconv._runtime.profile import stage
from cuconv._volterra.loops import Loop, constant_of, loops_of
from cuconv._volterra.nest import BUNDLE_COLUMNS, COLUMNS_BY_BUNDLE, SHEET_COLUMNS, Nest, nest_of
from cuconv._volterra.packing import arrange
from cuconv._volterra.problem import Problem
from cuconv._volterra.series import ONE, Codes, Kind, Series, kind_of, lag_of

# The index of some members of the batch, and some of their outputs.
Block: TypeAlias = tuple[tuple[Any, ...], range]

# A step's matrices then stay in the CPU's cache.
_BLOCK_OUTPUTS = 1024
_STEP_DEPTH = 16
_STEP_DELAYS = 64
_FAR_LAGS = 2**14  # Past this span, a block gathers the samples of each factor and no others.


class Factors:
    """The values of any factor at some times of some signals."""

    def __init__(self, x: HostArray, times: range, span: tuple[int, int], dtype: DType) -> None:
        """`x` is (signals, samples)."""
        (self._past, future), self._x, self._times = span, x, times
        self.shape, self._dtype, self._windows = (len(x), len(times)), dtype, None
        if sum(span) <= _FAR_LAGS or not x.size:
            stretch = range(times.start - self._past, times.stop + future)
            self._planes = _planes(window(x, [range(len(x)), stretch], dtype))
            self._windows = self._view(len(times))

    def __getitem__(self, codes: Codes) -> HostArray:
        """As (factor, output), where outputs run through one signal after another."""
        return self.stretched(codes, 0).reshape(len(codes), -1)

    def stretched(self, codes: Codes, extra: int) -> HostArray:
        """As (factor, signal, time), with `extra` more times at the end."""
        kinds, lags, length = kind_of(codes), lag_of(codes), self.shape[1] + extra
        if self._windows is None:
            times = np.add.outer(self._times.start - lags.astype(int), range(length)).ravel()
            samples = window(self._x, [range(len(self._x)), times], self._dtype)
            planes = _planes(samples.reshape(len(self._x), len(codes), length))
            values: HostArray = planes[kinds, :, range(len(codes))]
        else:
            windows = self._view(length) if extra else self._windows
            values = windows[kinds, (self._past - lags) * (kinds != Kind.ONE)]
        return values

    def _view(self, length: int) -> HostArray:
        return sliding_window_view(self._planes, length, axis=2).swapaxes(1, 2)


def _planes(samples: HostArray) -> HostArray:
    """The values of each `Kind` of factor."""
    return np.stack([np.ones_like(samples), abs(samples), samples.conj(), samples])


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
    dtype, nest, loops = problem.sum_dtype, nest_of(series), loops_of(series)
    signals, results = as_batch(x, problem.axis), as_batch(y, problem.axis)
    label = f"{series.size:,} terms as matrix products, on the CPU"
    with stage(None, "host_series", label), np.errstate(all="ignore"):
        coefficients = coefficients.astype(dtype)
        if loops is not None and _loop_passes(loops) < _nest_passes(nest):
            total = _by_loops(loops, coefficients, coefficients[constant_of(series)].sum())
        else:
            total = _by_nest(nest, coefficients)
        sizes = signals.shape[:-1], problem.outputs, _BLOCK_OUTPUTS, sum(series.span)
        for members, outputs in blocks(*sizes):
            times = problem.times[outputs.start : outputs.stop]
            factors = Factors(signals[members], times, series.span, dtype)
            results[members][:, outputs.start : outputs.stop] = total(factors)
    return y


def _nest_passes(nest: Nest) -> int:
    """The passes over a block outside BLAS, which take most of the time."""
    return int(nest.lasts.size + (3 * SHEET_COLUMNS + 16 * nest.depths).sum())


def _loop_passes(loops: list[Loop]) -> int:
    return sum(2 * (loop.shapes.size + loop.repeats) + 40 for loop in loops)


def _by_nest(nest: Nest, coefficients: HostArray) -> Callable[[Factors], HostArray]:
    packed = arrange(nest.size, nest.slots(), coefficients, coefficients.dtype)
    packed = packed.reshape(-1, SHEET_COLUMNS, MMA_STEP_WORDS)[:, COLUMNS_BY_BUNDLE].swapaxes(0, 1)
    packed, inners = packed.reshape(SHEET_COLUMNS, -1), nest.inner[:, COLUMNS_BY_BUNDLE]
    steps = nest.steps(_STEP_DEPTH).tolist()

    def total(factors: Factors) -> HostArray:
        result = np.zeros(factors.shape, packed.dtype)
        bundled = -1, BUNDLE_COLUMNS, result.size
        for first, mma_steps, sheet, depth in steps:
            words = slice(first * MMA_STEP_WORDS, (first + mma_steps) * MMA_STEP_WORDS)
            sums = packed[:, words] @ factors[nest.lasts.ravel()[words]]
            inner = factors[inners[sheet]]
            bundles = np.einsum("bcn,bcn->bn", sums.reshape(bundled), inner.reshape(bundled))
            for level in range(depth):
                bundles *= factors[nest.outer[sheet, :, level]]
            result += bundles.sum(axis=0).reshape(result.shape)
        return result

    return total


def _by_loops(
    loops: list[Loop], coefficients: HostArray, constant: Any
) -> Callable[[Factors], HostArray]:
    """Each shape's product is formed once, and serves a run of delays."""

    def total(factors: Factors) -> HostArray:
        result = np.full(factors.shape, constant, coefficients.dtype)
        for delay, repeats, shapes, terms in loops:
            for first in range(0, repeats, _STEP_DELAYS):
                weights = coefficients[terms[first : first + _STEP_DELAYS][::-1]]
                extra = len(weights) - 1
                codes = np.where(shapes == ONE, ONE, shapes + delay + first + extra)
                products = reduce(np.multiply, (factors.stretched(c, extra) for c in codes.T))
                for shift, sums in enumerate(np.tensordot(weights, products, 1)):
                    result += sums[:, shift : shift + result.shape[1]]
        return result

    return total
