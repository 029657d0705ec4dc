"""The values behind a mask are never taken for data."""

import numpy as np
import pytest

import cuconv
from cuconv import volterra

PLAIN = np.arange(12.0)
MASKED = np.ma.masked_equal(PLAIN, 7)
TABLE = np.outer(range(4), range(4))
CALLS = {
    "convolve": lambda x: cuconv.convolve(x, [1, 1]),
    "taps": lambda x: cuconv.fftconvolve(PLAIN, x),
    "rows in a list": lambda x: cuconv.correlate2d([x, x], [[1]]),
    "items in a list": lambda x: cuconv.convolve(list(x), [1]),
    "Filter": lambda x: cuconv.Filter(x)(PLAIN),
    "convolve_chunked": lambda x: cuconv.convolve_chunked(x, [1, 1]),
    "upfirdn": lambda x: cuconv.upfirdn([1], x),
    "resample_poly": lambda x: cuconv.resample_poly(x, 1, 1),
    "BlockFilter": lambda x: cuconv.BlockFilter([1]).push(x),
    "conv_nd": lambda x: cuconv.conv_nd(x[None], [[[1]]]),
    "volterra_convolve": lambda x: cuconv.volterra_convolve(PLAIN, [None, x]),
    "fit": lambda x: volterra.fit(PLAIN, x, volterra.triangular(1, 1)).coefficients,
    "lut_conv": lambda x: cuconv.lut_conv(
        x[None], [[[1]]], TABLE, encoding="unsigned", inv_scale=1
    ),
    "sparse_kernel_map": lambda x: cuconv.sparse_kernel_map(x[:, None].astype(int), 3).neighbors,
}


@pytest.mark.parametrize("name", CALLS)
def test_masked_entries_are_refused(name):
    with pytest.raises(ValueError, match=r"masked entries.*filled"):
        CALLS[name](MASKED)
    np.testing.assert_array_equal(CALLS[name](np.ma.masked_equal(PLAIN, -1)), CALLS[name](PLAIN))


def test_beside_a_tensor_too():
    torch, operators = pytest.importorskip("torch"), pytest.importorskip("cuconv.torch")
    for taps in MASKED, list(MASKED):
        with pytest.raises(ValueError, match="masked entries"):
            operators.convolve(torch.ones(20), taps)


@pytest.mark.parametrize(
    "call",
    [
        lambda lazy, x: lazy.convolve(x, [1, 1]),
        lambda lazy, x: lazy.upfirdn(PLAIN[:6], x, mode="wrap")[:1],
        lambda lazy, x: lazy.volterra_convolve(x, [1, [1]]),
    ],
)
def test_in_the_chunks_of_a_dask_array_too(call):
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("cuconv.dask")
    with pytest.raises(ValueError, match=r"masked entries.*filled"):
        call(lazy, da.from_array(MASKED, 2)).compute()
    unmasked = da.from_array(np.ma.masked_equal(PLAIN, -1), 2)
    np.testing.assert_array_equal(call(lazy, unmasked), call(lazy, da.from_array(PLAIN, 2)))
