"""`savgol_filter`."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from cuconv import signal
from tests.data import LAYOUTS, lay_out, random_array


@settings(max_examples=settings.default.max_examples // 2 + 1)
@given(
    window=st.sampled_from([1, 4, 5, 71]),
    degree=st.integers(0, 3),
    deriv=st.integers(0, 3),
    extra=st.sampled_from([-3, 0, 1, 200]),
    axis=st.integers(0, 1),
    mode=st.sampled_from(["interp", "mirror", "nearest", "wrap", "constant"]),
    layout=st.sampled_from(LAYOUTS),
)
def test_it_agrees_with_scipy(backend, window, degree, deriv, extra, axis, mode, layout):
    n = max(window + extra, window if mode == "interp" else 1)
    x = random_array((n, 3)[:: 1 - 2 * axis], "float64")
    options = window, min(degree, window - 1), deriv, 0.5, axis, mode, 2.5
    got = backend.get(signal.savgol_filter(lay_out(backend, x, layout), *options))
    np.testing.assert_allclose(got, scipy.signal.savgol_filter(x, *options), 0, 1e-10, strict=True)


@pytest.mark.parametrize(("window", "degree"), [(31, 9), (101, 16), (2501, 3)])
def test_a_fit_of_high_enough_degree_keeps_a_cubic(backend, window, degree):
    t, step = np.linspace(-1, 1, window + 500, retstep=True)
    x = backend.put(2 + t - 3 * t**2 + t**3)
    for deriv, want in enumerate([2 + t - 3 * t**2 + t**3, 1 - 6 * t + 3 * t**2]):
        got = backend.get(signal.savgol_filter(x, window, degree, deriv, step))
        np.testing.assert_allclose(got, want, 0, 1e-13 * 1e4**deriv)


def test_a_derivative_over_a_huge_spacing_keeps_its_sign(backend):
    got = signal.savgol_filter(backend.put(np.arange(50.0)), 5, 2, 1, 1e20)
    np.testing.assert_allclose(backend.get(got), 1e-20, 1e-12)


@pytest.mark.parametrize(("size", "delta"), [(1e25, 1e24), (1e-25, 1e-24)])
def test_taps_may_leave_the_range_of_single_precision(backend, size, delta):
    x = (size * np.arange(20) ** 2).astype("float32")
    got = signal.savgol_filter(backend.put(x), 5, 2, 2, delta)
    np.testing.assert_allclose(backend.get(got), 2 * size / delta**2, 1e-4)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("float32", "float32"),
        ("int16", "float64"),
        ("float16", "float64"),
        ("complex64", "complex64"),
    ],
)
def test_dtypes(backend, dtype, result):
    x = random_array(200, dtype)
    got = backend.get(signal.savgol_filter(backend.put(x), 5, 2))
    real, imag = (scipy.signal.savgol_filter(each.astype(float), 5, 2) for each in (x.real, x.imag))
    assert got.dtype == result
    np.testing.assert_allclose(
        got, real + 1j * imag, 0, 20 * np.finfo(result).eps * abs(real).max()
    )


def test_a_nan_spoils_only_the_windows_that_hold_it(backend):
    x = np.ones(100)
    x[[1, 50]] = np.nan
    got = backend.get(signal.savgol_filter(backend.put(x), 5, 2))
    assert np.flatnonzero(np.isnan(got)).tolist() == [0, 1, 2, 3, 48, 49, 50, 51, 52]
