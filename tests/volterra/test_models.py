"""Terms, their builders, models and fitting."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuconv.volterra import (
    Model,
    Term,
    fit,
    generalized_memory_polynomial,
    memory_polynomial,
    triangular,
)
from tests.backends import CPU
from tests.data import fewer, lay_out, layouts, random_array
from tests.volterra.cases import assert_follows_loops, forced, loops, times_of

lag_lists = st.lists(st.integers(-3, 6), max_size=3)
term_lists = st.lists(st.builds(Term, lag_lists, lag_lists, lag_lists), max_size=12)
modes = st.sampled_from(["causal", "valid", "full"])
dtypes = st.sampled_from(["float32", "float64", "complex64", "complex128"])
GMP = generalized_memory_polynomial((3, 6), (2, 5, 2), (1, 3, 2))


def span_of(terms):
    lags = [0, *(lag for t in terms for lag in t.lags + t.conj_lags + t.abs_lags)]
    return max(lags), -min(lags)


def check(backend, terms, x, mode="causal", coefficient_dtype=None):
    coefficients = random_array(len(terms), coefficient_dtype or x.dtype, 1)
    model = Model(terms, coefficients)
    assert model.span == span_of(terms)
    dtype = np.result_type(x, 1j) if coefficients.dtype.kind == "c" else x.dtype
    times = times_of(mode, x.shape[-1], *model.span)
    got = backend.get(model(backend.put(x), mode))
    assert_follows_loops(got, x, terms, coefficients, times, dtype)


def test_the_builders_list_their_terms_in_order():
    assert [term.lags for term in triangular(3, 3, band=2)][3:] == [
        *[(0, 0), (0, 1), (1, 1), (1, 2), (2, 2)],
        *[(0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1), (1, 1, 2), (1, 2, 2), (2, 2, 2)],
    ]
    assert len(triangular(3, 16)) == 968
    assert memory_polynomial(2, 2) == (Term([0]), Term([1]), Term([0], (), [0]), Term([1], (), [1]))
    terms = generalized_memory_polynomial((1, 1), (2, 1, 1), (1, 2, 2))
    assert [(term.lags, term.abs_lags) for term in terms] == [
        *[((0,), ()), ((0,), (1,)), ((0,), (1, 1))],
        *[((0,), (-1,)), ((0,), (-2,)), ((1,), (0,)), ((1,), (-1,))],
    ]


@given(term_lists, dtypes, dtypes, modes, st.integers(0, 40))
def test_any_terms(backend, terms, dtype, coefficient_dtype, mode, n):
    check(backend, terms + terms[:2], random_array((2, n), dtype), mode, coefficient_dtype)


@fewer(0.5)
@given(term_lists, dtypes, modes, st.integers(0, 99))
def test_any_terms_as_a_nested_gemm(device, terms, dtype, mode, pick):
    with forced("nested_gemm", pick, staged=pick % 3 > 0):
        check(device, [*terms, *GMP], random_array(70, dtype), mode)


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("terms", [GMP, triangular(3, 40, band=3), memory_polynomial(11, 3)])
def test_terms_that_differ_by_a_delay(device, terms, staged):
    with forced("term_sum", each=5, staged=staged):
        check(device, terms, random_array(700, "complex64"), "full")


@pytest.mark.parametrize("mode", ["valid", "full"])
@pytest.mark.parametrize("terms", [GMP, (Term(), *triangular(2, 150, band=2))])
def test_the_host_loops_over_delays_in_blocks(terms, mode):
    with mock.patch("cuconv._volterra.host._nest_passes", return_value=np.inf):
        check(CPU, terms, random_array((2, 1300), "complex128"), mode)
        check(CPU, terms, random_array((9, 160), "float32"), mode)


def test_lags_longer_than_shared_memory(backend):
    terms = [Term([0]), Term([60_000], [3]), Term([], [], [-2])]
    check(backend, terms, random_array(60_010, "complex64"), "valid")


def test_nan_reaches_only_the_lags_in_use(backend):
    x = np.ones(30)
    x[4] = np.nan
    y = Model([Term([0]), Term([9, 9]), Term()], [1, 1, 1])(backend.put(x))
    assert np.flatnonzero(np.isnan(backend.get(y))).tolist() == [4, 13]


def test_a_model_keeps_its_own_coefficients(backend):
    given_ones = backend.put(np.array([1, 2], "int8"))
    model = Model(iter([Term([1]), Term()]), given_ones)
    given_ones[...] = 0
    model.coefficients[...] = 0
    assert backend.get(model.coefficients).tolist() == [1, 2]
    assert backend.get(model([1.0, 5.0])).tolist() == [2, 3]
    assert model.terms == (Term([1]), Term())


def test_a_model_can_be_pickled():
    model = Model.from_kernels([1, [2, 3]])
    assert pickle.loads(pickle.dumps(model))([1, 1]).tolist() == [3, 6]


def design(x, terms):
    times = times_of("valid", x.shape[-1], *span_of(terms))
    columns = [loops(x, [term], [1], times)[0].ravel() for term in terms]
    return np.array(columns, complex).T, times


@fewer(0.3)
@given(st.sampled_from([GMP, (Term(), *triangular(3, 3))]), dtypes, layouts, st.integers(0, 1))
def test_fit_recovers_a_model_from_noiseless_data(backend, terms, dtype, layout, axis):
    x = random_array((3, 150), dtype)
    coefficients = random_array(len(terms), np.result_type(dtype, float), 1)
    y = loops(x, terms, coefficients, range(150))[0]
    y = (y if x.dtype.kind == "c" else y.real).astype(coefficients.dtype)
    y[:, :2] = 99  # Their windows are not whole.
    x, y = (lay_out(backend, np.moveaxis(each, -1, axis), layout) for each in (x, y))
    with mock.patch.multiple("cuconv._volterra.fit", _HOST_BLOCK_ELEMENTS=1, _GPU_BLOCK_ELEMENTS=1):
        model = fit(x, y, terms, axis=axis)
    assert model.terms == terms
    np.testing.assert_allclose(
        backend.get(model.coefficients), coefficients, atol=1e-9, strict=True
    )


@pytest.mark.parametrize(("ridge", "rcond"), [(0, 1e-6), (0, 1e-3), (0.1, 1e-6), (0, 1e-10)])
def test_fit_scales_truncates_and_regularises_nearly_dependent_terms(backend, ridge, rcond):
    x = 100 * np.convolve(random_array(400, "float64"), np.hanning(12) ** 4, "same")
    y, terms = random_array(400, "complex128", 1), (*memory_polynomial(3, 8), Term([2]))
    matrix, times = design(x, terms)
    norms = np.linalg.norm(matrix, axis=0)
    if ridge:
        rows = np.vstack([matrix / norms, ridge**0.5 * np.eye(len(terms))])
        scaled = np.linalg.lstsq(rows, np.append(y[times], np.zeros(len(terms))))[0]
    else:
        scaled = np.linalg.lstsq(matrix / norms, y[times], rcond=rcond)[0]
    got = backend.get(fit(backend.put(x), y, terms, ridge=ridge, rcond=rcond).coefficients)
    np.testing.assert_allclose(got * norms, scaled, atol=1e-7 * abs(scaled).max())


def test_a_silent_signal_fits_zeros(backend):
    model = fit(backend.put(np.zeros(9, "int16")), np.ones(9, "int16"), [Term([1]), Term()])
    np.testing.assert_allclose(backend.get(model.coefficients), [0, 1], atol=1e-14)


def test_the_hosts_memory_does_not_grow_with_the_signal():
    peaks = []
    for n in 2**18, 2**20:
        x = random_array(n, "float64")
        tracemalloc.start()
        y = fit(x, x, triangular(2, 2))(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        np.testing.assert_allclose(y, x, atol=1e-9)
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fit_keeps_the_orders_of_a_signal_with_an_offset(backend, dtype):
    """The counts of an unsigned 16-bit converter, and an exact cubic of them."""
    x = (32768 + 300 * random_array(3000, "float64")).round()
    y = np.polynomial.polynomial.polyval((x - 32768) / 300, [0, 1, 0.1, -0.2])
    terms = [Term([0] * order) for order in range(4)]
    fitted = fit(backend.put(x.astype(dtype)), y, terms)
    for model in fitted, Model(terms, fitted.coefficients):
        got = backend.get(model(backend.put(x.astype(dtype))))
        assert got.dtype == dtype
        np.testing.assert_allclose(got, y, atol=1e-6 * abs(y).max())


@pytest.mark.parametrize("level", [1e6, 1e-7])
def test_a_fitted_model_stays_in_range_on_its_own_float32_input(backend, level):
    x = random_array(500, "float32") * np.float32(level)
    y = x - 1e-3 * x * (x.astype(float) / level) ** 6
    model = fit(backend.put(x), y, memory_polynomial(7, 2))
    np.testing.assert_allclose(backend.get(model(backend.put(x))), y, atol=1e-6 * abs(y).max())


def test_terms_that_cancel_between_lags_are_summed_in_double(backend):
    """A low-pass filter on a tone near the Nyquist rate, which its taps alone do not show."""
    x = np.cos(np.arange(500) * 3.13).astype("float32")
    y = np.convolve(x.astype(float), [1.1, 2.2, 1.1])[:500]
    got = backend.get(fit(backend.put(x), y, triangular(1, 3))(backend.put(x), "valid"))
    np.testing.assert_allclose(got, y[2:], atol=1e-6 * abs(y[2:]).max())


def test_an_ordinary_model_stays_in_single_precision():
    x, terms = random_array(500, "float32"), memory_polynomial(5, 3)
    assert not Model(terms, random_array(len(terms), "float64"))._op.needs_double
    assert not fit(x, np.tanh(x), triangular(3, 2))._op.needs_double


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (triangular, (8, 100), "352,025,629,370 terms"),
        (triangular, (10**9, 10**9), "at most 64 factors"),
        (memory_polynomial, (65, 10**6), "at most 64 factors"),
        (memory_polynomial, (2, 10**9), "2,000,000,000 terms"),
        (generalized_memory_polynomial, ((2, 10**6), (9, 10**4, 10**4)), "902,000,000 terms"),
        (generalized_memory_polynomial, ((2, 10**6), None, (64, 1, 1)), "at most 64 factors"),
    ],
)
def test_a_builder_refuses_at_once(build, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(*arguments)


@given(st.integers(1, 4), st.integers(1, 6), st.integers(1, 7))
def test_the_limit_counts_the_terms_of_a_band_exactly(order, memory, band):
    count = len(triangular(order, memory, band=band))
    with mock.patch("cuconv._volterra.terms.MAX_TERMS", count - 1):  # noqa: SIM117
        with pytest.raises(ValueError, match=f" {count:,} terms"):
            triangular(order, memory, band=band)
