"""`lfilter` and `sosfilt` against long double."""

import itertools

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from cuconv import signal
from cuconv._iir.algorithms.grouping import scan_groups
from cuconv._iir.algorithms.scan import MAX_ORDER
from cuconv._iir.coefficients import Cascade
from tests.data import LAYOUTS, lay_out, random_array
from tests.iir import oracle
from tests.iir.cases import (
    FILTERS,
    KINDS,
    STEEP,
    chunks_of,
    coefficients_of,
    forward,
    predictor,
    signal_of,
    state_shape,
)
from tests.iir.oracle import assert_accurate, extended


def check(backend, coefficients, x, axis=-1, layout="contiguous", peak=0):
    got = backend.get(forward(coefficients, lay_out(backend, x, layout), axis))
    exact = oracle.forward(tuple(map(extended, coefficients)), extended(x), axis)
    assert_accurate(got, oracle.forward(coefficients, x, axis), exact, peak)
    return got


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FILTERS)
def test_every_filter_keeps_the_accuracy_rule(backend, name, dtype):
    n = 3001 if name in ("long a", "comb") else 20_011
    for kind in KINDS:
        check(backend, coefficients_of(name, dtype), signal_of(kind, (n,), dtype))


@pytest.mark.parametrize("name", ["one pole", "integrator", "resonator"])
@pytest.mark.parametrize("shape", [(32**2 * 512 + 4321,), (16**2 * 32 + 77, 17)])
def test_a_tree_of_three_levels(device, name, shape):
    with chunks_of(8):
        check(device, coefficients_of(name, "float32"), signal_of("offset", shape, "float32", 0), 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["order 8", "narrow low pass", "band pass", *STEEP])
def test_a_tone_that_fades_in_outside_the_band(device, name, dtype):
    """SciPy never meets a transient here, but each chunk of a scan begins with one."""
    for frequency in 0.7, 2.5:
        x = (np.sin(frequency * np.arange(5003)) * np.hanning(5003)).astype(dtype)
        check(device, coefficients_of(name, dtype), x, peak=name in STEEP)


def test_a_cascade_is_cut_only_where_it_would_magnify_a_scans_errors():
    def sizes(sos):
        return [each.sections for each in scan_groups(Cascade(sos[:, :3], sos[:, 3:]))]

    assert sizes(scipy.signal.cheby1(8, 0.05, 0.1, output="sos")) == [4]
    assert sizes(scipy.signal.butter(16, 0.2, output="sos")) == [4, 4]
    assert sizes(np.array([[1, 0, 0, 1, -1, 0]] * 3)) == [3]
    assert sizes(*FILTERS["eight sections"]) == [1] * 8


def test_a_wildly_unstable_filter_is_right_until_it_overflows(device):
    x = np.zeros(512 + 3, "float32")
    x[512 - 25] = 1e-30
    check(device, (np.ones(1, "float32"), np.array([1, -100], "float32")), x)


def test_the_longest_section_of_a_scan(backend):
    check(backend, predictor(MAX_ORDER), signal_of("offset", (1500, 19), "float64", 0), 0)


@given(
    data=st.data(),
    name=st.sampled_from(["one pole", "notch", "band pass", "taps alone", "long b"]),
    batch=st.lists(st.sampled_from([1, 2, 3, 9, 33]), max_size=2),
    n=st.sampled_from([1, 2, 7, 31, 64, 65, 300, 2047, 2049]),
    layout=st.sampled_from(LAYOUTS),
)
def test_any_axis_and_layout(backend, data, name, batch, n, layout):
    batch = batch[:1] if n > 300 else batch
    axis = data.draw(st.integers(0, len(batch)))
    x = random_array((*batch[:axis], n, *batch[axis:]), "float32")
    check(
        backend,
        coefficients_of(name, "float32"),
        x,
        axis - data.draw(st.booleans()) * x.ndim,
        layout,
    )


@given(
    name=st.sampled_from(list(FILTERS)),
    cuts=st.lists(st.integers(0, 2500) | st.integers(0, 40), max_size=4),
    axis=st.integers(0, 1),
    kind=st.sampled_from(KINDS),
)
def test_blocks_with_their_state_carried_give_the_whole(backend, name, cuts, axis, kind):
    coefficients, shape = coefficients_of(name), (2500, 3)[:: 1 - 2 * axis]
    x = signal_of(kind, shape, "float64", axis)
    warm_up = random_array((300, 3)[:: 1 - 2 * axis], "float64", 1)
    rest = np.zeros(state_shape(coefficients, shape, axis))
    zi = oracle.forward(coefficients, warm_up, axis, rest)[1]
    state, blocks = backend.put(zi), []
    for block in np.split(x, sorted(cuts * 2), axis):  # Each cut twice makes an empty block.
        y, state = forward(coefficients, backend.put(block), axis, state)
        blocks.append(backend.get(y))
    exact = oracle.forward(tuple(map(extended, coefficients)), extended(x), axis, extended(zi))
    scipys = oracle.forward(coefficients, x, axis, zi)
    assert_accurate(np.concatenate(blocks, axis), scipys[0], exact[0])
    # A few values of a state are too small a sample of SciPy's errors, so the outputs' count too.
    limit = 100 * max(abs(scipys[0] - exact[0]).max(), abs(scipys[1] - exact[1]).max())
    np.testing.assert_allclose(backend.get(state), exact[1].astype(float), 1e-14, float(limit))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", ["notch", "resonator", "long b", "comb"])
def test_complex_samples_and_coefficients(backend, name, dtype):
    real = coefficients_of(name, dtype)
    shifted = tuple((each * np.exp(0.7j * np.arange(len(each)))).astype(dtype) for each in real)
    x = random_array((2, 3001), dtype)
    for coefficients, samples in (real, x), (shifted, x), (shifted, x.real):
        check(backend, coefficients, samples)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float16"])
def test_other_samples_are_converted(backend, dtype):
    check(backend, coefficients_of("one pole", "float32"), random_array((3, 2500), dtype))


def test_integers_are_summed_exactly(backend):
    x = np.random.default_rng(0).integers(-9, 10, 9001)
    np.testing.assert_array_equal(
        backend.get(signal.lfilter([1], [1, -1], backend.put(x))), x.cumsum()
    )
    twice = signal.lfilter([1], [1, -2, 1], backend.put(x))
    np.testing.assert_array_equal(backend.get(twice), x.cumsum().cumsum())


def test_a_state_is_broadcast_and_converted(backend):
    x, zi = random_array((3, 50, 4), "float32"), random_array((1, 2, 4), "float32").tolist()
    for coefficients in coefficients_of("notch"), ([1, 2.0, 3], [1]):
        got = signal.lfilter(*coefficients, backend.put(x), 1, zi)
        for mine, scipys in zip(got, scipy.signal.lfilter(*coefficients, x, 1, zi), strict=True):
            np.testing.assert_allclose(backend.get(mine), scipys, 0, 1e-10, strict=True)


@pytest.mark.parametrize("odd", [np.nan, np.inf, np.frombuffer(b"\xff" * 8)[0]], ids=repr)
@pytest.mark.parametrize("name", ["one pole", "low pass", "long b", "comb"])
def test_a_nan_goes_forwards_to_the_end_of_its_own_row(backend, name, odd):
    coefficients, x = (
        coefficients_of(name),
        random_array((2, 40_000 if name == "one pole" else 5000), "float64"),
    )
    want = oracle.forward(coefficients, x)
    x[0, 1234] = odd
    got = backend.get(forward(coefficients, backend.put(x)))
    assert not np.isfinite(got[0, 1234:]).any()
    got[0, 1234:] = want[0, 1234:]
    np.testing.assert_allclose(got, want, 0, 1e-12)


@pytest.mark.parametrize(
    "coefficients",
    [([1.0, 2, 3, 4, 5], [1]), ([1.0, 2, 3, 4, 5], [2, 0, 0]), ([[1.0, 2, 1, 1, 0, 0]] * 2,)],
)
def test_without_feedback_a_nan_leaves_with_the_last_tap(backend, coefficients):
    x, state, blocks = np.ones(20), np.zeros(state_shape(coefficients, (20,), 0)), []
    x[8] = np.nan
    for block in np.split(x, [10, 11]):
        y, state = forward(coefficients, backend.put(block), 0, state)
        blocks.append(backend.get(y))
    assert np.flatnonzero(np.isnan(np.concatenate(blocks))).tolist() == [8, 9, 10, 11, 12]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_unstable_filter_is_right_until_it_overflows(backend, dtype):
    """The powers of its transition overflow long before, and must not spoil a silence."""
    b, a = np.array([[1, 0], [1, -1.0625]], dtype)
    x = np.zeros(70_000, dtype)
    x[40_001] = 2**10 * np.finfo(dtype).tiny
    got = backend.get(signal.lfilter(b, a, backend.put(x)))
    want = scipy.signal.lfilter(b, a, x)
    fits = want < np.finfo(dtype).max / 16
    np.testing.assert_allclose(got[fits], want[fits], 1000 * np.finfo(dtype).eps)
    assert not np.isfinite(got[np.flatnonzero(np.isinf(want))[0] + 1 :]).any()


def test_coefficients_that_are_not_finite_give_nan(backend):
    y = signal.lfilter([1.0], [1, np.nan], backend.put(np.ones(3000)))
    assert np.isnan(backend.get(y)[1:]).all()


def test_a_change_to_the_coefficients_is_seen(backend):
    a, x = np.array([1, -0.5]), backend.put(np.ones(2))
    for a[1], last in (-0.5, 1.5), (0.25, 0.75):
        assert backend.get(signal.lfilter([1], a, x))[1] == last


def test_coefficients_on_a_gpu_take_the_call_there(device):
    y = signal.lfilter(device.put([1.0]), [1, -1], [1, 2, 3])
    assert device.get(y).tolist() == [1, 3, 6]


def test_empty_arrays(backend):
    for shape, name in itertools.product([(0, 5), (5, 0)], ["notch", "low pass", "taps alone"]):
        assert forward(coefficients_of(name), backend.put(np.zeros(shape))).shape == shape
    y, zf = signal.lfilter([2.0], [4], backend.put(np.ones(3)), zi=np.zeros(0))
    assert (backend.get(y).tolist(), zf.shape) == ([0.5] * 3, (0,))
