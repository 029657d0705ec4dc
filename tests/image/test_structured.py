"""The filters on plateaus, markers, NaN and extreme scales, where SciPy is not always right."""

import numpy as np
import pytest
import scipy.ndimage

from cuconv import ndimage
from tests.data import random_array
from tests.image import oracle


def smoothings(shape):
    bell = np.outer(*[scipy.ndimage.gaussian_filter1d(np.eye(9)[4], 1)] * 2)
    yield from (("gaussian_filter", sigma) for sigma in (1, 2, 11))
    yield from (("uniform_filter", size) for size in (7, 49, 99))
    yield from (
        ("convolve", each.astype(t))
        for each in (bell, np.full((7, 7), 1 / 49), np.full((7, 21), 1 / 147))
        for t in "fd"
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32"])
def test_a_plateau_of_integers_keeps_its_level(backend, dtype):
    limits = np.iinfo(dtype)
    levels = np.unique([limits.min, 1, 49, 100, min(limits.max, 10**5), limits.max // 3 % 10**5])
    x = np.broadcast_to(levels.astype(dtype)[:, None, None], (len(levels), 20, 40))
    for name, argument in smoothings(x.shape):
        got = getattr(ndimage, name)(backend.put(x), argument, axes=(1, 2))
        np.testing.assert_array_equal(backend.get(got), x, f"{name}, {np.shape(argument)}")


def test_a_plateau_of_floats_has_its_mean_and_no_slope(backend):
    x = np.ones((30, 20, 70), "float32")
    for size in 7, 49, 99:
        assert (backend.get(ndimage.uniform_filter(backend.put(x), size)) == 1).all()
    assert not backend.get(ndimage.gaussian_gradient_magnitude(backend.put(3.7 * x), 1)).any()


@pytest.mark.parametrize("size", [5, 31, 90, 1500])
@pytest.mark.parametrize("odd", [1e20, np.nan, -np.inf])
def test_a_box_forgets_a_sample_that_has_left_it(backend, size, odd):
    x = random_array((3, 3000), "float32")
    x[1, 20], x[2, 1200:] = odd, 0
    want = oracle.correlate(x, np.full((1, size), 1 / size))
    for array, axis in (x, 1), (x.T, 0), (np.repeat(x, 3, 0).T, 0):
        got = backend.get(ndimage.uniform_filter1d(backend.put(array), size, axis))
        got = np.moveaxis(got, axis, 1)[:: len(np.moveaxis(got, axis, 1)) // 3]
        np.testing.assert_allclose(got, want.astype(float), 1e-6, 3e-7)
        assert not got[2, 1200 + size :].any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "argument", "reach"),
    [
        ("gaussian_filter", 1, 4),
        ("gaussian_filter", (1, 11), 44),
        ("uniform_filter", 7, 3),
        ("uniform_filter", (3, 91), 45),
    ],
)
def test_the_largest_number_as_a_marker_spoils_only_its_windows(
    backend, dtype, name, argument, reach
):
    clean, marker = random_array((30, 400), dtype), -np.finfo(dtype).max
    x = np.where(np.arange(400) < 150, marker, clean)
    got = backend.get(getattr(ndimage, name)(backend.put(x), argument))
    assert np.isfinite(got).all()
    np.testing.assert_allclose(got[:, : 150 - reach] / marker, 1, 1e-5)
    want = getattr(scipy.ndimage, name)(clean, argument)
    np.testing.assert_allclose(got[:, 150 + reach :], want[:, 150 + reach :], 0, 1e-5)


@pytest.mark.parametrize("name", ["sobel", "laplace", "gaussian_laplace"])
def test_a_nan_reaches_what_it_does_in_scipy(backend, name):
    x, arguments = random_array((27, 18, 70), "float32"), (1,) * name.startswith("gaussian")
    x[13, 9, 30] = x[0, 0, 69] = np.nan
    for array in x, x[13]:
        got = backend.get(getattr(ndimage, name)(backend.put(array), *arguments))
        np.testing.assert_allclose(got, getattr(scipy.ndimage, name)(array, *arguments), 0, 1e-4)


@pytest.mark.parametrize("side", [3, 15])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_zero_weights_do_not_meet_a_nan(backend, side, dtype):
    x = random_array((50, 90), dtype)
    x[7, 9], x[30, 89], x[40, 40] = np.nan, np.nan, np.inf if dtype == "float32" else np.nan
    places = np.arange(side) - side // 2
    disc = (np.hypot(places, places[:, None]) <= side // 2) * (
        1 + abs(random_array((side, side), dtype))
    )
    for mode, cval in ("reflect", 0), ("constant", np.nan):
        for name, weights in ("correlate", disc), ("convolve", np.flip(disc)):
            got = getattr(ndimage, name)(backend.put(x), weights, mode=mode, cval=cval)
            want = oracle.correlate(x, disc, mode, cval).astype(dtype)
            np.testing.assert_allclose(backend.get(got), want, 0, 1e-3)


@pytest.mark.parametrize("scale", [1e-20, 1e-45])
def test_tiny_weights_count(backend, scale):
    x, taps = 1e20 * random_array((9, 40), "float32"), scale * np.array([1.0, 5, 2])
    want = oracle.correlate(x, taps[None]).astype(float)
    results = [ndimage.correlate1d(backend.put(x), taps)]
    results.append(ndimage.correlate(backend.put(x), taps[None], float))
    for got in results:
        np.testing.assert_allclose(backend.get(got), want, 0, 1e15 * scale)


def test_weights_many_times_as_long_as_the_input(backend):
    x, weights = random_array((2, 3), "float64"), random_array((19, 30), "float64", 1)
    for mode in oracle.MODES:
        got = backend.get(ndimage.correlate(backend.put(x), weights, mode=mode))
        np.testing.assert_allclose(got, oracle.correlate(x, weights, mode).astype(float), 0, 1e-12)


def test_a_ramp_keeps_its_sum_in_single_precision(backend):
    x = np.arange(10_000, dtype="float32").reshape(100, 100)
    got = backend.get(ndimage.gaussian_filter(backend.put(x), 1))
    assert abs(got.sum(dtype=float) - x.sum(dtype=float)) < 1.5
