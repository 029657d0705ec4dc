"""`Filter` gives `convolve`'s result, and keeps what it can."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._signal.filter import KEPT_CALLS
from cuconv._signal.planner import CufftPlan, OverlapSavePlan, PassPlan
from tests.backends import EMULATED, Backend
from tests.data import random_array, seeds
from tests.emulator import H100, Emulator
from tests.reliability.test_memory import Ledger
from tests.signal.cases import (
    EACH_PLAN,
    any_shapes,
    boundaries,
    convolve_modes,
    covering,
    forced,
    operands,
)
from tests.signal.oracle import assert_follows_scipy


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@given(
    data=st.data(), mode=convolve_modes, boundary=boundaries, taps_on_host=st.booleans(), seed=seeds
)
def test_every_call_equals_convolve(backend, method, data, mode, boundary, taps_on_host, seed):
    """Either input may be the larger, and so the one whose spectrum serves as the filter's."""
    x_shape, h_shape, axes = data.draw(any_shapes(1))
    x_shape, h_shape = covering(x_shape, h_shape, axes, mode)
    h = random_array(h_shape, "float32", seed)
    taps = h.copy() if taps_on_host else backend.put(h)
    apply = cuconv.Filter(taps, mode, method, axes=axes, **boundary)
    taps[...] = 0
    for turn in range(3):
        x = backend.put(random_array(x_shape, "float32", turn))
        want = cuconv.convolve(x, backend.put(h), mode, method, axes=axes, **boundary)
        np.testing.assert_array_equal(backend.get(apply(x)), backend.get(want))


@pytest.mark.parametrize(("kind", "dtype", "x_shape", "h_shape"), EACH_PLAN)
@pytest.mark.parametrize("in_place", [False, True])
def test_a_warm_call_allocates_nothing(kind, dtype, x_shape, h_shape, in_place):
    first, h = operands(x_shape, h_shape, dtype, 0)
    second = random_array(x_shape, dtype, 5)
    x = EMULATED.put(first)
    apply, out = cuconv.Filter(h, "same"), x if in_place else EMULATED.put(first)
    with forced(kind):
        apply(x, out)
        x[...] = second
        with mock.patch.object(Emulator, "empty", side_effect=AssertionError):
            assert apply(x, out=out) is out
    assert_follows_scipy(out.get(), second, h, dtype, by_fft=True, mode="same")


@pytest.mark.parametrize(
    ("kind", "stage", "each"),
    [
        (OverlapSavePlan, "filter_spectrum", 0),
        (PassPlan, "forward_pass", 2),
        (CufftPlan, "cufft_forward", 1),
    ],
)
def test_the_spectrum_is_kept(device, kind, stage, each):
    x, h = operands((50, 70), (15, 14), "float32", 0)
    h[0, 0] = np.nan  # What the first call found in the taps is kept too.
    apply = cuconv.Filter(h)
    with forced(kind):
        first = device.get(apply(device.put(x)))
        with cuconv.profile() as run:
            second = device.get(apply(device.put(x)))
    assert [each.name for each in run.stages].count(stage) == each
    np.testing.assert_array_equal(second, first)
    assert np.isnan(second).sum() == x.size


def test_each_partition_of_a_bank_keeps_its_own_spectra():
    backend = Backend("emulator", Emulator(H100._replace(memory_bytes=2**20)))
    x, h = operands((3, 100, 50), (3, 15, 15), "float32", 0)
    apply = cuconv.Filter(h, axes=(1, 2))
    with forced(PassPlan, lambda plan: plan.partition[0] < 3):
        for signal in x, -x:
            got = apply(backend.put(signal)).get()
            assert_follows_scipy(got, signal, h, "float32", by_fft=True, axes=(1, 2))


def test_one_filter_serves_the_host_and_a_gpu_and_any_dtype(device):
    apply = cuconv.Filter([1, 1])
    assert apply([1, 2]).tolist() == [1, 3, 2]
    assert device.get(apply(device.put([0.5, 2]))).tolist() == [0.5, 2.5, 2]
    assert device.get(cuconv.Filter(device.put([1, 1]))([1, 2])).tolist() == [1, 3, 2]


def test_memory_is_bounded():
    device, apply, used = Ledger(), cuconv.Filter(np.ones(200, "float32"), method="fft"), []
    for n in range(3000, 3000 + 2 * KEPT_CALLS):
        apply(device.upload(np.ones(n, "float32")))
        used.append(device.used_bytes)
    assert used[-1] == used[KEPT_CALLS] > 0


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([],), {}, "empty"),
        ((["a"],), {}, "not a number"),
        (([1], "half"), {}, "mode"),
        (([1], "full", "slow"), {}, "method"),
        (([1],), {"axes": (0, 1)}, "axes"),
        (([1],), {"boundary": "mirror"}, "boundary"),
        (([1],), {"fillvalue": [1, 2]}, "fillvalue"),
    ],
)
def test_bad_options_are_refused_at_once(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        cuconv.Filter(*arguments, **options)


def test_a_bad_call_leaves_out_alone(backend):
    apply, out = cuconv.Filter([1.0, 1.0]), backend.put([7.0, 7.0])
    with pytest.raises(ValueError, match="out has shape"):
        apply(backend.put([1.0, 2.0]), out)
    with pytest.raises(ValueError, match="same dimensionality"):
        apply(backend.put([[1.0]]), out)
    assert backend.get(out).tolist() == [7, 7]
