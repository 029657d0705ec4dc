"""A NaN or Inf reaches exactly the outputs that it takes part in."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._signal.planner import (
    CufftPlan,
    GeneralPlan,
    LagPlan,
    LinePlan,
    OverlapSavePlan,
    PassPlan,
    TilePlan,
)
from tests.backends import CPU
from tests.data import fewer, random_array, seeds
from tests.signal.cases import boundaries, forced, modes
from tests.signal.oracle import convolution

bad_values = st.lists(st.sampled_from([np.nan, np.inf, -np.inf]), min_size=1, max_size=3)


def check_reach(backend, plan, arrays, spoiled, values, seed, method, **options):
    """Put `values` at random places of arrays[spoiled]."""
    clean = [array.astype(np.result_type(array, float)) for array in arrays]
    marks = [np.ones(array.shape, np.uint64) for array in arrays]
    places = np.random.default_rng(seed).choice(arrays[spoiled].size, len(values), replace=False)
    arrays[spoiled].flat[places] = values
    marks[spoiled] = (~np.isfinite(arrays[spoiled])).astype(np.uint64)
    fill = int("fillvalue" in options and spoiled == 1)
    reached = convolution(*marks, **{**options, "fillvalue": fill}) > 0

    with plan:
        got = backend.get(cuconv.convolve(*map(backend.put, arrays), method=method, **options))
    np.testing.assert_array_equal(~np.isfinite(got), reached)
    want = convolution(*clean, **options)
    np.testing.assert_allclose(
        got[~reached], want[~reached], atol=1e-5 * np.sqrt(arrays[0].size + 100)
    )


@pytest.mark.parametrize(
    ("kind", "dtype", "x_shape", "h_shape", "axes"),
    [
        (GeneralPlan, "float32", (9, 8), (3, 4), None),
        (LinePlan, "float32", (3200,), (31,), None),
        (LinePlan, "float32", (300,), (257,), None),
        (TilePlan, "float32", (40, 70), (5, 5), None),
        (OverlapSavePlan, "float32", (1500,), (70,), None),
        (OverlapSavePlan, "complex64", (900,), (33,), None),
        (OverlapSavePlan, "float32", (700, 9), (20, 1), 0),
        (OverlapSavePlan, "float32", (70, 90), (9, 12), None),
        (OverlapSavePlan, "complex64", (20, 21, 22), (3, 4, 5), None),
        (LagPlan, "float32", (900,), (800,), None),
        (PassPlan, "float32", (17000,), (1100,), None),
        (PassPlan, "complex64", (50, 70), (15, 14), None),
        (PassPlan, "float32", (15, 14, 16), (6, 5, 7), None),
        (CufftPlan, "float32", (300, 2), (70, 1), 0),
        (CufftPlan, "complex128", (2, 19, 12), (2, 7, 4), (1, 2)),
    ],
)
@given(
    spoiled=st.integers(0, 1),
    swap=st.booleans(),
    values=bad_values,
    mode=modes,
    boundary=boundaries,
    pick=st.integers(0, 1),
    seed=seeds,
)
def test_on_each_plan(
    device, kind, dtype, x_shape, h_shape, axes, spoiled, swap, values, mode, boundary, pick, seed
):
    arrays = [random_array(x_shape, dtype), random_array(h_shape, dtype, 1)]
    if swap:  # The shorter input comes first, and so its NaN is a tap.
        arrays, boundary = arrays[::-1], {}
    if kind is PassPlan and len(x_shape) > 1 and "fillvalue" in boundary:
        kind = CufftPlan
    plan = forced(kind, pick=pick)
    options = {"mode": mode, "axes": axes, **boundary}
    check_reach(device, plan, arrays, spoiled, values, seed, kind.method, **options)


@pytest.mark.parametrize("kind", [OverlapSavePlan, PassPlan, CufftPlan])
@fewer(0.5)
@given(count=st.sampled_from([4, 30, 2000]), spoiled=st.integers(0, 1), mode=modes, seed=seeds)
def test_many_bad_values_near_each_other(device, kind, count, spoiled, mode, seed):
    arrays = [random_array((45, 150), "float32"), random_array((5, 41), "float32", 1)]
    values = [np.nan] * min(count, arrays[spoiled].size)
    check_reach(device, forced(kind), arrays, spoiled, values, seed, "fft", mode=mode)


def test_an_overflow_between_passes_is_not_hidden(device):
    x, h = np.full((40, 300), 3e37, "float32"), np.full((15, 15), 1e-30, "float32")
    with forced(PassPlan):
        got = device.get(cuconv.convolve(device.put(x), device.put(h), "valid", "fft"))
    np.testing.assert_allclose(got[np.isfinite(got)], 225 * 3e7, rtol=1e-5)


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize("shapes", [((900,), (70,)), ((6,), (50,)), ((30, 20), (11, 11))])
@given(spoiled=st.integers(0, 1), values=bad_values, mode=modes, boundary=boundaries, seed=seeds)
def test_on_the_host(method, shapes, spoiled, values, mode, boundary, seed):
    arrays = [random_array(shape, "float64") for shape in shapes]
    check_reach(CPU, nullcontext(), arrays, spoiled, values, seed, method, mode=mode, **boundary)


def test_a_direct_sum_keeps_infinity_and_multiplies_it_by_zero_taps(backend):
    x = backend.put([1.0, np.inf, 1.0, 1.0])
    got = backend.get(cuconv.convolve(x, backend.put([-1.0, 0.0]), method="direct"))
    np.testing.assert_array_equal(got, [-1, -np.inf, np.nan, -1, 0])


@pytest.mark.parametrize("kind", [PassPlan, CufftPlan])
def test_a_nan_fill_marks_the_ends_of_a_large_transform(device, kind):
    x, h = device.put(np.ones(5000, "float32")), device.put(np.ones(2001, "float32"))
    with forced(kind):
        got = device.get(cuconv.convolve(x, h, "same", "fft", fillvalue=np.nan))
    np.testing.assert_allclose(got, np.pad([2001.0] * 3000, 1000, constant_values=np.nan), 1e-5)


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_a_nan_fill_marks_the_ends(backend, method):
    x, h = backend.put(np.ones(6, "float32")), backend.put(np.ones(3, "float32"))
    got = backend.get(cuconv.convolve(x, h, "same", method, fillvalue=np.nan))
    np.testing.assert_allclose(got, [np.nan, 3, 3, 3, 3, np.nan], rtol=1e-6)
