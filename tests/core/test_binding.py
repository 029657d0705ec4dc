"""Calls of different lengths share an executable, and launch what a fresh one would."""

import operator
from unittest import mock

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._base.symbolic import Tape, larger, value_of
from cuconv._planning import binding
from cuconv._planning.op import forget_plans, planned
from cuconv._sparse.gradient import weight_gradient
from tests.backends import Backend
from tests.data import fewer, random_array
from tests.emulator import H100
from tests.sparse.cases import make_map, random_cloud
from tests.trace import DryTracer, RunningTracer

numbers = st.integers(-40, 40)


def _formula(a, b):
    if a < b:
        a, b = b, a
    c = 7 - a * b if a % 3 else abs(b) + (1 << abs(a).bit_length())
    return c, larger(c, b) // 4, int(b) if c == 0 else -a


@given(numbers, numbers, st.lists(st.tuples(numbers, numbers), min_size=20))
def test_a_replay_gives_what_the_code_would(a, b, others):
    tape = Tape([a, b])
    results = _formula(*tape.inputs)
    tape.close()
    assert tape.replay([a, b]) == tape.values
    for lengths in others:
        if values := tape.replay(list(lengths)):
            assert tuple(value_of(each, values) for each in results) == _formula(*lengths)


def test_only_a_branch_or_an_int_narrows_a_tape():
    tape = Tape([10, 3])
    a, b = tape.inputs
    assert larger(a * 2, 1000) > operator.index(b)
    tape.close()
    assert tape.replay([10**12, 3])
    assert tape.replay([10, 4]) is None


def test_a_size_can_neither_key_a_cache_nor_outlive_its_program():
    tape = Tape([10])
    with pytest.raises(TypeError, match="unhashable"):
        hash(tape.inputs[0])
    tape.close()
    with pytest.raises(AssertionError, match="outlived"):
        tape.inputs[0] + 1


def _resample(device, n):
    cuconv.resample_poly(device.empty((3, n), "float32"), 160, 147, axis=1)


def _resample_a_view(device, n):
    x = device.empty((4, n + 1, 6), "float64")[::2, 1:, :5].transpose(0, 2, 1)
    cuconv.upfirdn(np.ones(9), x, 2, 3, mode="reflect")


def _stream(device, n):
    stream = cuconv.BlockFilter(np.ones(31, "float32"), 3, 2)
    for size in n, n // 2 + 1:
        stream.push(device.empty((size,), "float32"))
    stream.flush()


def _sparse(device, n, method="fused", stride=1):
    kmap = make_map(Backend("emulator", device), random_cloud(n, (40, 40)), 3, stride=stride)
    x, weights = (device.upload(random_array(s, "float32")) for s in [(n, 8), (3, 3, 8, 8)])
    y = cuconv.sparse_conv(x, weights, kmap, method=method)
    weight_gradient(y, x, kmap._op.map, False, False)


def _signals(shapes, dtype="float32", function=cuconv.convolve, **options):
    """`shapes` gives those of x and h for a length."""

    def call(device, n):
        function(*(device.empty(shape, dtype) for shape in shapes(n)), **options)

    return DryTracer, call


CALLS = {
    "short filter": (*_signals(lambda n: [(n,), (31,)], mode="same"), 3_000_000),
    "long filter": (*_signals(lambda n: [(n,), (n // 9 + 1,)]), 900_000),
    "channels": (*_signals(lambda n: [(n, 70), (301, 1)], axes=0, boundary="symm"), 30_000),
    "image": (*_signals(lambda n: [(n, n + 96), (5, 5)], mode="same"), 1500),
    "template": (*_signals(lambda n: [(n, 900), (63, 63)], function=cuconv.correlate), 1500),
    "integers": (*_signals(lambda n: [(n,), (n // 7 + 1,)], "int16"), 500_000),
    "five axes": (*_signals(lambda n: [(n, 9, 9, 9, 9), (5,) * 5], method="fft"), 155),
    "resample_poly": (DryTracer, _resample, 2_000_000),
    "upfirdn of a view": (DryTracer, _resample_a_view, 5000),
    "BlockFilter": (DryTracer, _stream, 10_000),
    "sparse_conv": (RunningTracer, _sparse, 600),
    "sparse_conv, staged": (RunningTracer, lambda *given: _sparse(*given, "staged", 2), 600),
}


def _launches(device, calls, n):
    """Their kernels, grids and constants. Buffers have other numbers in each call."""
    device.lines.clear()
    calls(device, n)
    return [[word for word in line.split() if "buffer" not in word] for line in device.lines]


@pytest.mark.parametrize("name", CALLS)
@fewer(0.1)
@given(st.data())
def test_a_shared_executable_launches_what_a_fresh_one_does(name, data):
    tracer, calls, longest = CALLS[name]
    device, first = tracer(H100), longest + 1 - data.draw(st.integers(1, longest))
    lengths = [first, first - first // 50, first - first // 13, data.draw(st.integers(1, longest))]
    shared = [_launches(device, calls, n) for n in (*lengths, lengths[0])]
    for n, launches in zip((*lengths, lengths[0]), shared, strict=True):
        forget_plans()
        assert launches == _launches(device, calls, n)


@pytest.mark.parametrize("name", CALLS)
def test_a_similar_length_searches_compiles_and_uploads_nothing(name):
    tracer, calls, longest = CALLS[name]
    calls(device := tracer(H100), longest)
    searched = planned.cache_info().misses
    with mock.patch.object(binding, "Executable", side_effect=AssertionError):
        calls(device, longest - 8)
    assert planned.cache_info().misses == searched


def test_lengths_in_turn_give_scipy_s_results(device):
    for n in 4000, 4111, 4000, 9, 5003, 4111:
        x = np.sin(np.arange(n) / 9)
        y = device.get(cuconv.resample_poly(device.put(x), 3, 2))
        np.testing.assert_allclose(y, scipy.signal.resample_poly(x, 3, 2), atol=1e-12)
