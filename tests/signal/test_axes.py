"""With `axes`, taps of a lower rank lie along just those axes, in their order."""

import numpy as np
import pytest

import cuconv
from tests.data import random_array

X = random_array((9, 4, 7), "float64")
LINE, PLANE = random_array(3, "float64", 1), random_array((2, 3), "float64", 2)
CASES = pytest.mark.parametrize(
    ("taps", "axes", "placed"),
    [
        (LINE, 0, LINE[:, None, None]),
        (LINE, [-2], LINE[None, :, None]),
        (PLANE, (0, 2), PLANE[:, None]),
        (PLANE, (2, 0), PLANE.T[:, None]),
    ],
)


@CASES
def test_every_function_of_a_back_end(backend, taps, axes, placed):
    x = backend.put(X)
    for function in cuconv.convolve, cuconv.correlate, cuconv.fftconvolve:
        want = function(X, placed, "same", axes=axes)
        for each in taps, backend.put(taps):
            np.testing.assert_allclose(backend.get(function(x, each, "same", axes=axes)), want)
    got = backend.get(cuconv.Filter(taps, "same", axes=axes)(x))
    np.testing.assert_allclose(got, cuconv.convolve(X, placed, "same", axes=axes))


@CASES
def test_chunks_dask_and_pytorch(taps, axes, placed):
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("cuconv.dask")
    torch, operators = pytest.importorskip("torch"), pytest.importorskip("cuconv.torch")
    want = cuconv.convolve(X, placed, axes=axes)
    np.testing.assert_allclose(cuconv.convolve_chunked(X, taps, axes=axes), want)
    np.testing.assert_allclose(lazy.convolve(da.from_array(X, 4), taps, axes=axes), want)
    x, h = torch.tensor(X), torch.tensor(taps, requires_grad=True)
    np.testing.assert_allclose(operators.convolve(x, h, axes=axes).detach(), want)
    assert torch.autograd.gradcheck(lambda h: operators.correlate(x, h, axes=axes).sum(), h)


def test_the_advice_is_axes():
    with pytest.raises(ValueError, match=r"same dimensionality.*as in axes=0"):
        cuconv.convolve(X, LINE)
    with pytest.raises(ValueError, match=r"one axis for each of axes=\(0, 1\)"):
        cuconv.convolve(X, LINE, axes=(0, 1))
