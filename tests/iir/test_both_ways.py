"""`filtfilt`, `sosfiltfilt` and `decimate`."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv import signal
from cuconv._iir.algorithms import passes
from cuconv._planning.op import forget_plans
from tests.data import LAYOUTS, lay_out, random_array
from tests.iir import oracle
from tests.iir.cases import KINDS, STABLE, coefficients_of, signal_of
from tests.iir.oracle import assert_accurate, extended


def check(backend, coefficients, x, *options, layout="contiguous"):
    name = "filtfilt" if len(coefficients) == 2 else "sosfiltfilt"
    got = getattr(signal, name)(*coefficients, lay_out(backend, x, layout), *options)
    scipys = getattr(scipy.signal, name)(*coefficients, x, *options)
    exact = oracle.both_ways(tuple(map(extended, coefficients)), extended(x), *options)
    assert_accurate(backend.get(got), scipys, exact, abs(x).max())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", STABLE)
def test_every_filter_keeps_the_accuracy_rule(backend, name, dtype):
    for kind in KINDS:
        check(backend, coefficients_of(name, dtype), signal_of(kind, (5003,), dtype), 0, "odd", 77)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["notch", "low pass", "narrow low pass", "high pass"])
def test_a_flat_channel_keeps_its_level(backend, name, dtype):
    """SciPy may rest at a fixed point here, and then has no error to compare with."""
    coefficients = coefficients_of(name, dtype)
    x = np.outer([1, 3, -1.7, 1000], np.ones(1500)).astype(dtype)
    function = signal.filtfilt if len(coefficients) == 2 else signal.sosfiltfilt
    exact = oracle.both_ways(tuple(map(extended, coefficients)), extended(x))
    error = backend.get(function(*coefficients, backend.put(x))) - exact
    assert (abs(error) <= 16 * np.finfo(dtype).eps * abs(x)).all()


@given(
    data=st.data(),
    name=st.sampled_from(["notch", "band pass", "eight sections", "taps alone", "long b"]),
    n=st.sampled_from([1, 2, 41, 79, 80, 300, 2047, 2100]),
    channels=st.sampled_from([1, 2, 11]),
    axis=st.integers(0, 1),
    padtype=st.sampled_from(["odd", "even", "constant", None]),
    layout=st.sampled_from(LAYOUTS),
)
def test_any_padding_axis_and_layout(backend, data, name, n, channels, axis, padtype, layout):
    x = random_array((n, channels)[:: 1 - 2 * axis], "float64") + 3
    padlen = min(data.draw(st.sampled_from([0, 1, 39, 40, 123, n])), n - 1)
    check(backend, coefficients_of(name), x, axis, padtype, padlen, layout=layout)


@pytest.mark.parametrize("name", ["unnormalised", "high pass", "taps alone"])
def test_the_default_padding_is_scipys(backend, name):
    coefficients, x = coefficients_of(name), random_array((2, 300), "complex128")
    function = "filtfilt" if len(coefficients) == 2 else "sosfiltfilt"
    got = getattr(signal, function)(*coefficients, backend.put(x))
    want = getattr(scipy.signal, function)(*coefficients, x)
    np.testing.assert_allclose(backend.get(got), want, 0, 1e-10, strict=True)


def test_the_padding_of_integers_does_not_wrap(backend):
    b, a = coefficients_of("one pole", "float32")
    x = np.linspace(30_000, 0, 200).astype(np.int16)
    want = scipy.signal.filtfilt(b, a, x.astype(np.float32))
    got = backend.get(signal.filtfilt(b, a, backend.put(x)))
    np.testing.assert_allclose(got, want, 1e-5, strict=True)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_the_square_of_a_tap_may_leave_the_range(backend, size):
    b, x = np.full(4, size / 4, "float32"), np.full(30, 1 / size, "float32")
    y = signal.filtfilt(b, np.float32(1), backend.put(x))
    np.testing.assert_allclose(backend.get(y), size, 1e-6)


def test_a_gain_alone_is_applied_twice(backend):
    for method in "pad", "gust":
        y = signal.filtfilt(3, 2, backend.put(np.arange(8)), method=method)
        np.testing.assert_array_equal(backend.get(y), 2.25 * np.arange(8))


@pytest.mark.parametrize("irlen", [None, 20, 400])
@pytest.mark.parametrize(("shape", "axis"), [((30,), 0), ((3, 700), 1), ((2, 2500, 3), 1)])
@pytest.mark.parametrize("name", ["one pole", "unnormalised", "resonator", "taps alone"])
def test_gustafssons_method(backend, name, shape, axis, irlen):
    b, a = ([1, 2, 3.0], [1.0]) if name == "taps alone" else coefficients_of(name)
    x = random_array(shape, "float64") + 2
    got = backend.get(signal.filtfilt(b, a, backend.put(x), axis, method="gust", irlen=irlen))
    want = scipy.signal.filtfilt(b, a, x, axis, method="gust", irlen=irlen)
    np.testing.assert_allclose(got, want, 0, 1e-9 * abs(want).max(), strict=True)


@pytest.mark.parametrize("zero_phase", [False, True])
@pytest.mark.parametrize(
    ("ftype", "n", "dtype"),
    [
        ("iir", None, "float32"),
        ("iir", 16, "float64"),
        ("iir", None, "int16"),
        ("fir", None, "float32"),
        ("fir", 7, "int16"),
        (scipy.signal.dlti(*scipy.signal.butter(2, 0.2)), None, "float64"),
        (scipy.signal.dlti([-1, -1], [0.5, 0.25], 0.1), None, "float32"),
        (scipy.signal.dlti([1, 2, 1], 4), None, "float64"),
    ],
)
def test_decimate(backend, ftype, n, dtype, zero_phase):
    for q, shape, axis in (2, (101,), 0), (3, (2, 2500), 1), (7, (2101, 3), 0):
        x = (1000 * random_array(shape, "float64")).astype(dtype)
        got = backend.get(signal.decimate(backend.put(x), q, n, ftype, axis, zero_phase))
        want = scipy.signal.decimate(x, q, n, ftype, axis, zero_phase)
        limit = {"float32": 1e-4, "float64": 1e-11}[want.dtype.name] * abs(want).max()
        np.testing.assert_allclose(got, want, 0, limit, strict=True)


@pytest.mark.parametrize(("shape", "axis"), [((7, 500), 1), ((500, 7), 0)])
def test_rows_take_turns_to_bound_the_scratch(device, monkeypatch, shape, axis):
    monkeypatch.setattr(passes, "SCRATCH_ALLOWANCE", 0)
    forget_plans()
    x = random_array(shape, "float64")
    with cuconv.profile() as run:
        got = device.get(signal.decimate(device.put(x), 2, axis=axis))
    forget_plans()
    assert len(run.stages) == 6
    np.testing.assert_allclose(got, scipy.signal.decimate(x, 2, axis=axis), 0, 1e-13)
