"""More batches, channels or groups than a grid's second or third axis could count.

Small integers make every sum exact.
"""

import numpy as np
import pytest

import cuconv

MANY = 2**16 + 3


def integers(*shape, dtype="float32"):
    return np.random.default_rng(len(shape)).integers(-3, 4, shape).astype(dtype)


def windows(x, taps):
    return np.lib.stride_tricks.sliding_window_view(x.astype(float), taps, -1)


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("axis", [0, 1])
def test_signals_with_a_filter_each(device, method, axis):
    x, h = integers(MANY, 5), integers(MANY, 2)
    arrays = (device.put(np.moveaxis(each, 1, axis)) for each in (x, h))
    got = np.moveaxis(device.get(cuconv.correlate(*arrays, "valid", method, axes=axis)), axis, 1)
    np.testing.assert_allclose(got, np.einsum("bik,bk->bi", windows(x, 2), h), atol=1e-4)


def test_resampled_signals(device):
    x = integers(MANY, 3)
    got = cuconv.upfirdn(np.ones(2, "float32"), device.put(x), 2)
    np.testing.assert_array_equal(device.get(got), x.repeat(2, 1))


def test_volterra_signals(device):
    x, kernel = integers(MANY, 4), integers(2, 2)
    got = cuconv.volterra_convolve(device.put(x), [None, None, kernel], "valid")
    lagged = windows(x, 2)[..., ::-1]
    want = np.einsum("bni,bnj,ij->bn", lagged, lagged, kernel)
    np.testing.assert_array_equal(device.get(got), want)


# Samples, groups, and each group's input and output channels.
LAYERS = [(MANY, 1, 2, 2), (1, MANY, 1, 1), (1, 1, MANY, 2), (1, 1, 2, MANY)]


def layer(samples, groups, ins, outs, dtype):
    x, weight = integers(samples, groups, ins, 3), integers(groups, outs, ins, 2)
    want = np.einsum("bgcik,gock->bgoi", windows(x, 2), weight).reshape(samples, -1, 2)
    return x.reshape(samples, -1, 3).astype(dtype), weight.reshape(-1, ins, 2).astype(dtype), want


@pytest.mark.parametrize("counts", LAYERS, ids=str)
def test_layers(device, counts):
    x, weight, want = layer(*counts, "float32")
    got = cuconv.conv_nd(device.put(x), device.put(weight), groups=counts[1])
    np.testing.assert_array_equal(device.get(got), want)


@pytest.mark.parametrize("counts", LAYERS, ids=str)
def test_lookup_layers(device, counts):
    x, weight, want = layer(*counts, "int8")
    values = np.arange(256).astype("int8").astype("int16")
    table = np.outer(values, values)
    got = cuconv.lut_conv(device.put(x), device.put(weight), table, groups=counts[1])
    np.testing.assert_array_equal(device.get(got), want)


@pytest.mark.parametrize(("clouds", "ins", "outs"), [(MANY, 1, 1), (2, MANY, 1), (2, 1, MANY)])
def test_sparse_layers(device, clouds, ins, outs):
    """Each cloud is one point, at the same site."""
    coords, batch = np.zeros((clouds, 1), "int32"), np.arange(clouds)
    kmap = cuconv.sparse_kernel_map(device.put(coords), 3, batch=device.put(batch))
    x, weights = integers(clouds, ins), integers(3, ins, outs)
    got = cuconv.sparse_conv(device.put(x), device.put(weights), kmap)
    np.testing.assert_array_equal(device.get(got), x @ weights[1])
