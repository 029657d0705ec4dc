"""The public functions against SciPy's, on every back end, by whatever plan they choose."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from tests.backends import CPU
from tests.data import random_array, seeds
from tests.signal.cases import any_shapes, calls, check, covering, modes
from tests.signal.oracle import assert_follows_scipy

ALL_DTYPES = [np.dtype(code).name for code in "?bhiqBHIQefdFD"]
MIXED_DTYPES = [
    ("int8", "uint8"),
    ("int64", "uint64"),
    ("int16", "float32"),
    ("bool", "float16"),
    ("uint32", "int8"),
    ("float64", "complex64"),
]


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize(("dtype", "rank"), [("float64", 1), ("complex64", 2), ("float32", 3)])
@given(data=st.data(), call=calls(), seed=seeds)
def test_any_call_follows_scipy(backend, method, dtype, rank, data, call, seed):
    x_shape, h_shape, axes = data.draw(any_shapes(rank, shortest=1))
    x_shape, h_shape = covering(x_shape, h_shape, axes, call["mode"])
    x, h = random_array(x_shape, dtype, seed), random_array(h_shape, dtype, seed + 1)
    check(backend, x, h, method, axes=axes, **call)


@pytest.mark.parametrize(("first", "second"), [(d, d) for d in ALL_DTYPES] + MIXED_DTYPES)
def test_every_dtype_is_scipys(backend, first, second):
    x, h = random_array(40, first), random_array(7, second, 1)
    got = check(backend, x, h, "direct", mode="same", fillvalue=1)
    assert got.dtype == scipy.signal.convolve(x, h).dtype
    got = backend.get(cuconv.fftconvolve(backend.put(x), backend.put(h)))
    assert_follows_scipy(got, x, h, scipy.signal.fftconvolve(x, h).dtype, by_fft=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_summed_in_float32(backend, dtype):
    ones = backend.put(np.ones(4096, dtype))
    got = backend.get(cuconv.convolve(ones, ones, "valid", "direct"))
    assert got.dtype == dtype
    assert got.tolist() == [4096]


@pytest.mark.parametrize("name", ["fftconvolve", "oaconvolve"])
@given(data=st.data(), mode=modes, seed=seeds)
def test_fftconvolve_is_scipys(backend, name, data, mode, seed):
    lengths = st.lists(st.sampled_from([1, 1, 2, 5, 8]), min_size=2, max_size=2)
    x, h = (random_array(data.draw(lengths), "float64", seed + i) for i in range(2))
    try:
        want = scipy.signal.fftconvolve(x, h, mode)
    except ValueError:
        with pytest.raises(ValueError, match="For 'valid' mode"):
            getattr(cuconv, name)(backend.put(x), backend.put(h), mode)
    else:
        got = backend.get(getattr(cuconv, name)(backend.put(x), backend.put(h), mode))
        np.testing.assert_allclose(got, want, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
@given(
    shapes=st.lists(st.integers(1, 7), min_size=4, max_size=4),
    mode=st.sampled_from(["full", "same"]),
    boundary=st.sampled_from(["fill", "pad", "wrap", "circular", "symm", "symmetric"]),
    fillvalue=st.sampled_from([0, 2.7, -1, [5]]),
)
def test_2d_functions_are_scipys(backend, name, shapes, mode, boundary, fillvalue):
    x, h = random_array(shapes[:2], "int16"), random_array(shapes[2:], "int16", 1)
    got = getattr(cuconv, name)(backend.put(x), backend.put(h), mode, boundary, fillvalue)
    want = getattr(scipy.signal, name)(x, h, mode, boundary, fillvalue)
    np.testing.assert_array_equal(backend.get(got), want, strict=True)


@pytest.mark.parametrize("name", ["correlate", "correlate2d"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_only_the_second_input_is_conjugated(backend, name, mode):
    """SciPy's `correlate2d` conjugates the other one, in "valid" with the larger input second."""
    large, small = random_array((5, 8), "complex64"), random_array((2, 3), "complex64", 1)
    for a, b in itertools.permutations([large, small]):
        got = backend.get(getattr(cuconv, name)(backend.put(a), backend.put(b), mode))
        late = name == "correlate2d"
        assert_follows_scipy(got, a, b, "complex64", correlating=True, mode=mode, late=late)


def test_same_keeps_a_bank_of_filters(backend):
    """SciPy crops the broadcast axis too, and returns one filter's output."""
    signal, bank = random_array((1, 150), "float64"), random_array((5, 6), "float64", 1)
    got = backend.get(cuconv.fftconvolve(backend.put(signal), backend.put(bank), "same", axes=1))
    want = [np.convolve(signal[0], taps, "same") for taps in bank]
    np.testing.assert_allclose(got, want, atol=1e-13)


def test_auto_keeps_large_integers_exact(backend):
    rng = np.random.default_rng(0)
    x, h = rng.integers(2**24, 2**25, 3000), rng.integers(2**24, 2**25, 1500)
    assert check(backend, x, h).max() > 2**53


def test_auto_is_exact_where_scipys_transform_rounds():
    """These sums fit 53 bits, so SciPy takes its FFT, whose error then reaches the units."""
    x, h = np.random.default_rng(0).integers(2**19, 3 * 2**18, (2, 5000))
    assert (scipy.signal.convolve(x, h) != np.convolve(x, h)).any()
    check(CPU, x, h)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32"])
def test_fft_rounds_and_wraps_integers(backend, dtype):
    x, h = (random_array(n, "int16", n).astype(dtype) for n in (300, 40))
    x[100:200] = 0  # Round-off here must not become True.
    check(backend, x, h, "fft")


def test_plain_products_keep_their_dtype(backend):
    column, row = np.arange(4)[:, None], np.arange(5)[None, :]
    got = backend.get(cuconv.fftconvolve(backend.put(column), backend.put(row)))
    np.testing.assert_array_equal(got, column * row, strict=True)


def test_scalars_multiply(backend):
    got = cuconv.correlate(backend.put(np.complex128(2j)), backend.put(np.complex128(3j)))
    assert got.shape == ()
    assert backend.get(got) == 6
    assert type(cuconv.convolve(2, 3)) is np.int64


def test_empty_inputs(backend):
    nothing, taps = backend.put(np.ones((0, 3), "float32")), backend.put(np.ones((1, 2), "float32"))
    got = backend.get(cuconv.fftconvolve(nothing, taps))
    np.testing.assert_array_equal(got, np.empty(0), strict=True)
    got = backend.get(cuconv.convolve(nothing, taps, axes=1))
    np.testing.assert_array_equal(got, np.empty((0, 4), "float32"), strict=True)

    square = np.ones((2, 2), "float32")
    for (a, b), fill in itertools.product(
        itertools.permutations([np.ones((0, 3)), square]), (0, 2)
    ):
        got = backend.get(cuconv.convolve2d(backend.put(a), backend.put(b), fillvalue=fill))
        np.testing.assert_array_equal(got, scipy.signal.convolve2d(a, b, fillvalue=fill))


@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble, object])
@pytest.mark.parametrize("shapes", [((90,), (40,)), ((5, 6), (2, 3))])
def test_host_only_dtypes(dtype, shapes):
    x, h = (random_array(shape, "int8").astype(int) for shape in shapes)
    got = cuconv.correlate(x.astype(dtype), h.astype(dtype))
    np.testing.assert_array_equal(got, scipy.signal.correlate(x, h).astype(dtype), strict=True)


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("shapes", [((2, 20000), (1, 300)), ((1, 700), (3, 650))])
@given(call=calls())
def test_long_rows_on_the_host(method, shapes, call):
    x, h = (random_array(shape, "complex64", shape[1]) for shape in shapes)
    check(CPU, x, h, method, axes=1, **call)


@given(n=st.integers(1, 12), k=st.integers(1, 12), mode=modes)
def test_lags_name_the_outputs_of_correlate(n, k, mode):
    """SciPy's are one too high in "same" with odd n and even k."""
    x, h = random_array(n, "float64"), random_array(k, "float64", 1)
    lags = cuconv.correlation_lags(n, k, mode)
    want = [sum(x[j + lag] * h[j] for j in range(k) if 0 <= j + lag < n) for lag in lags]
    assert lags.dtype == np.int64
    np.testing.assert_allclose(scipy.signal.correlate(x, h, mode), want, atol=1e-13)


@pytest.mark.parametrize(
    ("dtype", "taps", "method"), [("float32", 3, "direct"), ("float32", 3000, "fft")]
)
def test_choose_conv_method_says_what_auto_does(backend, dtype, taps, method):
    x, h = backend.put(random_array(2**17, dtype)), backend.put(random_array(taps, dtype))
    assert cuconv.choose_conv_method(x, h) == method
    with cuconv.profile() as run:
        cuconv.convolve(x, h)
    assert run.stages[-1].plan.startswith("direct") == (method == "direct")


def test_choose_conv_method_can_measure(backend):
    x, h = backend.put(random_array(200, "float32")), backend.put(random_array(9, "float32"))
    method, times = cuconv.choose_conv_method(x, h, measure=True)
    assert set(times) == {"direct", "fft"}
    assert 0 < times[method] == min(times.values())
