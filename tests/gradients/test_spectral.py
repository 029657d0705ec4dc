"""The gradient of a long filter by a sum of spectra, against one plain sum for each tap."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import cuconv
from cuconv._layers.gradient import gradients
from cuconv._layers.problem import checked_options
from cuconv._planning.op import forget_plans
from cuconv._signal.algorithms import spectral_gradient
from cuconv._signal.gradient import filter_gradient
from tests.backends import EMULATED
from tests.data import fewer, lay_out, layouts, random_array, seeds
from tests.gradients.cases import SMALL
from tests.structured.data import (
    assert_within,
    at_scale,
    scales,
    structured_array,
    structures,
    wide,
)

# The samples, the taps, and the padding before and after.
CUTS = [(500, 500, 499, 0), (2100, 100, 99, 0), (900, 801, 400, 400), (900, 300, 0, 0)]
cuts = st.sampled_from(CUTS)


@pytest.fixture(params=[(512,), (2048,)], ids=str)
def sizes(request, monkeypatch):
    """Small transforms make pieces and segments of small problems."""
    monkeypatch.setattr(spectral_gradient, "_SIZES", request.param)
    monkeypatch.setattr(spectral_gradient, "_SAMPLE_PRODUCTS", 0)
    forget_plans()
    yield
    forget_plans()


def by_layer(backend, x, g, taps, before, after, layout="contiguous"):
    options = checked_options(False, 1, ((before, after),), 0, 1, x.shape[1], "zeros", "fp32")
    arrays = (
        lay_out(backend, each, layout) for each in (g, x, np.ones((g.shape[1], 1, taps), x.dtype))
    )
    with cuconv.profile() as run:
        dw = gradients(*arrays, options, (False, True, False))[1]
    assert run.stages[-2].name == "spectral_gradient"
    return backend.get(dw)[:, 0]


def windows_of(x, outputs, before, after):
    """As (member, channel, tap, output)."""
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (before, after)]), outputs, 2)


def assert_is_local(dw, x, g, before, after, eps_count):
    windows = windows_of(wide(x), g.shape[2], before, after)
    want = np.einsum(
        "bcji,bci->cj", np.broadcast_to(windows, (*g.shape[:2], *windows.shape[2:])), wide(g)
    )
    peaks = windows_of(abs(x.astype(float)), g.shape[2], before, after).max((0, 3))
    assert_within(dw, want, peaks * abs(wide(g)).sum((0, 2))[:, None], eps_count)


@pytest.mark.usefixtures("sizes")
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "float32", "float64"])
@fewer(0.15)
@given(cut=cuts, channels=st.sampled_from([(2, 2), (1, 2)]), layout=layouts)
def test_noise(device, dtype, cut, channels, layout):
    if dtype == "float64" and spectral_gradient._SIZES == (2048,) and device.limits.capability < 80:
        pytest.skip("this transform needs more shared memory")
    n, taps, before, after = cut
    x = random_array((3, channels[0], n), dtype)
    g = random_array((3, channels[1], before + n + after - taps + 1), dtype, 1)
    dw = by_layer(SMALL if device is EMULATED else device, x, g, taps, before, after, layout)
    assert_is_local(dw, x, g, before, after, 8)


@pytest.mark.usefixtures("sizes")
@fewer(0.6)
@given(cut=cuts, structure=structures, scale=scales, seed=seeds)
def test_each_tap_is_as_accurate_as_its_window(device, cut, structure, scale, seed):
    n, taps, before, after = cut
    x = structured_array((2, 1, n), "float32", structure, seed)[..., :: (-1) ** seed]
    g = random_array((2, 1, before + n + after - taps + 1), "float32", seed)
    x, g = at_scale(scale, x / max(abs(x).max(), 1) if scale else x, g)
    dw = by_layer(SMALL if device is EMULATED and seed % 3 else device, x, g, taps, before, after)
    assert_is_local(dw, x, g, before, after, 2**12)


@pytest.mark.usefixtures("sizes")
@fewer(0.4)
@given(cut=cuts, counts=st.sampled_from([(1, 0), (0, 1), (2, 2), (300, 0), (0, 300)]), seed=seeds)
def test_values_that_are_not_finite_give_what_a_plain_sum_would(device, cut, counts, seed):
    (n, taps, before, after), rng = cut, np.random.default_rng(seed)
    x, g = (random_array((2, 1, m), "float32", m) for m in (n, before + n + after - taps + 1))
    for array, count in zip((x, g), counts, strict=True):
        array.flat[rng.integers(array.size, size=count)] = rng.choice([np.nan, np.inf, -np.inf])
    with np.errstate(invalid="ignore"):
        products = windows_of(x.astype(float), g.shape[2], before, after) * g[:, :, None]
        present = windows_of(np.ones(x.shape, bool), g.shape[2], before, after)
        padded, clipped = products.sum((0, 3)), products.sum((0, 3), where=present)
    np.testing.assert_allclose(by_layer(device, x, g, taps, before, after), padded, 0, 1e-3)
    # A layer multiplies its zero padding, and a convolution does not.
    firsts = None, None, taps - 1 - before
    dh = filter_gradient(device.put(g), device.put(x), (1, 1, taps), firsts, "auto")
    np.testing.assert_allclose(device.get(dh)[0, :, ::-1], clipped, 0, 1e-3)
