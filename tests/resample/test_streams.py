"""`BlockFilter` gives the one-shot result, however the stream is cut."""

import math
import re

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv import BlockFilter
from tests.backends import EMULATED
from tests.data import fewer, random_array, seeds
from tests.resample.test_functions import assert_close, factors, signals
from tests.structured.data import assert_within, structured_array, structures


@given(
    signals(),
    st.lists(st.sampled_from([0, 1, 1, 2, 7, 50, 900]), min_size=1, max_size=8),
    st.integers(1, 60),
    factors,
    factors,
)
def test_any_split_gives_the_one_shot_result(backend, signal, sizes, taps, up, down):
    shape, axis = list(signal[0]), signal[1]
    shape[axis] = sum(sizes)
    x, h = random_array(shape, "float64"), random_array(taps, "float64", 1)
    stream, parts, n = BlockFilter(h, up, down, axis), [], 0
    for block in np.split(x, np.cumsum(sizes)[:-1], axis):
        placed = backend.put(block)
        parts.append(backend.get(stream.push(placed)))
        placed[...] = np.nan
        n += block.shape[axis]
        due = max(math.ceil(min(n * up, (n - 1) * up + taps) / down), 0)
        assert sum(part.shape[axis] for part in parts) == due
        assert stream._stream.history.shape[axis] <= 2 * taps
    y = np.concatenate([*parts, backend.get(stream.flush())], axis)
    if n:
        assert_close(y, scipy.signal.upfirdn(h, x, up, down, axis), "float64")
    assert n or not y.any()


@st.composite
def banks(draw):
    """The shapes of a stream and of its bank of filters, with None along their axis."""
    pairs = draw(st.lists(st.sampled_from([(1, 2), (2, 1), (3, 3)]), max_size=2))
    pairs.insert(draw(st.integers(0, len(pairs))), (None, None))
    return zip(*pairs, strict=True)


@fewer(0.4)
@given(
    banks(),
    st.lists(st.sampled_from([0, 1, 256, 256, 1500]), min_size=2, max_size=4),
    st.sampled_from([(5, 1, 1), (40, 3, 2), (700, 1, 1), (700, 1, 1), (900, 2, 3), (2000, 1, 40)]),
    structures,
    seeds,
)
def test_any_bank_keeps_each_outputs_accuracy(backend, shapes, sizes, options, structure, seed):
    (x_shape, h_shape), (taps, up, down), sizes = shapes, options, [*sizes, 9]
    axis = x_shape.index(None)
    x = structured_array([n or sum(sizes) for n in x_shape], "float32", structure, seed)
    h = random_array([n or taps for n in h_shape], "float32", seed)
    assert_stream_is_local(backend, x, h, sizes, up, down, axis)


@pytest.mark.parametrize("structure", ["silences", "markers"])
def test_a_reverb_is_partitioned(backend, structure):
    x, h = structured_array(60_000, "float32", structure), random_array(30_000, "float32", 1)
    with cuconv.profile() as run:
        assert_stream_is_local(backend, x, h, [256, 59_488, 256], 1, 1, 0)
    assert any(stage.plan.startswith(("partitioned", "fft")) for stage in run.stages)


def assert_stream_is_local(backend, x, h, sizes, up, down, axis):
    stream, blocks = BlockFilter(h, up, down, axis), np.split(x, np.cumsum(sizes)[:-1], axis)
    parts = [*(stream.push(backend.put(block)) for block in blocks), stream.flush()]
    y = np.moveaxis(np.concatenate(list(map(backend.get, parts)), axis), axis, -1)
    x, h = (np.moveaxis(each, axis, -1).astype(float) for each in (x, h))
    x, h = (np.broadcast_to(each, (*y.shape[:-1], each.shape[-1])) for each in (x, h))
    for index in np.ndindex(y.shape[:-1]):
        spread, taps = scipy.signal.upfirdn([1], x[index], up), len(h[index])
        peaks = scipy.ndimage.maximum_filter1d(
            np.pad(abs(spread), (0, taps - 1)), taps, mode="constant", origin=(taps - 1) // 2
        )
        want = np.convolve(spread, h[index])
        assert_within(y[index], want[::down], peaks[::down] * abs(h[index]).sum(), 2**12)


def test_a_push_does_not_filter_its_history_again():
    stream, block = BlockFilter(np.ones(3000)), EMULATED.put(np.ones(4))
    for count in range(1, 4):
        assert stream.push(block).get().tolist() == list(range(4 * count - 3, 4 * count + 1))
    (*_, call) = stream._op.calls.values()
    assert call.binding.problem[0].outputs == 4


@pytest.mark.parametrize("shape", [(3, 5), (5,), (1, 2, 5)])
def test_a_bank_that_does_not_broadcast_is_refused(backend, shape):
    stream = BlockFilter([[1.0, 1.0], [1.0, -1.0]])
    stream.push(backend.put([[1.0]]))
    with pytest.raises(
        ValueError,
        match=re.escape(f"(2, 2), which does not broadcast against block of shape {shape}"),
    ):
        stream.push(backend.put(np.ones(shape)))
    assert backend.get(stream.push(backend.put([[10.0]]))).tolist() == [[11], [9]]


def test_the_filter_is_copied_and_a_flush_begins_a_new_stream(backend):
    h = backend.put(np.ones(2, "float32"))
    stream = BlockFilter(h)
    h[...] = 0
    assert backend.get(stream.flush()).shape == (0,)
    assert backend.get(stream.push(np.ones((1, 2), "int8"))).tolist() == [[1, 2]]
    assert backend.get(stream.flush()).tolist() == [[1]]
    assert backend.get(stream.push([5j])).tolist() == [5j]
    stream.reset()
    assert backend.get(stream.push([3.0])).tolist() == [3]


@pytest.mark.parametrize(
    ("block", "error", "message"),
    [
        (np.ones((3, 2)), ValueError, r"block has shape \(3, 2\)"),
        (np.ones(2), ValueError, r"block has shape \(2,\)"),
        (np.ones((2, 2), "float32"), TypeError, "block has dtype float32.* float64"),
        (EMULATED.put(np.ones((2, 2))), ValueError, "the stream is on the host"),
        (1.0, ValueError, "axis -1 is out of bounds"),
    ],
)
def test_a_refused_block_leaves_the_stream_as_it_was(block, error, message):
    stream = BlockFilter([1, 1])
    stream.push([[1.0], [2.0]])
    with pytest.raises(error, match=message):
        stream.push(block)
    assert stream.push([[10.0], [20.0]]).tolist() == [[11], [22]]
