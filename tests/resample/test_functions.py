"""`upfirdn` and `resample_poly` against SciPy in double precision."""

from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._resample.problem import MODES
from tests.data import fewer, lay_out, layouts, random_array
from tests.resample.cases import tiled

factors = st.integers(1, 7) | st.sampled_from([1, 1, 16, 40])
modes = st.sampled_from(list(MODES))


@st.composite
def signals(draw, least=2, most=60):
    """A shape, and the axis to filter."""
    others = draw(st.lists(st.sampled_from([1, 2, 3, 9]), max_size=2))
    axis = draw(st.integers(0, len(others)))
    others.insert(axis, draw(st.integers(least, most) | st.integers(least, 5)))
    return tuple(others), axis - draw(st.booleans()) * len(others)


def wide(array):
    return array.astype(complex if array.dtype.kind == "c" else float)


def assert_close(got, want, dtype):
    assert (got.dtype, got.shape) == (np.dtype(dtype), want.shape)
    np.testing.assert_allclose(got, want, 0, 40 * np.finfo(dtype).eps * abs(want).max(initial=1))


@given(signals(), st.integers(1, 50), factors, factors, modes, layouts, st.sampled_from([0, -2.5]))
def test_upfirdn(backend, signal, taps, up, down, mode, layout, cval):
    shape, axis = signal
    x, h = random_array(shape, "float64"), random_array(taps, "float64", 1)
    options = up, down, axis, mode, cval
    y = cuconv.upfirdn(lay_out(backend, h, layout), lay_out(backend, x, layout), *options)
    assert_close(backend.get(y), scipy.signal.upfirdn(h, x, *options), "float64")


@fewer(0.6)
@given(
    st.sampled_from([(1, 1), (1, 8), (1, 50), (3, 1), (2, 3), (6, 4), (160, 147), (401, 400)]),
    st.sampled_from([0.3, 1, 3, 17, 21]),
    st.sampled_from([("float32", "float32"), ("complex64", "float32"), ("int16", "complex128")]),
    st.sampled_from([(), (2,)]),
    modes,
    st.integers(0, 1000),
)
def test_every_tile(device, ratio, width, dtypes, channels, mode, pick):
    up, down = ratio
    taps, n = int(width * max(ratio)) + 1, (5000 // up + 9) * down + pick
    x, h = random_array((n, *channels), dtypes[0]), random_array(taps, dtypes[1], 1)
    with tiled(pick):
        y = cuconv.upfirdn(h, device.put(x), up, down, 0, mode)
    want = scipy.signal.upfirdn(wide(h), wide(x), up, down, 0, mode)
    assert_close(device.get(y), want, np.result_type(x, h))


@pytest.mark.parametrize(
    ("kernel", "shape", "taps", "up", "down"),
    [
        ("polyphase_planes", (60_001,), 20_001, 1, 1000),
        ("polyphase_planes", (701, 37), 241, 1, 12),
        ("polyphase_planes", (301, 9), 50, 3, 2),
        ("overlap_save", (100_001,), 3000, 1, 1),
        ("overlap_save", (30_001, 2), 5001, 2, 3),
    ],
)
@fewer(0.15)
@given(mode=modes, layout=layouts, dtype=st.sampled_from(["float32", "float32", "complex128"]))
def test_long_filters_and_many_channels(
    backend, kernel, shape, taps, up, down, mode, layout, dtype
):
    x, h = random_array(shape, dtype), random_array(taps, dtype, 1)
    with cuconv.profile() as run:
        y = cuconv.upfirdn(h, lay_out(backend, x, layout), up, down, 0, mode)
    assert_close(backend.get(y), scipy.signal.upfirdn(wide(h), wide(x), up, down, 0, mode), dtype)
    assert backend.name == "cpu" or kernel in [stage.name for stage in run.stages]


@given(
    signals(most=300),
    factors,
    factors,
    modes | st.sampled_from(["mean", "median", "minimum", "maximum"]),
    st.sampled_from([("kaiser", 5.0), "hann", 8.0, [0.25, 0.5, 0.25, 0.1], np.hanning(31)]),
)
def test_resample_poly(backend, signal, up, down, padtype, window):
    shape, axis = signal
    x = random_array(shape, "float64") + 3
    y = cuconv.resample_poly(backend.put(x), up, down, axis, window, padtype)
    want = scipy.signal.resample_poly(x, up, down, axis, window, padtype)
    assert_close(backend.get(y), want, "float64")


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "int64", "float32", "complex64", "complex128"]
)
def test_dtypes_are_scipy_s(backend, dtype):
    if np.dtype(dtype).kind in "biu" and scipy.__version__.startswith("1.14."):
        pytest.skip("the resample_poly of SciPy 1.14 mishandles bool and integers")
    x, h = random_array(40, dtype), random_array(7, dtype, 1)
    for name, arguments in ("upfirdn", (h, x, 3, 2)), ("resample_poly", (x, 3, 2)):
        want = getattr(scipy.signal, name)(*arguments)
        placed = [backend.put(each) if each is x else each for each in arguments]
        assert_close(backend.get(getattr(cuconv, name)(*placed)), want, want.dtype)


@pytest.mark.parametrize("padtype", ["mean", "median", "minimum"])
def test_a_level_widens_integers_as_in_scipy(backend, padtype):
    x, options = np.arange(50, dtype="int16"), {"window": np.ones(5, "float32"), "padtype": padtype}
    want = scipy.signal.resample_poly(x, 2, 3, **options)
    assert_close(
        backend.get(cuconv.resample_poly(backend.put(x), 2, 3, **options)), want, want.dtype
    )


@pytest.mark.parametrize(
    ("window", "alike"),
    [
        (("general_cosine", [0.5, 0.5]), "hann"),
        (("general_cosine", np.array([0.54, 0.46])), "hamming"),
        (("kaiser", np.array(6.0)), 6.0),
    ],
)
def test_a_window_may_have_an_array_as_a_parameter(backend, window, alike):
    x = random_array(40, "float64")
    y = cuconv.resample_poly(backend.put(x), 2, 3, window=window)
    assert_close(backend.get(y), scipy.signal.resample_poly(x, 2, 3, window=alike), "float64")


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
def test_16_bits_count_as_float32(backend, dtype):
    x = random_array(40, dtype)
    y = cuconv.upfirdn(x[:7], backend.put(x), 3, 2)
    assert_close(backend.get(y), scipy.signal.upfirdn(wide(x[:7]), wide(x), 3, 2), "float32")
    y = cuconv.resample_poly(backend.put(x), 2, 3)
    assert_close(backend.get(y), scipy.signal.resample_poly(x.astype("float32"), 2, 3), "float32")


def test_a_level_is_not_taken_off_in_the_integer_dtype(backend):
    x = np.array([30000, -30000, 20000, 5], "int16")
    y = cuconv.resample_poly(backend.put(x), 5, 3, padtype="minimum")
    assert_close(
        backend.get(y), scipy.signal.resample_poly(wide(x), 5, 3, padtype="minimum"), float
    )


@pytest.mark.parametrize("mode", ["reflect", "antireflect", "line", "smooth"])
def test_one_sample_goes_on_as_itself(backend, mode):
    y = cuconv.upfirdn(np.ones(3), backend.put([2.0]), mode=mode)
    assert backend.get(y).tolist() == [6, 6, 6]


@pytest.mark.parametrize(("n", "up", "down"), [(30, 3, 2), (9000, 3, 2), (9000, 1, 4)])
def test_a_nan_reaches_only_the_outputs_whose_taps_meet_it(backend, n, up, down):
    x, h = random_array(n, "float32"), random_array(13, "float32", 1)
    x[11] = np.nan
    y = backend.get(cuconv.upfirdn(h, backend.put(x), up, down))
    taps = np.arange(len(y)) * down - 11 * up
    np.testing.assert_array_equal(np.isnan(y), (taps >= 0) & (taps < len(h)))
    want = scipy.signal.upfirdn(wide(h), np.nan_to_num(wide(x)), up, down)
    assert_close(y[~np.isnan(y)], want[~np.isnan(y)], "float32")


@pytest.mark.parametrize("bundle", [3, 5])
@pytest.mark.parametrize(
    ("dtype", "up", "down", "taps"),
    [("float32", 160, 147, 3201), ("float32", 14, 46, 9), ("complex64", 7, 9, 100)],
)
def test_a_bundle_keeps_a_nan_from_its_other_phases(device, bundle, dtype, up, down, taps):
    x, h = random_array(9001, dtype), random_array(taps, "float32", 1)
    x[::101] = np.nan
    with tiled(0, lambda tile: tile.bundle == bundle):
        y = device.get(cuconv.upfirdn(h, device.put(x), up, down))
    reached = scipy.signal.upfirdn(np.ones(taps), np.isnan(x), up, down) > 0
    np.testing.assert_array_equal(np.isnan(y), reached)
    want = scipy.signal.upfirdn(wide(h), np.nan_to_num(wide(x)), up, down)
    assert_close(y[~reached], want[~reached], dtype)


def test_empty_signals_and_equal_factors(backend):
    assert backend.get(cuconv.upfirdn(np.ones(3), backend.put(np.ones(0)))).tolist() == [0, 0]
    assert cuconv.upfirdn(np.ones(3), backend.put(np.ones((0, 4))), 2).shape == (0, 9)
    assert cuconv.resample_poly(backend.put(np.ones(0)), 3, 2, padtype="mean").shape == (0,)
    x = backend.put(np.arange(3, dtype="int8"))
    y = cuconv.resample_poly(x, 4, 4)
    x[...] = 0
    np.testing.assert_array_equal(backend.get(y), np.arange(3, dtype="int8"), strict=True)


def test_huge_factors_cost_nothing(backend):
    y = cuconv.upfirdn([2.0, 3.0], backend.put([1.0, 10.0, 100.0]), 2**30, 2**30 + 1)
    assert backend.get(y).tolist() == [2, 30]


def test_a_filter_is_designed_once(device):
    x = device.put(np.ones(50, "float32"))
    cuconv.resample_poly(x, 22, 14, window="hann")
    with mock.patch("scipy.signal.firwin", side_effect=AssertionError):
        assert cuconv.resample_poly(x[:7], 11, 7, window="hann").shape == (11,)


@pytest.mark.parametrize(("up", "down"), [(2, 1), (160, 147), (1, 7), (997, 1000)])
def test_the_default_filter_is_scipys_without_its_slow_import(device, up, down):
    impulse = scipy.signal.unit_impulse(41 * down, "mid")
    want = scipy.signal.resample_poly(impulse, up, down)
    with mock.patch.dict("sys.modules", {"scipy.signal": None}):
        got = cuconv.resample_poly(device.put(impulse), up, down)
    np.testing.assert_allclose(device.get(got), want, rtol=0, atol=2e-15 * want.max())
