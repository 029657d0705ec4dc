"""Bad input is refused before any kernel runs, with its cause."""

import numpy as np
import pytest

import cuconv
from cuconv import volterra_convolve
from cuconv.volterra import (
    Model,
    Term,
    fit,
    generalized_memory_polynomial,
    memory_polynomial,
    triangular,
)

X, H = np.ones(8), np.ones(3)
MODEL = Model([Term([1])], [1.0])
LINEAR = [Term([0]), Term([1])]


def with_nan(value=np.nan):
    return np.array([value, *range(7)])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x: volterra_convolve(x, [H]),
            ValueError,
            r"kernels\[0\].*0 axes; got shape \(3,\)",
        ),
        (lambda x: volterra_convolve(x, [0, H, H]), ValueError, r"kernels\[2\].*needs 2 axes"),
        (lambda x: volterra_convolve(x, H), TypeError, r"pass \[0, h\]"),
        (lambda x: volterra_convolve(x, [None] * 10), ValueError, "highest order is 8"),
        (lambda x: volterra_convolve(x, [0, H], band=0), ValueError, "band must be at least 1"),
        (lambda x: volterra_convolve(x, [0, H], band=1.5), TypeError, "band must be an int"),
        (lambda x: volterra_convolve(x, [0, H], "wrap"), ValueError, "'causal'; got mode='wrap'"),
        (lambda x: volterra_convolve(x, [0, H], axis=1), ValueError, "axis=1 does not exist"),
        (lambda x: volterra_convolve(x[0, ...], [0, H]), ValueError, r"shape \(\)"),
        (lambda x: volterra_convolve(x, [0, ["a"]]), ValueError, r"kernels\[1\] has dtype <U1"),
        (lambda x: volterra_convolve(x, [0, [None]]), TypeError, "dtype object"),
        (lambda x: volterra_convolve(x, [0, H], out=x), ValueError, "out has shape"),
        (lambda x: MODEL(x, "same"), ValueError, "'full'; got mode='same'"),
        (lambda x: Model(LINEAR, x), ValueError, r"shape \(8,\), but 2 terms"),
        (lambda x: Model([(0, 1)], x[:1]), TypeError, r"terms\[0\] must be a Term"),
        (lambda x: Model.from_kernels([x]), ValueError, "needs 0 axes"),
        (lambda x: fit(x, X[1:], LINEAR), ValueError, r"y has shape \(7,\)"),
        (lambda x: fit(x, X, triangular(2, 3)), ValueError, "9 terms, but only 6 samples"),
        (lambda x: fit(x, X, []), ValueError, "nothing to fit"),
        (lambda x: fit(x, with_nan(), LINEAR), ValueError, "y holds NaN or Inf"),
        (lambda x: fit(with_nan(np.inf), x, LINEAR), ValueError, "x holds NaN or Inf"),
        (lambda x: fit(x, X, LINEAR, ridge=-1), ValueError, "ridge must be a finite number"),
        (lambda x: fit(x, X, LINEAR, rcond=np.nan), ValueError, "rcond must be a finite number"),
    ],
)
def test_wrong_calls(backend, call, error, message):
    x = backend.put(X)
    with cuconv.profile() as run, pytest.raises(error, match=message):
        call(x)
    assert not run.stages
    assert (backend.get(x) == 1).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Term(3), TypeError, "lags must be a sequence of ints; got 3"),
        (lambda: Term(abs_lags=[0.5]), TypeError, "abs_lags must be a sequence of ints"),
        (lambda: Term([2**27]), ValueError, "smaller than 2\\^27"),
        (lambda: Term([0] * 65), ValueError, "at most 64 factors"),
        (lambda: triangular(0, 3), ValueError, "order must be at least 1"),
        (lambda: triangular(2, 3, band=0), ValueError, "band must be at least 1"),
        (lambda: memory_polynomial(3, 2.0), TypeError, "memory must be an int"),
        (lambda: generalized_memory_polynomial(3), ValueError, r"aligned must be \(order, memory"),
        (lambda: generalized_memory_polynomial((1, 1), (1, 1)), ValueError, "lagging must be"),
        (lambda: fit(1e200 * X, X, triangular(2, 1)), ValueError, "overflow float64"),
    ],
)
def test_wrong_terms(call, error, message):
    with pytest.raises(error, match=message):
        call()
