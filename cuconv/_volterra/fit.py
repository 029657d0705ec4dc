"""Least squares by blocks: each is folded into one triangular factor, so memory stays bounded.

The normal equations would square the condition number, which is 1e8 or more on real signals.
"""

import math
import numbers
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType, is_exact
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.arrays import as_array, common_device
from cuconv._interop.exchange import current_origin, exchanges
from cuconv._planning.op import Op, Outputs
from cuconv._planning.run import run
from cuconv._primitives.copying import readable
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._runtime.profile import stage
from cuconv._runtime.program import ITEM_THREADS, Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._volterra import host
from cuconv._volterra.model import Model
from cuconv._volterra.precision import fit_needs_double
from cuconv._volterra.problem import (
    Problem,
    as_axis,
    check_numbers,
    output_bounds,
    pack_signals,
    state_problem,
)
from cuconv._volterra.series import Codes, factors_of, span_of
from cuconv._volterra.terms import Term, as_terms

_USUAL_RCOND = 1e-6
_ROUNDING = 16 * np.finfo(np.float64).eps  # This is the relative error of a factorisation.
_HOST_BLOCK_ELEMENTS = 2**19
_GPU_BLOCK_ELEMENTS = 2**21


@exchanges("x", "y")
def fit(
    x: Any,
    y: Any,
    terms: Iterable[Term],
    *,
    ridge: float = 0.0,
    rcond: float | None = None,
    axis: int = -1,
) -> Model:
    """Find the coefficients with which `terms` of `x` come closest to `y`. It waits for the GPU.

    This is least squares in double precision, over the samples whose whole window lies inside `x`.
    Each term's column is first scaled to unit norm.

    Parameters
    ----------
    x, y : array_like
        A system's input and output, of one shape. Axes other than `axis` pool into one model.
    terms : iterable of Term
    ridge : float
        The weight of the coefficients' squared norm, on the scaled columns.
    rcond : float, optional
        Singular values below this share of the largest are dropped, so terms may be dependent.
        By default that share is 1e-6, unless keeping the smaller ones at least halves the residual.
    axis : int
        The axis of time.

    Returns
    -------
    Model
        With float64 or complex128 coefficients, on the GPU if `x` or `y` is.

    Examples
    --------
    >>> import numpy as np
    >>> from cuconv.volterra import fit, triangular
    >>> x = np.random.default_rng(0).standard_normal(100)
    >>> fit(x, 2 * x - 0.5 * x**2, triangular(2, 1)).coefficients.round(9)
    array([ 2. , -0.5])
    """
    (x, x_device), (y, y_device) = as_array("x", x), as_array("y", y)
    device, terms = common_device(x_device, y_device), as_terms(terms)
    for name, value in ("ridge", ridge), ("rcond", 0 if rcond is None else rcond):
        if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
            raise ValueError(f"{name} must be a finite number of at least 0; got {value!r}.")
    check_numbers("y", y.dtype, on_gpu=device is not None)
    if x.shape != y.shape:
        raise ValueError(f"x has shape {x.shape}, but y has shape {y.shape}. They must be equal.")
    if not terms:
        raise ValueError("terms is empty, so there is nothing to fit.")

    factors, axis = factors_of(terms), as_axis(axis, x.shape)
    span = span_of(factors)
    times = range(*output_bounds("valid", ["valid"], x.shape[axis], span))
    problem = state_problem(
        x.shape, x.dtype, axis, (times.start, times.stop), y.dtype.kind == "c", device is not None
    )
    if (samples := problem.members * len(times)) < len(terms):
        raise ValueError(
            f"there are {len(terms):,} terms, but only {samples:,} samples of x {x.shape} "
            f"have their whole window of span {span} inside it. Use more samples or fewer terms."
        )
    dtype = np.dtype(np.complex128 if problem.dtype.kind == "c" else np.float64)

    if device is None:
        _check_finite(x, y)
        with stage(None, "host_fit", "QR by blocks, on the CPU"), np.errstate(all="ignore"):
            triangle = _triangle_on_host(problem, span, factors, x, y, dtype)
        return _model(terms, triangle, ridge, rcond)
    with device.make_current():
        x, y = readable("x", x, x_device, device), readable("y", y, y_device, device)
        _check_finite(x, y)
        triangle = _triangle_on_gpu(device, problem, span, factors, x, y, dtype)
        return _model(terms, triangle, ridge, rcond)


def _check_finite(x: Array, y: Array) -> None:
    """A sum shows any NaN or Inf, and needs no array of the signal's size."""
    for name, array in ("x", x), ("y", y):
        with np.errstate(all="ignore"):
            wide = np.complex128 if array.dtype.kind == "c" else np.float64
            if not is_exact(array.dtype) and not np.isfinite(array.sum(dtype=wide).item()):
                raise ValueError(f"{name} holds NaN or Inf. Remove or replace those samples.")


def _block_rows(elements: int, columns: int) -> int:
    """Enough that the triangle on top of each block is a small part of the work."""
    return max(elements // columns, 4 * columns)


def _triangle_on_host(
    problem: Problem, span: tuple[int, int], factors: Codes, x: Array, y: Array, dtype: DType
) -> NDArray[Any]:
    """R of the matrix whose columns are the terms and then y."""
    x, y = host.as_batch(x, problem.axis), host.as_batch(y, problem.axis)
    columns = len(factors) + 1
    triangle: Any = np.zeros((columns, columns), dtype)
    rows = _block_rows(_HOST_BLOCK_ELEMENTS, columns)
    for members, outputs in host.blocks(x.shape[:-1], problem.outputs, rows, sum(span)):
        times = problem.times[outputs.start : outputs.stop]
        values = host.Factors(x[members], times, span, dtype)
        block = reduce(np.multiply, (values[level] for level in factors.T))
        wanted = y[members][:, times.start : times.stop].astype(dtype).reshape(1, -1)
        stacked = np.hstack([triangle.T, np.vstack([block, wanted])])
        triangle = np.linalg.qr(stacked.T, mode="r")
    return np.asarray(triangle)


class _DesignMatrix(Op):
    """Some rows of the matrix whose columns are the terms and then y."""

    names, kept_calls = ("x", "y", "terms"), 16

    def check(self, options: Any, device: Device | None, *specs: ArraySpec) -> tuple[Any, Outputs]:
        *_, rows, dtype, _ = options
        return options, (ArraySpec.dense((rows, specs[2].shape[0] + 1), dtype),)

    def bind(self, build: Builder, problem: Any, *buffers: Buffer) -> None:
        (x, y, factors, matrix), (samples, span, first, rows, dtype, build.plan) = buffers, problem
        rank, signals = pack_signals(samples, span, x.spec.steps, y.spec.steps)
        dtypes = x.spec.dtype, y.spec.dtype, dtype
        kernel = Kernel.instance("volterra/design_matrix.cu", *dtypes, rank, ITEM_THREADS)
        constants = signals, *map(np.int32, factors.spec.shape), first, rows
        build.launch(kernel, Grid.of_items(matrix.spec.size), x, y, matrix, factors, *constants)


_DESIGN_MATRIX = _DesignMatrix()


def _triangle_on_gpu(
    device: Device,
    problem: Problem,
    span: tuple[int, int],
    factors: Codes,
    x: Array,
    y: Array,
    dtype: DType,
) -> NDArray[Any]:
    table, columns = Table.of(factors), len(factors) + 1
    total = problem.members * problem.outputs
    most = min(_block_rows(_GPU_BLOCK_ELEMENTS, columns), total)
    matrix = device.empty((columns + most, columns), dtype)
    matrix[:columns] = 0
    label = f"QR by blocks of {most:,} samples", matrix.nbytes

    for first in range(0, total, most):
        rows = min(most, total - first)
        options = problem, span, first, rows, dtype, label[0]
        run(_DESIGN_MATRIX, options, (x, y, table), matrix[columns : columns + rows])
        with stage(device, "triangularise", *label):
            matrix[:columns] = device.triangularise(matrix[: columns + rows])
    return device.download(matrix[:columns])


def _model(
    terms: tuple[Term, ...],
    triangle: NDArray[Any],
    ridge: float,
    rcond: float | None,
) -> Model:
    """R has the column norms and the singular values of the whole matrix."""
    matrix, wanted = triangle[:, :-1], triangle[:, -1]
    with np.errstate(all="ignore"):
        norms = np.hypot.reduce(abs(matrix), axis=0)
    if not (np.isfinite(norms).all() and np.isfinite(wanted).all()):
        raise ValueError("the terms of x overflow float64. Scale x down.")
    norms[norms == 0] = 1
    coefficients = _solve(matrix / norms, wanted, ridge, rcond) / norms
    model = Model.__new__(Model)
    model._keep_terms(terms, coefficients, current_origin())
    if fit_needs_double(norms, coefficients, _norm(matrix @ coefficients)):
        model._op.needs_double = True
    return model


def _solve(
    matrix: NDArray[Any], wanted: NDArray[Any], ridge: float, rcond: float | None
) -> NDArray[Any]:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)

    def solution(share: float) -> NDArray[Any]:
        kept = (values >= share * values[0]) & (values > 0)
        gains = values[kept] / (values[kept] ** 2 + ridge)
        found: NDArray[Any] = right[kept].conj().T @ (gains * (left[:, kept].conj().T @ wanted))
        return found

    if rcond is not None:
        return solution(rcond)
    # Small singular values mostly fit noise, but on a signal with an offset they hold its orders.
    usual, full = solution(_USUAL_RCOND), solution(_ROUNDING)
    before, after = (_norm(wanted - matrix @ each) for each in (usual, full))
    return full if before >= 2 * max(after, _ROUNDING * len(values) * _norm(wanted)) else usual


def _norm(vector: NDArray[Any]) -> float:
    """The 2-norm, without squares, which could overflow."""
    return float(np.hypot.reduce(abs(vector)))
