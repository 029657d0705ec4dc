"""The families that sum directly are as accurate as the magnitudes in each output's own sum."""

from contextlib import nullcontext

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import cuconv
from cuconv import volterra
from cuconv._layers.gradient import gradients
from cuconv._layers.problem import checked_options
from cuconv._primitives.gemm import Tile
from cuconv._signal.gradient import filter_gradient
from tests.backends import CPU
from tests.data import fewer, random_array, seeds
from tests.gradients import test_layers as layer_gradients
from tests.layers import cases as layers
from tests.layers.test_accuracy import WAYS
from tests.lut import cases as lut
from tests.lut.oracle import reference
from tests.resample.cases import tiled
from tests.sparse.cases import METHODS, random_cloud
from tests.sparse.oracle import by_neighbors
from tests.structured.data import (
    assert_within,
    operands,
    scales,
    structured_array,
    structures,
    wide,
)
from tests.volterra.cases import assert_follows_loops

LARGEST = np.finfo("float32").max
non_finite = st.sampled_from([np.nan, np.inf, -np.inf])


def assert_follows(got, formula, x, h, factor=16):
    """float32 arrays, whose products and sums float64 holds to spare."""
    x, h = x.astype(float), h.astype(float)
    assert_within(got, formula(x, h), formula(abs(x), abs(h)), factor)


def layer(x, weight):
    """Of (channel, sample) with no padding, one product at a time, so that NaN stays in place."""
    with np.errstate(invalid="ignore"):
        windows = sliding_window_view(x, weight.shape[2], axis=1)
        return (windows * weight[:, :, None]).sum(axis=(1, 3))


def forced_way(backend, way):
    return nullcontext() if backend is CPU else layers.forced(*WAYS[way])


@pytest.mark.parametrize("way", ["mma.sync", "warpgroups", "pipeline"])
@fewer(0.4)
@given(structure=structures, scale=scales, seed=seeds)
def test_layers(backend, way, structure, scale, seed):
    x, weight = operands((16, 60), (24, 16, 3), "float32", structure, scale, seed)
    with forced_way(backend, way):
        y = cuconv.conv_nd(backend.put(x), weight)
    assert_follows(backend.get(y), layer, x, weight)


@pytest.mark.parametrize("way", ["mma.sync", "warpgroups", "pipeline"])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_layer_holds_both_ends_of_float32(device, way, swapped):
    """Each pair of values meets in one product."""
    tiny = np.float32([1e-36, -3.3e-37, 7.7e-36, 1.1e-37, 2.345e-34, 1e-30, 1.5e-33, 9e-35])
    huge = np.float32([LARGEST, -LARGEST, LARGEST * 0.9999, 1e38, 1.234e30, 1.1e10, 33.3, 1e20])
    x, weight = np.tile((huge, tiny) if swapped else (tiny, huge), 3)
    with layers.forced(*WAYS[way]):
        y = cuconv.conv_nd(device.put(x[None]), weight[:, None, None])
    np.testing.assert_allclose(device.get(y), np.outer(wide(weight), wide(x)), rtol=5e-7)


def weight_gradient(backend, x, g, taps, groups=1):
    weight = np.zeros((g.shape[1], x.shape[1] // groups, *taps), "float32")
    options = checked_options(False, 1, 0, 0, 1, groups, "zeros", "fp32")
    arrays = map(backend.put, (g, x, weight))
    return backend.get(gradients(*arrays, options, (False, True, False))[1])


def by_weights(x, g):
    """Of one member and one axis."""
    return np.stack([layer(row[None], g[0][:, None]) for row in x[0]], axis=1)


@pytest.mark.parametrize("is_pipelined", [False, True])
@fewer(0.3)
@given(structure=structures, scale=scales, value=st.none() | non_finite, seed=seeds)
def test_a_gradient_of_weights(device, is_pipelined, structure, scale, value, seed):
    x, g = operands((1, 16, 66), (1, 16, 64), "float32", structure, None if value else scale, seed)
    if value:
        x[0, 3, 0] = g[0, 5, 40] = value
    with layer_gradients.forced(
        Tile(8, 1, 1, 8) if is_pipelined else Tile(2, 2, 2, 4), is_pipelined
    ):
        dw = weight_gradient(device, x, g, (3,))
    if value:
        want = by_weights(x.astype(float), g.astype(float))
        np.testing.assert_array_equal(*(np.where(np.isfinite(a), 0, a) for a in (dw, want)))
    else:
        assert_follows(dw, by_weights, x, g)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_an_infinity_keeps_its_sign_in_a_depthwise_gradient(backend, value):
    """Each channel has it in another row. The last run of positions repeats some of those."""
    x, g = np.ones((1, 19, 19, 4), "float32"), np.ones((1, 19, 17, 2), "float32")
    x[0, range(19), range(19), 0] = value
    want = sliding_window_view(x[0], (17, 2), (1, 2)).sum(axis=(3, 4))
    np.testing.assert_array_equal(weight_gradient(backend, x, g, (3, 3), 19)[:, 0], want)


@fewer(0.5)
@given(
    first=st.sampled_from([0, 16, 32]),
    places=st.tuples(*[st.none() | st.sampled_from([0, 1, 17, 150, -20, -1])] * 2),
    value=non_finite,
)
def test_a_nan_reaches_only_the_taps_of_a_filter_that_see_it(device, first, places, value):
    x, g = np.ones((2, 300), "float32"), np.ones((2, 332 - 2 * first), "float32")
    for array, place in zip((x, g), places, strict=True):
        if place is not None:
            array[1, place] = value
    dh = device.get(filter_gradient(device.put(g), device.put(x), (1, 33), (None, first)))
    want = sum(np.correlate(*rows, "full")[299 - first :][:33] for rows in zip(g, x, strict=True))
    np.testing.assert_array_equal(dh[0], want)


@fewer(0.5)
@given(
    factors=st.sampled_from([(3, 2), (1, 4), (7, 1)]),
    n=st.sampled_from([50, 9000]),
    structure=structures,
    scale=scales,
    seed=seeds,
)
def test_resampling(backend, factors, n, structure, scale, seed):
    x, h = operands(n, 31, "float32", structure, scale, seed)
    got = backend.get(cuconv.upfirdn(backend.put(h), backend.put(x), *factors))
    assert_follows(got, lambda x, h: scipy.signal.upfirdn(h, x, *factors), x, h)


@fewer(0.5)
@given(
    factors=st.sampled_from([(3, 2), (1, 4), (1, 1)]),
    is_tiled=st.booleans(),
    place=st.sampled_from([0, 1, 15, 30]),
    value=non_finite,
)
def test_a_nan_tap_does_not_meet_the_zeros_around_a_signal(
    backend, factors, is_tiled, place, value
):
    (up, down), is_tiled = factors, is_tiled and backend is not CPU
    x, h = np.ones(9000 if is_tiled else 20, "float32"), np.ones(31, "float32")
    h[place] = value
    want = np.zeros((len(x) - 1) * up + len(h), "float32")
    for tap in range(len(h)):
        want[tap::up][: len(x)] += h[tap] * x
    with tiled(0) if is_tiled else nullcontext():
        got = backend.get(cuconv.upfirdn(backend.put(h), backend.put(x), up, down))
    np.testing.assert_array_equal(got, want[::down])
    stream = cuconv.BlockFilter(h, up, down)
    parts = stream.push(backend.put(x[:7])), stream.push(backend.put(x[7:])), stream.flush()
    np.testing.assert_array_equal(np.concatenate([*map(backend.get, parts)]), want[::down])


@pytest.mark.parametrize("method", METHODS)
@fewer(0.3)
@given(structure=structures, scale=scales, seed=seeds)
def test_sparse_layers(backend, method, structure, scale, seed):
    x, weights = operands((60, 8), (3, 3, 8, 8), "float32", structure, scale, seed)
    kmap = cuconv.sparse_kernel_map(random_cloud(60, (12, 12)), 3)
    y = cuconv.sparse_conv(backend.put(x), weights, kmap, method=method)
    assert_follows(
        backend.get(y), lambda *arrays: by_neighbors(kmap.neighbors, *arrays), x, weights
    )


@fewer(0.5)
@given(structure=structures, level=st.sampled_from([1e-9, 1, 1e9]), seed=seeds)
def test_volterra_series(backend, structure, level, seed):
    x = structured_array(300, "float16", structure, seed).astype("float32")
    x = x / max(abs(x).max(), 1) * np.float32(level)
    terms = volterra.triangular(3, 2)
    coefficients = random_array(len(terms), float, seed) / [level ** len(t.lags) for t in terms]
    got = backend.get(volterra.Model(terms, coefficients)(backend.put(x)))
    assert_follows_loops(got, x, terms, coefficients, range(300), "float32")


@fewer(0.3)
@given(
    structure=structures,
    spoilt=st.sampled_from(["", "x", "weight", "x weight"]),
    layout=st.sampled_from(["contiguous", "channels-last"]),
    seed=seeds,
)
def test_lookup_layers_keep_nan(backend, structure, spoilt, layout, seed):
    x, weight = operands((2, 10, 7, 9), (6, 5, 3, 2), "float32", structure, None, seed)
    table, given_table = lut.analysed((1,), 256, "twos_complement")
    options = {"padding": 1, "stride": (1, 3), "groups": 2, "inv_scale": 40}
    rng, marks = np.random.default_rng(seed), [np.zeros(x.shape), np.zeros(weight.shape)]
    for name, array, mark in zip(("x", "weight"), (x, weight), marks, strict=True):
        if name in spoilt.split():
            place = rng.integers(array.size, size=2)
            array.flat[place], mark.flat[place] = np.nan, np.nan
    reached = np.isnan(cuconv.conv_nd(*marks, None, (1, 3), 1, groups=2))
    clean = np.where(np.isnan(x), 0, x), np.where(np.isnan(weight), 0, weight)
    want = np.where(
        reached, np.nan, reference(*clean, table, encoding="twos_complement", **options)
    )
    for kind in lut.kinds_on(backend):
        with kind:
            y = cuconv.lut_conv(layers.place(backend, x, layout), weight, given_table, **options)
        np.testing.assert_array_equal(backend.get(y), want)
