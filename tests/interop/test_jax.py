"""Calls under `jit`, `vmap` and `grad`."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest

import cuconv
from cuconv import ndimage, signal, volterra
from tests.data import random_array
from tests.interop.kinds import BIAS, COORDS, PLACES, TABLE, TAPS, TERMS, WEIGHT, JaxArrays, floats

jax = pytest.importorskip("jax")
check_grads = pytest.importorskip("jax.test_util").check_grads
pytestmark = pytest.mark.parametrize("place", PLACES)

KMAP = cuconv.sparse_kernel_map(COORDS, 3)
SOS = signal.butter(2, 0.3, output="sos")
LOOKUP = {"encoding": "twos_complement", "inv_scale": (30, [20, 40, 60])}
# Each has a function, and the shapes of its arguments.
CALLS = {
    "convolve": (partial(cuconv.convolve, mode="same", boundary="edge"), (20,), (4,)),
    "scalars": (cuconv.convolve, (), ()),
    "correlate2d": (lambda x: cuconv.correlate2d(x, [[1, 2]]), (4, 5)),
    "Filter": (cuconv.Filter(TAPS), (20,)),
    "upfirdn": (partial(cuconv.upfirdn, up=2, down=3), (5,), (2, 20)),
    "resample_poly": (lambda x: cuconv.resample_poly(x, 3, 2, padtype="median"), (20, 2)),
    "resample_poly by 1": (lambda x: cuconv.resample_poly(x, 2, 2), (20,)),
    "sosfilt": (lambda x, zi: signal.sosfilt(SOS, x, zi=zi), (20,), (1, 2)),
    "filtfilt": (partial(signal.filtfilt, [1, 1], [2, -1]), (20,)),
    "decimate": (partial(signal.decimate, q=2), (40,)),
    "savgol_filter": (lambda x: signal.savgol_filter(x, 5, 2), (20,)),
    "gaussian_filter": (partial(ndimage.gaussian_filter, sigma=1), (9, 8)),
    "ndimage.convolve": (ndimage.convolve, (9, 8), (3, 2)),
    "match_template": (cuconv.match_template, (9, 8), (3, 2)),
    "nanconvolve": (lambda x, kernel: cuconv.nanconvolve(x, 1 + kernel**2), (9, 8), (3, 2)),
    "conv_nd": (lambda x, y: cuconv.conv_nd(x, WEIGHT, BIAS, residual=y), (2, 3, 10), (2, 3, 9)),
    "one sample": (partial(cuconv.conv_nd, activation="relu"), (3, 10), (4, 3, 2)),
    "empty batch": (cuconv.conv_nd, (0, 3, 10), (4, 3, 2)),
    "conv_transpose_nd": (partial(cuconv.conv_transpose_nd, stride=2), (2, 3, 5), (3, 2, 3), (2,)),
    "volterra_convolve": (lambda x, k: cuconv.volterra_convolve(x, [1, None, k]), (20,), (3, 2)),
    "Model": (volterra.Model(TERMS, TAPS), (20,)),
    "lut_conv": (lambda x, w: cuconv.lut_conv(x, w, TABLE, **LOOKUP), (3, 9), (3, 3, 2)),
    "sparse_conv": (lambda x, w: cuconv.sparse_conv(x, w, KMAP), (5, 3), (3, 3, 3, 2)),
}


def assert_all_close(kind, results, wanted):
    for got, want in zip(jax.tree.leaves(results), jax.tree.leaves(wanted), strict=True):
        got, want = kind.get(got), np.asarray(want, jax.dtypes.canonicalize_dtype(want.dtype))
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", CALLS)
def test_jit_and_vmap_give_numpys_results(place, name):
    (function, *shapes), kind = CALLS[name], JaxArrays(place)
    stacks = [floats(2, *shape, seed=n) for n, shape in enumerate(shapes)]
    firsts = [each[0] for each in stacks]
    with jax.default_device(kind.device):
        assert_all_close(kind, jax.jit(function)(*map(kind.put, firsts)), function(*firsts))
        for mapped in {1, len(shapes)}:
            axes = [0] * mapped + [None] * (len(shapes) - mapped)
            members = [function(*(s[i] for s in stacks[:mapped]), *firsts[mapped:]) for i in (0, 1)]
            given = map(kind.put, [*stacks[:mapped], *firsts[mapped:]])
            got = jax.jit(jax.vmap(function, tuple(axes)))(*given)
            assert_all_close(kind, got, jax.tree.map(lambda *each: np.stack(each), *members))


def test_a_call_is_ordered_with_the_work_around_it(place):
    kind = JaxArrays(place)
    side = 2048 if place == "cuda" else 64

    def step(x, _):
        return cuconv.convolve(x @ jax.numpy.eye(side), np.ones((1, 1), "float32")) + 1, None

    y = jax.jit(lambda x: jax.lax.scan(step, x, length=9)[0])(
        kind.put(np.zeros((side, side), "f4"))
    )
    np.testing.assert_array_equal(kind.get(y), 9)


def test_bfloat16_is_traced_too(place):
    kind, x = JaxArrays(place), np.ones((2, 8, 5), ml_dtypes.bfloat16)
    y = kind.get(jax.jit(cuconv.conv_nd)(kind.put(x), kind.put(x)))
    np.testing.assert_array_equal(y, np.full((2, 2, 1), 40, x.dtype), strict=True)


def _series(mode, **options):
    return lambda x, k0, k1, k3: cuconv.volterra_convolve(x, [k0, k1, None, k3], mode, **options)


GRADIENTS = {
    "convolve": (partial(cuconv.convolve, mode="same", axes=0, fillvalue=2), (9, 2), (4,)),
    "convolve bank": (partial(cuconv.convolve, axes=1, boundary="symm"), (1, 3), (2, 5)),
    "correlate": (partial(cuconv.correlate, max_lag=(1, 0)), (3, 2), (4, 5)),
    "conv_nd": (
        partial(cuconv.conv_nd, stride=2, padding="same"),
        (2, 2, 5, 4),
        (3, 2, 2, 3),
        (3,),
    ),
    "conv_nd reflected": (
        partial(cuconv.conv_nd, padding=((2, 1),), groups=2, padding_mode="reflect"),
        *((2, 5), (4, 1, 3)),
    ),
    "conv_nd activated": (
        lambda x, w, y: cuconv.conv_nd(x, w, activation="gelu", residual=y),
        *((2, 2, 5), (3, 2, 3), (2, 3, 3)),
    ),
    "conv_transpose_nd": (
        partial(cuconv.conv_transpose_nd, stride=2, padding=1),
        (2, 2, 4),
        (2, 3, 3),
    ),
    "volterra_convolve": (_series("same"), (2, 7), (), (5,), (2, 3, 2)),
    "volterra_convolve band": (_series("valid", band=2, axis=0), (7, 2), (), (2,), (3, 3, 3)),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_check_grads(place, name):
    (function, *shapes), kind = GRADIENTS[name], JaxArrays(place)
    with jax.enable_x64(True), jax.default_device(kind.device):
        for dtype in ["float64"] if "activated" in name else ["float64", "complex128"]:
            given = [kind.put(random_array(shape, dtype, n)) for n, shape in enumerate(shapes)]
            check_grads(jax.jit(function) if dtype == "float64" else function, given, 1, ["rev"])


def test_the_gradients_of_each_sample(place):
    kind, x = JaxArrays(place), floats(4, 3, 10)

    def loss(weight, x):
        return (cuconv.conv_nd(x, weight) ** 2).sum()

    got = jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(kind.put(WEIGHT), kind.put(x))
    windows = np.lib.stride_tricks.sliding_window_view(x, 9, axis=2)
    assert_all_close(kind, got, 2 * np.einsum("bon,bckn->bock", cuconv.conv_nd(x, WEIGHT), windows))


def test_what_cannot_be_traced_or_differentiated_raises(place):
    x = JaxArrays(place).put(TAPS)
    with pytest.raises(ValueError, match="JVP"):
        jax.grad(lambda x: signal.savgol_filter(x, 3, 1).sum())(x)
    with pytest.raises(TypeError, match="b is being traced"):
        jax.jit(lambda b: signal.lfilter(b, 1.0, x))(x)
    with pytest.raises(ValueError, match="same dimensionality"):
        jax.jit(lambda x: cuconv.convolve(x, x[None]))(x)
