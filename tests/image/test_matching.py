"""`match_template` against plain windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from tests.data import fewer, lay_out, layouts, random_array, seeds
from tests.image import oracle

TOLERANCES = {"float32": 1e-3, "float64": 1e-9}


def check(backend, image, template, want=None, layout="contiguous", **options):
    got = cuconv.match_template(lay_out(backend, image, layout), backend.put(template), **options)
    got, want = backend.get(got), oracle.match(image, template) if want is None else want
    assert got.dtype == ("float32" if image.dtype.itemsize < 4 or image.dtype == "f" else "float64")
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want.astype(float), 0, TOLERANCES[got.dtype.name])
    assert not (abs(got) > 1).any()
    return got


SHAPES = [
    ((1,), (1,)),
    ((700,), (2,)),
    ((3001,), (250,)),
    ((3001,), (1500,)),
    ((41, 90), (9, 17)),
    ((41, 90), (41, 90)),
    ((41, 90), (1, 8)),
    ((520, 9), (500, 3)),
    ((11, 13, 15), (3, 4, 5)),
]


@fewer(0.5)
@given(
    shapes=st.sampled_from(SHAPES),
    dtype=st.sampled_from(["f", "f", "d"]),
    layout=layouts,
    seed=seeds,
)
def test_noise(backend, shapes, dtype, layout, seed):
    check(
        backend,
        *(random_array(each, dtype, seed + n) for n, each in enumerate(shapes)),
        layout=layout,
    )


def _structured(kind, shape, dtype):
    x, limits = random_array(shape, dtype), np.finfo(dtype)
    flat, late = x.reshape(-1), np.arange(shape[-1]) > shape[-1] * 0.6
    match kind:
        case "level":
            x += 1e-2 / limits.eps
        case "tiny":
            x *= limits.tiny * 1e8
        case "huge":
            x *= limits.max / 10
        case "spike":
            flat[x.size // 3] = 1e7
        case "marker":
            x[..., late] = -limits.max
        case "loud":
            x[..., late] *= 1e9
        case "quiet":
            x[..., late] *= limits.tiny * 1e8
        case "step":
            x[..., late] += 1e6
        case "ramp":
            x += np.linspace(0, 1e6, shape[-1])
        case "sparse":
            x *= (x > 2.7) * 1e-25
        case "nearly flat":
            x[...] = np.where(x > 2.7, 1 + limits.eps, 1)
        case "not finite":
            flat[x.size // 3], flat[x.size * 5 // 6] = np.nan, np.inf
    return x


KINDS = ["level", "tiny", "huge", "spike", "marker", "loud", "quiet", "step", "ramp", "sparse"]


@pytest.mark.parametrize("kind", [*KINDS, "nearly flat", "not finite"])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_levels_gains_and_outliers(backend, kind, dtype):
    for shape, sides in ((3001,), (250,)), ((41, 90), (9, 17)):
        x = _structured(kind, shape, dtype)
        want = oracle.match(x, template := random_array(sides, dtype, 1) + 50)
        got = check(backend, x, template, want)
        np.testing.assert_array_equal(got[want == 0], 0)


def test_a_long_template_after_a_spike(backend):
    x = _structured("spike", (3001,), "float32")
    assert check(backend, x, x[1400:2900])[1400] > 0.999


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16"])
def test_a_patch_is_found_in_other_dtypes(backend, dtype):
    x = random_array((41, 90), dtype)
    assert check(backend, x, x[20:29, 33:50]).argmax() == 20 * 74 + 33


@pytest.mark.parametrize("value", [0, 3.7, np.nan, np.inf])
def test_a_flat_template_scores_zero_and_one_that_is_not_finite_nan(backend, value):
    x = _structured("marker", (41, 90), "float32")
    want = np.full((33, 74), 0 if np.isfinite(value) else np.nan)
    np.testing.assert_array_equal(check(backend, x, np.full((9, 17), value, "float32"), want), want)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_padding_puts_the_centre_on_each_pixel(backend, mode):
    x, template = random_array((41, 90), "uint8"), random_array((8, 17), "float32")
    want = oracle.match(oracle.padded(x, [(4, 3), (8, 8)], mode, 0.5), template)
    check(backend, x, template, want, pad_input=True, mode=mode, constant_values=0.5)


def test_other_axes_broadcast(backend):
    x = random_array((1, 700, 3), "float32") * np.array([1e-9, 1, 1e9], "float32")
    bank = random_array((2, 20, 3), "float32", 1)
    want = np.array([[oracle.match(x[0, :, c], each[:, c]) for c in range(3)] for each in bank])
    check(backend, x, bank, want.swapaxes(1, 2), axes=1)
    want = [oracle.match(x[0, :, c], bank[0, :, 0]) for c in range(3)]
    check(backend, x[0], bank[0, :, 0], np.transpose(want), axes=0)


def test_out_may_be_strided(backend):
    x, out = random_array((41, 90), "float32"), lay_out(backend, np.zeros((33, 74), "f"), "sliced")
    assert cuconv.match_template(backend.put(x), x[:9, :17], out=out) is out
    np.testing.assert_allclose(backend.get(out), oracle.match(x, x[:9, :17]).astype(float), 0, 1e-5)
