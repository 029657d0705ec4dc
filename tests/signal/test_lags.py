"""`max_lag`, and the kernel for few outputs of a long filter."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._signal.planner import LagPlan, LimbPlan, PassPlan
from tests.data import around, fewer, random_array, seeds
from tests.signal.cases import (
    SHORT_PLANS,
    any_shapes,
    batches,
    calls,
    check,
    covering,
    forced,
    modes,
    operands,
    picks,
)

correlations = calls([(mode, True) for mode in ("full", "same", "valid")])


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize(("dtype", "rank"), [("complex64", 1), ("float32", 2), ("int32", 1)])
@given(data=st.data(), call=correlations, seed=seeds)
def test_max_lag_crops_the_modes_output(backend, method, dtype, rank, data, call, seed):
    x_shape, h_shape, axes = data.draw(any_shapes(rank, shortest=1))
    axes = data.draw(st.permutations(axes))
    lag = st.integers(0, 80 // rank**3)
    max_lag = data.draw(lag | st.lists(lag, min_size=rank, max_size=rank))
    x, h = operands(*covering(x_shape, h_shape, axes, call["mode"]), dtype, seed)
    check(backend, x, h, method, axes=axes, max_lag=max_lag, **call)


@pytest.mark.parametrize("kind", [*SHORT_PLANS, PassPlan, LimbPlan])
@fewer(0.25)
@given(max_lag=around(1, 40), call=correlations, seed=seeds)
def test_max_lag_on_each_plan(device, kind, max_lag, call, seed):
    taps = 1030 if kind in (PassPlan, LimbPlan) else 5
    x, h = operands((2, 3 * taps + 60), (1, taps), "int16" if kind is LimbPlan else "float32", seed)
    max_lag += (taps // 2 + 1) * (call["mode"] == "same")
    with forced(kind):
        check(device, x, h, kind.method, axes=1, max_lag=max_lag, **call)


@given(n=st.integers(1, 30), k=st.integers(1, 30), mode=modes, max_lag=st.integers(0, 35))
def test_lags_follow_the_cropped_output(n, k, mode, max_lag):
    x, h = random_array(n, "int32"), random_array(k, "int32", 1)
    lags = cuconv.correlation_lags(n, k, mode, max_lag=max_lag)
    every = cuconv.correlation_lags(n, k, mode)
    np.testing.assert_array_equal(lags, every[abs(every) <= max_lag])
    got = cuconv.correlate(x, h, mode, max_lag=max_lag)
    np.testing.assert_array_equal(got, cuconv.correlate(x, h)[lags + k - 1])


def test_a_few_lags_of_long_signals_are_quick_on_the_host():
    """All the products of the full correlation would take hours."""
    x, h = random_array(2**22, "int64"), random_array(2**22, "int64", 1)
    got = cuconv.correlate(x, h, method="direct", max_lag=1)
    np.testing.assert_array_equal(got, [x[:-1] @ h[1:], x @ h, x[1:] @ h[:-1]])


@pytest.mark.parametrize(
    "dtypes",
    [
        "float32",
        "float64",
        "complex64",
        "complex128",
        "complex64 float32",
        "float16",
        "int16",
        "bool",
    ],
)
@given(data=st.data(), batch=batches(), call=correlations, seed=seeds, pick=picks)
def test_direct_lags(device, dtypes, data, batch, call, seed, pick):
    taps = data.draw(around(200, 384, 1536))
    n = taps + data.draw(st.sampled_from([0, 1, 7, 31, 32, 100]))
    x, h = operands((batch[0], n), (batch[1], taps), dtypes, seed)
    with forced(LagPlan, pick=pick):
        check(device, x, h, "direct", axes=1, max_lag=data.draw(around(3, 16)), **call)


@pytest.mark.parametrize("shape", [(5, 200), (3, 2, 400)])
@fewer(0.5)
@given(max_lag=st.integers(0, 4), call=correlations, seed=seeds, pick=picks)
def test_direct_lags_on_images_and_volumes(device, shape, max_lag, call, seed, pick):
    x, h = operands(np.add(shape, 1), shape, "float32", seed)
    with forced(LagPlan, pick=pick):
        check(device, x, h, "direct", max_lag=max_lag, **call)


def test_a_warp_takes_many_chunks(device):
    x, h = operands(90000, 90000, "int32", 0)
    with forced(LagPlan, lambda plan: plan.splits < 90000 // 384):
        got = device.get(cuconv.correlate(device.put(x), device.put(h), max_lag=200))
    np.testing.assert_array_equal(got, np.correlate(np.pad(x, 200), h))
