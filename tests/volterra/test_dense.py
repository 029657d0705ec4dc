"""`volterra_convolve` against plain nested loops."""

import math

import ml_dtypes
import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv.volterra import Model
from tests.backends import EMULATED
from tests.data import around, fewer, lay_out, layouts, random_array
from tests.volterra.cases import assert_follows_loops, every_element, forced, times_of

FLOATS = ["float32", "float64", "complex64", "complex128"]
modes = st.sampled_from(["full", "same", "valid", "causal"])
bands = st.none() | st.integers(1, 4)


@st.composite
def kernel_lists(draw, dtype, highest=4, elements=300):
    """Kernels that are neither symmetric nor square, with some orders left out."""
    kernels = []
    for order in range(draw(st.integers(1, highest)) + 1):
        longest = min(round(elements ** (1 / max(order, 1))), 40)
        shape = tuple(draw(st.integers(1, longest)) for _ in range(order))
        kernels.append(random_array(shape, dtype, order) if draw(st.integers(0, 3)) else None)
    return kernels


def memory_of(kernels):
    return max([1, *(n for kernel in kernels if kernel is not None for n in np.shape(kernel))])


def check(backend, x, kernels, mode="full", band=None, axis=-1, layout="contiguous", dtype=None):
    placed = [None if k is None else lay_out(backend, k, layout) if k.ndim else k for k in kernels]
    y = cuconv.volterra_convolve(lay_out(backend, x, layout), placed, mode, band=band, axis=axis)
    got, x = np.moveaxis(backend.get(y), axis, -1), np.moveaxis(x, axis, -1)
    times = times_of(mode, x.shape[-1], memory_of(kernels) - 1)
    assert_follows_loops(got, x, *every_element(kernels, band), times, dtype or x.dtype)


@given(st.data(), st.sampled_from(FLOATS), modes, bands, layouts)
def test_any_call(backend, data, dtype, mode, band, layout):
    shape = data.draw(st.lists(st.integers(1, 3), max_size=2))
    axis = data.draw(st.integers(0, len(shape)))
    shape.insert(axis, data.draw(st.integers(0, 60)))
    kernels = data.draw(kernel_lists(dtype))
    check(backend, random_array(shape, dtype), kernels, mode, band, axis, layout)


@given(st.data(), st.sampled_from(FLOATS), modes, bands, around(64, 192), st.integers(0, 99))
def test_the_nested_gemm(device, data, dtype, mode, band, n, pick):
    kernels = data.draw(kernel_lists(dtype, elements=900))
    shape = data.draw(st.sampled_from([(n,), (n, 2)]))
    shape = (shape[0] + memory_of(kernels) * (mode == "valid"), *shape[1:])
    with forced("nested_gemm", pick, staged=pick % 5 > 0, step_depth=2):
        check(device, random_array(shape, dtype), kernels, mode, band, axis=0)


@fewer(0.5)
@given(st.data(), st.sampled_from(FLOATS), bands, st.integers(1, 7), st.booleans())
def test_terms_as_code(device, data, dtype, band, each, staged):
    x = random_array((2, data.draw(around(128 * each))), dtype)
    with forced("term_sum", each=each, staged=staged):
        check(device, x, data.draw(kernel_lists(dtype, elements=60)), "causal", band)


@pytest.mark.parametrize("kernel", ["term_sum", "nested_gemm"])
def test_all_orders_up_to_eight(device, kernel):
    kernels = [random_array((3, 2, 2, 1, 3, 2, 2, 2)[:order], "float64") for order in range(9)]
    with forced(kernel):
        check(device, random_array(30, "float64"), kernels)


def test_many_terms_take_the_gemm_in_splits_and_agree_with_the_host():
    x, kernels = random_array(60, "float64"), [1.5, None, None, random_array((24,) * 3, "float64")]
    with cuconv.profile() as run:
        y = cuconv.volterra_convolve(EMULATED.put(x), kernels, "valid")
    assert [stage.name for stage in run.stages] == ["pack_series", "nested_gemm", "reduce_partials"]
    windows = np.lib.stride_tricks.sliding_window_view(x, 24)[:, ::-1]
    want = 1.5 + np.einsum("ijk,ni,nj,nk->n", kernels[3], windows, windows, windows)
    np.testing.assert_allclose(y.get(), want, atol=1e-10)
    np.testing.assert_allclose(cuconv.volterra_convolve(x, kernels, "valid"), want, atol=1e-10)


@fewer(0.3)
@given(st.integers(1, 200), st.integers(0, 300), st.sampled_from(["full", "same", "valid"]))
def test_order_one_is_a_convolution(backend, taps, more, mode):
    x, h = random_array(taps + more, "float64"), random_array(taps, "float64", 1)
    got = backend.get(cuconv.volterra_convolve(backend.put(x), [0, h], mode))
    np.testing.assert_allclose(got, scipy.signal.convolve(x, h, mode), atol=1e-12, strict=True)


@fewer(0.3)
@given(st.permutations(range(4)), bands)
def test_permuting_a_kernels_axes_changes_nothing(backend, axes, band):
    x, kernel = backend.put(random_array(50, "float64")), random_array((2, 5, 3, 4), "float64")
    results = [
        backend.get(cuconv.volterra_convolve(x, [None] * 4 + [each], band=band))
        for each in (kernel, kernel.transpose(axes))
    ]
    np.testing.assert_allclose(*results, atol=1e-11)


@fewer(0.3)
@given(st.data(), st.sampled_from(["float32", "complex128"]), bands)
def test_a_model_of_the_kernels_has_their_distinct_terms(backend, data, dtype, band):
    kernels = [np.ones((), dtype), *data.draw(kernel_lists(dtype))[1:]]
    model = Model.from_kernels([k if k is None else backend.put(k) for k in kernels], band=band)
    terms, values = every_element(kernels, band)
    assert model.terms == tuple(sorted(set(terms), key=lambda term: (len(term.lags), term.lags)))
    assert math.isclose(
        abs(backend.get(model.coefficients).sum()), abs(np.sum(values, dtype=complex)), abs_tol=1e-9
    )
    x = random_array(40, dtype)
    assert_follows_loops(backend.get(model(x)), x, terms, values, range(40), dtype)


@pytest.mark.parametrize(
    ("x", "kernel", "result"),
    [
        ("float32", "float64", "float32"),
        ("float64", "float16", "float64"),
        ("int16", "int8", "float64"),
        ("bool", "uint8", "float64"),
        ("float16", "bool", "float16"),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        ("float32", "complex128", "complex64"),
        ("float16", "complex64", "complex64"),
        ("uint8", "complex64", "complex128"),
        ("complex64", "uint32", "complex64"),
        *(("float64", name, "float64") for name in ("int16", "int32", "int64", "uint16", "uint64")),
    ],
    ids=str,
)
def test_the_result_has_the_precision_of_x(backend, x, kernel, result):
    kernels = [random_array((3,) * order, kernel, order) for order in range(3)]
    check(backend, random_array(20, x), kernels, dtype=result)


@pytest.mark.parametrize("kernels", [[], [None], [None, np.ones(0)]])
def test_no_terms_give_zeros(backend, kernels):
    y = cuconv.volterra_convolve(backend.put([1.0, np.nan]), kernels)
    assert backend.get(y).tolist() == [0, 0]


@pytest.mark.parametrize("kernel", ["term_sum", "nested_gemm"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_reaches_only_the_outputs_that_remember_it(device, kernel, dtype):
    x, kernels = random_array(80, dtype), [random_array((11,) * p, dtype) for p in range(3)]
    x[20], x[50] = np.nan, np.inf
    with forced(kernel):
        y = device.get(cuconv.volterra_convolve(device.put(x), kernels, "causal"))
    for each in y, cuconv.volterra_convolve(x, kernels, "causal"):
        assert np.flatnonzero(~np.isfinite(each)).tolist() == [*range(20, 31), *range(50, 61)]


def test_out_may_be_x_itself_or_strided(backend):
    x, kernels = random_array((2, 300), "float64"), [1, [2, 3], np.ones((2, 2))]
    want = cuconv.volterra_convolve(x, kernels, "causal")
    in_place, strided = backend.put(x), lay_out(backend, x, "sliced")
    assert cuconv.volterra_convolve(in_place, kernels, "causal", out=in_place) is in_place
    assert cuconv.volterra_convolve(x, kernels, "causal", out=strided) is strided
    for out in in_place, strided:
        np.testing.assert_allclose(backend.get(out), want, atol=1e-12)
