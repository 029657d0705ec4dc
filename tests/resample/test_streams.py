"""`BlockFilter` gives the one-shot result, however the stream is cut."""

import math

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from cuconv import BlockFilter
from tests.backends import EMULATED
from tests.data import random_array
from tests.resample.test_functions import assert_close, factors, signals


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
        assert stream._stream.history.shape[axis] <= taps
    y = np.concatenate([*parts, backend.get(stream.flush())], axis)
    if n:
        assert_close(y, scipy.signal.upfirdn(h, x, up, down, axis), "float64")
    assert n or not y.any()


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
