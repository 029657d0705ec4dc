"""Plain nested loops in long double, and checks against them."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from ml_dtypes import finfo

from cuconv._volterra import planner
from cuconv._volterra.codegen import generated_code
from cuconv.volterra import Term
from tests.planning import planned_by


def loops(x, terms, coefficients, times):
    """The series at these times along the last axis, and the sum of its terms' magnitudes."""
    x = x.astype(np.clongdouble if x.dtype.kind == "c" else np.float64).astype(np.clongdouble)
    times = np.array(times, int)

    def delayed(lag):
        inside = (times - lag >= 0) & (times - lag < x.shape[-1])
        values = np.zeros((*x.shape[:-1], len(times)), x.dtype)
        values[..., inside] = x[..., (times - lag)[inside]]
        return values

    total, sizes = delayed(0) * 0, abs(delayed(0)) * 0
    for term, coefficient in zip(terms, coefficients, strict=True):
        product = np.clongdouble(complex(coefficient))
        for lag in term.lags:
            product = product * delayed(lag)
        for lag in term.conj_lags:
            product = product * delayed(lag).conj()
        for lag in term.abs_lags:
            product = product * abs(delayed(lag))
        total, sizes = total + product, sizes + abs(product)
    return total, sizes


def every_element(kernels, band=None):
    """A term and a coefficient for each element of the kernels that the band keeps."""
    pairs = [
        (Term(lags), np.asarray(kernel)[lags])
        for kernel in kernels
        if kernel is not None
        for lags in np.ndindex(np.shape(kernel))
        if not lags or band is None or max(lags) - min(lags) < band
    ]
    return [term for term, _ in pairs], [value for _, value in pairs]


def times_of(mode, n, past, future=0):
    full = range(-future, n + past)
    same = range(past // 2, past // 2 + n)
    return {"full": full, "same": same, "causal": range(n), "valid": range(past, n - future)}[mode]


def assert_follows_loops(got, x, terms, coefficients, times, dtype):
    want, sizes = loops(x, terms, coefficients, times)
    assert (got.dtype, got.shape) == (dtype, want.shape)
    narrow = got.dtype.itemsize == 2
    # Rounding errors add up like a random walk, far below the worst case of one for each term.
    bound = (24 + len(terms) ** 0.5) * finfo("float32" if narrow else dtype).eps * sizes
    if narrow:
        bound += float(finfo(dtype).eps) * abs(want) + float(finfo(dtype).smallest_subnormal)
    wrong = ~(abs(got.astype(complex) - want) <= bound)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} wrong, first {np.argwhere(wrong)[0]}"


@contextmanager
def forced(kernel, pick=0, **changes):
    """Make the planner take a plan with this kernel, changed so, and check that it ran."""

    def choose(problem, series, limits):
        if kernel == "term_sum":
            return replace(planner.term_plan(problem, generated_code(series), limits), **changes)
        plans = [plan for plan in planner.nest_plans(problem, series, limits) if plan.splits <= 3]
        return replace(plans[pick % len(plans)], **changes)

    with planned_by(choose, planner) as run:
        yield
    assert kernel in [stage.name for stage in run.stages]
