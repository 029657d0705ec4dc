"""Calls of different lengths share an executable, and launch what a fresh one would."""

import operator
from functools import cache, partial
from unittest import mock

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from benchmarks.cases.calls import laid_out
from cuconv._base.symbolic import Tape, decided, larger, reader
from cuconv._layers.gradient import gradients
from cuconv._layers.problem import checked_options
from cuconv._planning import binding
from cuconv._planning.buckets import bucket
from cuconv._planning.op import forget_plans, search
from cuconv._signal.gradient import filter_gradient
from cuconv._sparse.gradient import weight_gradient
from cuconv._volterra.gradient import kernel_gradients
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
    read = reader(_formula(*tape.inputs))
    tape.close()
    assert tape.replay(None, a, b) == tape.values
    for lengths in others:
        if values := tape.replay(None, *lengths):
            assert read(values) == _formula(*lengths)


def test_only_a_branch_or_an_int_narrows_a_tape():
    tape = Tape([10, 3])
    a, b = tape.inputs
    assert larger(a * 2, 1000) > operator.index(b)
    tape.close()
    assert tape.replay(None, 10**12, 3)
    assert tape.replay(None, 10, 4) is None


def test_a_size_can_neither_key_a_cache_nor_outlive_its_program():
    tape = Tape([10])
    with pytest.raises(TypeError, match="unhashable"):
        hash(tape.inputs[0])
    with pytest.raises(AssertionError, match="outlived"):
        Tape([3]).inputs[0] + tape.inputs[0]


def test_a_decision_is_remembered_and_guards_only_its_result():
    tape, finder = Tape([1000]), mock.Mock(side_effect=lambda sizes: sizes[1] > 2000)
    assert not decided(finder, ("rounded", bucket(tape.inputs[0])))
    tape.close()
    assert [bool(tape.replay(None, n)) for n in (999, 1024, 1700, 1701, 3000)] == [True] * 4 + [
        False
    ]
    assert finder.call_count == 3


def _resample(device, n):
    cuconv.resample_poly(device.empty((3, n), "float32"), 160, 147, axis=1)


def _resample_a_view(device, n):
    x = device.empty((4, n + 1, 6), "float64")[::2, 1:, :5].transpose(0, 2, 1)
    cuconv.upfirdn(np.ones(9), x, 2, 3, mode="reflect")


def _filters(device, n):
    x, sos = device.empty((3, n + 130), "float32"), np.array([[1, 0, 0, 1, -1, 0.5]], "float32")
    cuconv.signal.sosfilt(sos, x.T, 0, device.empty((1, 2, 3), "float32"))
    cuconv.signal.decimate(x, 5)
    cuconv.signal.filtfilt(np.ones(40, "float32"), 1, x)
    cuconv.signal.lfilter(np.ones(140), [2, 1], x, zi=device.empty((1, 139), "float32"))
    cuconv.signal.savgol_filter(x, 7, 2)


_STREAM = cuconv.BlockFilter(np.ones(31, "float32"), 3, 2)


def _stream(device, n):
    for size in n, n // 2 + 1:
        _STREAM.push(device.empty((size,), "float32"))
    _STREAM.flush()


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


def _layer(shape, weights, dtype="float32", last=False, transposed=False, trains=False, **options):
    """`shape` gives that of x for a length."""

    def call(device, n):
        x = laid_out(partial(device.empty, dtype=dtype), shape(n), False, last)
        weight = device.empty(weights, dtype)
        y = (cuconv.conv_transpose_nd if transposed else cuconv.conv_nd)(x, weight, **options)
        if trains:
            settings = [options.get(name, least) for name, least in _SETTINGS]
            checked = checked_options(transposed, *settings, "zeros", "fp32")
            gradients(y, x, weight, checked, (True, True, False))

    return DryTracer, call


def _lookup(table, channels):
    def call(device, n):
        shapes = (2, channels, 20, n), (channels, channels, 3, 3)
        x, weight = (device.empty(shape, "float32") for shape in shapes)
        cuconv.lut_conv(x, weight, table(), padding=1, inv_scale=(8.0, 8.0))

    return DryTracer, call


@cache
def _table(is_product):
    codes = np.arange(-128, 128)
    entries = np.outer(codes, codes) if is_product else random_array((256, 256), "int16")
    return cuconv.LookupTable(entries, "offset")


def _series(memory):
    def call(device, n):
        x, kernel = device.empty((3, n), "float32"), device.empty((memory,) * 3, "float32")
        y = cuconv.volterra_convolve(x, [None, None, None, kernel], "same")
        kernel_gradients(y, x, (None, (memory,)), memory, 1, range(n))

    return DryTracer, call


def _filter(device, n):
    _FILTER(device.empty((n,), "float32"))


def _images(device, n):
    x, kernel = device.empty((n + 140, 90, n + 160), "uint8"), device.empty((9, 7), "float32")
    cuconv.ndimage.gaussian_laplace(x, (1, 1, 11), "float32")
    cuconv.ndimage.gaussian_filter(x, 1, output="float32")
    cuconv.ndimage.uniform_filter(x, 99)
    cuconv.ndimage.convolve(x[:, 0], kernel)
    cuconv.match_template(x[:, 0], kernel, pad_input=True)
    cuconv.nanconvolve(x[:, 0], kernel)


def _filter_gradient(device, n):
    x = device.empty((5, n), "float32")
    filter_gradient(x, x, (1, 31), (None, 15))


_SETTINGS = ("stride", 1), ("padding", 0), ("output_padding", 0), ("dilation", 1), ("groups", 1)
_FILTER = cuconv.Filter(np.ones(1023, "float32"), "same")
CALLS = {
    "Filter": (DryTracer, _filter, 3_000_000),
    "a filter's gradient": (DryTracer, _filter_gradient, 300_000),
    "1-D layer": (*_layer(lambda n: (4, 256, n), (256, 256, 3), "float16", padding=1), 9000),
    "channels last": (
        *_layer(lambda n: (2, 64, n + 2, n + 9), (64, 64, 3, 3), "float16", True),
        500,
    ),
    "batch": (*_layer(lambda n: (n, 64, 14, 14), (96, 64, 1, 1), trains=True), 250),
    "stem": (*_layer(lambda n: (2, 3, 99, n + 7), (32, 3, 7, 7), trains=True, stride=2), 1000),
    "depthwise": (
        *_layer(lambda n: (2, 32, n + 4, 80), (32, 1, 5, 5), trains=True, groups=32),
        1000,
    ),
    "upsampling": (
        *_layer(lambda n: (1, 128, n), (128, 64, 16), transposed=True, trains=True, stride=8),
        7000,
    ),
    "integer layer": (*_layer(lambda n: (2, 32, n), (32, 32, 5), "int8", padding="same"), 7000),
    "table": (*_lookup(partial(_table, False), 32), 1000),
    "small table": (*_lookup(partial(_table, False), 1), 250),
    "low-rank table": (*_lookup(partial(_table, True), 32), 1000),
    "generated series": (*_series(4), 500_000),
    "nested series": (*_series(40), 500_000),
    "short filter": (*_signals(lambda n: [(n,), (31,)], mode="same"), 3_000_000),
    "long filter": (*_signals(lambda n: [(n,), (n // 9 + 1,)]), 900_000),
    "channels": (*_signals(lambda n: [(n, 70), (301, 1)], axes=0, boundary="symm"), 30_000),
    "image": (*_signals(lambda n: [(n, n + 96), (5, 5)], mode="same"), 1500),
    "template": (*_signals(lambda n: [(n, 900), (63, 63)], function=cuconv.correlate), 1500),
    "integers": (*_signals(lambda n: [(n,), (n // 7 + 1,)], "int16"), 500_000),
    "five axes": (*_signals(lambda n: [(n, 9, 9, 9, 9), (5,) * 5], method="fft"), 155),
    "resample_poly": (DryTracer, _resample, 2_000_000),
    "upfirdn of a view": (DryTracer, _resample_a_view, 5000),
    "filters": (DryTracer, _filters, 300_000),
    "images": (DryTracer, _images, 1500),
    "BlockFilter": (DryTracer, _stream, 10_000),
    "sparse_conv": (RunningTracer, _sparse, 600),
    "sparse_conv, staged": (RunningTracer, lambda *given: _sparse(*given, "staged", 2), 600),
}


def _launches(device, calls, n):
    """Their kernels, grids and constants. Buffers have other numbers in each call."""
    if isinstance(device, DryTracer):
        calls(device, n)  # An object's own tables are made in its first call alone.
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
    searched = search.cache_info().misses
    with mock.patch.object(binding, "Executable", side_effect=AssertionError):
        calls(device, longest - 16)
    assert search.cache_info().misses == searched


def test_lengths_in_turn_give_scipy_s_results(device):
    for n in 4000, 4111, 4000, 9, 5003, 4111:
        x = np.sin(np.arange(n) / 9)
        y = device.get(cuconv.resample_poly(device.put(x), 3, 2))
        np.testing.assert_allclose(y, scipy.signal.resample_poly(x, 3, 2), atol=1e-12)


def test_a_sequence_s_lengths_share_one_search_an_octave():
    tracer, calls, _ = CALLS["1-D layer"]
    forget_plans()
    device = tracer(H100)
    for n in range(2100, 8200, 200):
        calls(device, n)
    assert search.cache_info().misses == 2
