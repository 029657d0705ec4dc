"""The host path works in blocks, so its memory stays near the result's."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal

import cuconv
from benchmarks.reports import cpu
from cuconv.volterra import Model, Term
from tests.data import random_array


def peak_of(call):
    call()
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


@pytest.mark.parametrize("group", cpu.GROUPS)
def test_the_timed_problems_agree_with_their_peers(group):
    if "Layers" in group:
        pytest.importorskip("torch")
    for name, ours, theirs in cpu.pairs(group, 25):
        got, want = ours(), theirs()
        for one, other in zip(got, want, strict=True) if type(got) is tuple else [(got, want)]:
            one, other = (a.detach().numpy() if "Layers" in group else a for a in (one, other))
            assert (one.shape, one.dtype) == (other.shape, other.dtype), name
            assert abs(one - other).max() <= 1e-4 * abs(other).max() * (one.dtype.kind in "fc"), (
                name
            )


@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_direct_sum_copies_no_more_than_a_block(boundary, dtype):
    x, h = random_array((700, 600), dtype), random_array((5, 4), "float32")
    peak, y = peak_of(lambda: cuconv.convolve2d(x, h, "same", boundary))
    assert peak < 1.8 * y.nbytes
    want = scipy.signal.convolve2d(x, h.astype(float), "same", boundary)
    np.testing.assert_allclose(y, want, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("down", [3, 4, 50])
def test_decimation_does_not_copy_its_input(down):
    x = random_array(2**20, "float32")
    assert peak_of(lambda: cuconv.resample_poly(x, 1, down))[0] < 2.5 * x.nbytes / down


@pytest.mark.parametrize("samples", [100, 50_000])
def test_far_lags_take_no_memory(samples):
    x, far = random_array(samples, "complex128"), 40_000
    model = Model([Term([0]), Term([2**24]), Term([1], [far], [-far]), Term([far])], [1, 1, 2, 3])
    peak, y = peak_of(lambda: model(x))
    padded = np.pad(x, far)
    delayed, ahead = padded[:samples], padded[2 * far :]
    want = x + 2 * padded[far - 1 : -far - 1] * delayed.conj() * abs(ahead) + 3 * delayed
    np.testing.assert_allclose(y, want, atol=1e-12)
    assert peak < 2**24
