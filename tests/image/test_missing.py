"""`nanconvolve` against plain windows."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._image.algorithms import convolution
from cuconv._signal.planner import OverlapSavePlan
from tests.data import fewer, lay_out, layouts, random_array, seeds
from tests.image import oracle
from tests.signal.cases import forced

BOUNDARIES = {
    "fill": "constant",
    "wrap": "wrap",
    "symm": "symmetric",
    "reflect": "reflect",
    "edge": "edge",
}


def check(backend, x, kernel, layout="contiguous", boundary="fill", fillvalue=np.nan):
    options = {"boundary": boundary, "fillvalue": fillvalue}
    got = backend.get(cuconv.nanconvolve(lay_out(backend, x, layout), kernel, **options))
    want, bound = oracle.interpolate(x, kernel, BOUNDARIES[boundary], fillvalue)
    assert got.dtype == cuconv.fftconvolve(np.ones(2, x.dtype), np.ones(2, kernel.dtype)).dtype
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite].astype(got.dtype))
    assert (abs(got[finite] - want[finite]) <= np.finfo(got.dtype).eps * bound[finite]).all()


def with_holes(shape, dtype, share, seed=0):
    holes = np.random.default_rng(seed).random(shape) < share
    return np.where(holes, np.nan, random_array(shape, dtype, seed + 1)).astype(dtype)


def bell(sides, sigma):
    places = np.indices(sides).T - np.array(sides) // 2
    return np.exp(-0.5 * (places**2).sum(-1).T / sigma**2).astype("float32")


@fewer(0.5)
@given(
    shapes=st.sampled_from(
        [((5,), (12,)), ((900,), (8,)), ((33, 80), (4, 5)), ((9, 8, 7), (3, 2, 3))]
    ),
    share=st.sampled_from([0, 0.01, 0.5, 0.98]),
    boundary=st.sampled_from(list(BOUNDARIES)),
    fillvalue=st.sampled_from([np.nan, 0, 3]),
    layout=layouts,
    seed=seeds,
)
def test_any_holes_and_boundary(backend, shapes, share, boundary, fillvalue, layout, seed):
    x, kernel = with_holes(shapes[0], "float32", share, seed), abs(random_array(shapes[1], "f"))
    check(backend, x, kernel, layout, boundary, fillvalue)


@pytest.mark.parametrize("sigma", [1.2, 5])
def test_gaps_faint_taps_and_outliers_under_a_transform(backend, sigma):
    x = with_holes((70, 200), "float32", 0.02) + 5
    x[10:60, 20:130], x[35, 70], x[5, 160], x[60, 170] = np.nan, 2, 1e20, -np.inf
    with nullcontext() if backend.name == "cpu" else forced(OverlapSavePlan):
        check(backend, x, bell((15, 15), sigma))


@pytest.mark.parametrize(("dtype", "of_kernel"), [("d", "d"), ("F", "f"), ("F", "F"), ("e", "e")])
def test_dtypes_and_taps_of_either_sign(backend, dtype, of_kernel):
    check(backend, with_holes((33, 80), dtype, 0.3), random_array((4, 5), of_kernel, 3) + 0.5)


def test_taps_that_cancel_give_nan(backend):
    x, kernel = np.array([1, 2, np.nan, 4, 5], "float32"), np.array([0.1, 3, -0.1], "float32")
    got = backend.get(cuconv.nanconvolve(backend.put(x), kernel))
    np.testing.assert_array_equal(np.isnan(got), np.isnan(x))


def test_integers_have_only_the_outside_missing(backend):
    check(backend, random_array((33, 80), "int16"), np.ones((4, 5), int))


def test_missing_samples_may_stay_so_and_other_axes_broadcast(backend):
    x, bank = with_holes((1, 90, 3), "float32", 0.2), abs(random_array((2, 8, 1), "float32"))
    out = lay_out(backend, np.zeros((2, 90, 3), "float32"), "transposed")
    assert cuconv.nanconvolve(backend.put(x), bank, axes=1, preserve_nan=True, out=out) is out
    want = [oracle.interpolate(x[0], each)[0].astype(float) for each in bank]
    np.testing.assert_allclose(backend.get(out), np.where(np.isnan(x), np.nan, want), 0, 1e-4)


@pytest.mark.parametrize("shape", [(70, 40), (2, 40), (1, 90)])
def test_a_large_result_is_made_in_partitions(device, shape, monkeypatch):
    monkeypatch.setattr(convolution, "SCRATCH_ALLOWANCE", 4 * shape[0] * shape[1] // 3 + 1)
    x, kernel = with_holes(shape, "float32", 0.2), abs(random_array((shape[0] // 20 + 1, 5), "f"))
    with cuconv.profile() as run:
        got = device.get(cuconv.nanconvolve(device.put(x), kernel, preserve_nan=True))
    assert [stage.name for stage in run.stages].count("divide_by_weights") == 3
    want = oracle.interpolate(x, kernel)[0].astype(float)
    np.testing.assert_allclose(got, np.where(np.isnan(x), np.nan, want), 0, 1e-4)


def test_masked_samples_are_missing():
    x = np.ma.masked_less([2, -999, 6, 12], 0)
    np.testing.assert_allclose(cuconv.nanconvolve(x, [0.25, 0.5, 0.25]), [2, 4, 8, 10])


def test_a_kernel_that_sums_to_zero_is_refused_unless_it_would_have_to_be_fetched(backend):
    x, kernel = backend.put(np.arange(9.0)), np.array([0.1, 0.2, -0.3])
    with pytest.raises(ValueError, match="kernel sums to zero"):
        cuconv.nanconvolve(x, kernel)
    if backend.name != "cpu":
        assert np.isnan(backend.get(cuconv.nanconvolve(x, backend.put(kernel)))).all()
