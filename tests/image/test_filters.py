"""The thirteen `ndimage` filters against SciPy's, which sum in float64."""

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv import ndimage
from tests.data import LAYOUTS, fewer, lay_out, layouts, random_array, seeds
from tests.image.oracle import MODES

modes = st.sampled_from(MODES)
SHAPES = [(), (1,), (9,), (5001,), (1, 1), (2, 700), (700, 2), (35, 17), (41, 301), (19, 23, 3)]
SHAPES += [(3, 33, 40), (27, 18, 70), (13, 9, 7), (6, 5, 9, 4), (25, 40, 21, 3), (3, 4, 2, 5, 6)]


def check(backend, name, x, *arguments, layout="contiguous", slack=1, scale=1, **options):
    """Integers may be off by `slack`. Floats may err by some eps of `scale` times the peak."""
    got = backend.get(getattr(ndimage, name)(lay_out(backend, x, layout), *arguments, **options))
    theirs = getattr(scipy.ndimage, name)
    want = theirs(x, *arguments, **options)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.flags.c_contiguous
    if got.dtype.kind in "biu":
        errors = abs(got.astype(float) - want)
        assert errors.max(initial=0) <= slack
        assert x.size < 1000 or (errors > 0).mean() < 0.2
    else:
        peak = max(abs(x.astype(complex)).max(initial=0), abs(options.get("cval", 0)))
        np.testing.assert_allclose(got, want, 0, 30 * np.finfo(got.dtype).eps * scale * peak)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_gaussian_on_every_kind_of_shape(backend, shape):
    for mode in "reflect", "constant":
        check(backend, "gaussian_filter", random_array(shape, "float32"), 1, mode=mode)


@fewer(0.5)
@given(data=st.data(), shape=st.sampled_from(SHAPES[1:]), layout=layouts, seed=seeds)
def test_any_gaussian(backend, data, shape, layout, seed):
    axes = data.draw(st.permutations(range(len(shape))))[: data.draw(st.integers(1, 3))]

    def each(values):
        return data.draw(st.tuples(*[values] * len(axes)))

    check(
        backend,
        "gaussian_filter",
        random_array(shape, data.draw(st.sampled_from(["float32", "float64"])), seed),
        each(st.sampled_from([0, 0.9, 1.1, 13])),
        order=each(st.sampled_from([0, 0, 1, 2])),
        mode=each(modes),
        cval=data.draw(st.sampled_from([0, 0, -2.5])),
        axes=axes,
        layout=layout,
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_mode_and_layout_of_a_volume(backend, mode, layout):
    check(backend, "gaussian_filter", random_array((27, 18, 70), "f"), 1, mode=mode, layout=layout)


@pytest.mark.parametrize(
    ("shape", "sigma", "launches"),
    [
        ((41, 301), 2, 1),
        ((19, 23, 3), (2, 2, 0), 1),
        ((27, 18, 70), 1, 1),
        ((27, 70, 9), (1, 1, 0), 1),
    ],
)
def test_two_and_three_axes_cross_memory_once(device, shape, sigma, launches):
    x = device.put(random_array(shape, "float32"))
    with cuconv.profile() as run:
        ndimage.gaussian_filter(x, sigma)
    assert [stage.name for stage in run.stages] == ["separable_filter"] * launches


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64"])
def test_integers_are_truncated_between_axes(backend, dtype):
    x = random_array((33, 45, 3), dtype) // (1 + 2**30 * (dtype == "int64"))
    check(backend, "gaussian_filter", x, (1, 1, 0), slack=2)
    check(backend, "gaussian_filter", x, 1, mode="constant", cval=7.5, axes=(1, 0), slack=2)
    check(backend, "uniform_filter", x, (3, 4, 1), slack=0)


@pytest.mark.parametrize("name", ["sobel", "prewitt", "laplace"])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("shape", [(35, 170), (9, 11, 13)], ids=str)
def test_differences(backend, name, dtype, shape):
    x, mode = random_array(shape, dtype), MODES[-len(shape) :]
    for arguments in [()] if name == "laplace" else [(0,), (-1,)]:
        check(backend, name, x, *arguments, mode=mode, slack=0, scale=4)
    check(backend, name, x, mode="constant", cval=3, slack=0, scale=4)


@pytest.mark.parametrize("name", ["gaussian_laplace", "gaussian_gradient_magnitude"])
@pytest.mark.parametrize(
    ("shape", "dtype", "sigma", "options"),
    [
        ((35, 170), "float32", 1, {}),
        ((35, 170), "float32", 1, {"mode": ["wrap", "constant"], "cval": 2}),
        ((35, 170), "float32", (11, 1), {}),
        ((35, 170), "float32", (1, 11), {"mode": "mirror"}),
        ((35, 170), "int32", 1, {"slack": 2}),
        ((35, 170), "complex64", 1, {"scale": 30}),
        ((27, 18, 70), "float32", 1, {}),
        ((27, 18, 70), "float32", 1, {"axes": (2, 0), "truncate": 2}),
        ((301,), "float64", 1, {}),
    ],
)
def test_several_derivatives(backend, name, shape, dtype, sigma, options):
    x = random_array(shape, dtype)
    check(backend, name, x // 2**17 if dtype == "int32" else x, sigma, **options)


@fewer(0.5)
@given(
    data=st.data(),
    shape=st.sampled_from([(9,), (5001,), (41, 301), (301, 9), (1100, 3), (27, 18, 70)]),
    dtype=st.sampled_from(["float32", "float32", "uint8"]),
    mode=modes,
    layout=layouts,
)
def test_any_box(backend, data, shape, dtype, mode, layout):
    sizes = [data.draw(st.sampled_from([1, 4, 31, 82, 119, 240, 961, 2222])) for _ in shape]
    origins = [data.draw(st.sampled_from([0, -(k // 2), (k - 1) // 2])) for k in sizes]
    options = {"mode": mode, "cval": data.draw(st.sampled_from([0, 5])), "origin": origins}
    x = random_array(shape, dtype)
    check(backend, "uniform_filter", x, sizes, layout=layout, slack=0, **options)


@fewer(0.5)
@given(
    data=st.data(),
    name=st.sampled_from(["correlate1d", "convolve1d"]),
    shape=st.sampled_from([(3,), (35, 170), (19, 23, 3)]),
    taps=st.sampled_from([1, 4, 5, 100]),
    mode=modes,
)
def test_any_weights_along_one_axis(backend, data, name, shape, taps, mode):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    origin = data.draw(st.integers(-(taps // 2), (taps - 1) // 2))
    x, weights = random_array(shape, "float32"), random_array(taps, "float64", 1)
    check(backend, name, x, weights, axis, mode=mode, cval=1, origin=origin, scale=taps)


@fewer(0.5)
@given(
    data=st.data(),
    name=st.sampled_from(["correlate", "convolve"]),
    shape=st.sampled_from([(9,), (35, 170), (19, 23, 3)]),
    mode=modes,
    layout=layouts,
)
def test_any_dense_weights(backend, data, name, shape, mode, layout):
    axes = sorted(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    sides = [data.draw(st.sampled_from([1, 2, 5, 14])) for _ in axes]
    origin = [data.draw(st.integers(-(k // 2), (k - 1) // 2)) for k in sides]
    x, weights = random_array(shape, "float32"), random_array(sides, "float64", 1)
    options = {"mode": mode, "cval": 2, "origin": origin, "axes": axes, "scale": weights.size}
    check(backend, name, x, weights, layout=layout, **options)


@pytest.mark.parametrize(
    ("dtype", "weights", "output"),
    [
        ("uint8", "int8", None),
        ("uint8", "float64", None),
        ("uint8", "float64", "float32"),
        ("int32", "float32", None),
        ("float64", "float64", "float32"),
        ("float32", "float64", "float64"),
        ("float32", "float64", "int16"),
        ("bool", "float64", "float32"),
        ("complex64", "float64", None),
        ("complex64", "complex128", "complex128"),
        ("float32", "complex64", None),
    ],
)
@pytest.mark.parametrize("sides", [(3, 4), (33, 4)], ids=str)
def test_dtypes(backend, dtype, weights, output, sides):
    x, h = random_array((35, 41), dtype), random_array(sides, weights, 1)
    h = h // 16 if weights == "int8" else abs(h) / (1.4 * h.size) if h.dtype.kind == "f" else h
    options = {"output": output, "mode": "constant", "cval": 1 + 2j if x.dtype.kind == "c" else 2}
    if output == "complex128":  # SciPy rounds one of the four products to the input's dtype.
        options["scale"] = 2**29
    check(backend, "correlate", x, h, **{"scale": 9} | options)
    check(backend, "convolve1d", x, h[0], 0, **options)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_are_summed_in_float32(backend, dtype):
    pytest.importorskip("ml_dtypes")
    if dtype == "bfloat16" and backend.name == "gpu":
        pytest.skip("the back end's arrays have no bfloat16")
    x = (300 * random_array((9, 11, 13), "float32")).astype(dtype)
    for name in "gaussian_filter", "gaussian_gradient_magnitude":
        got = backend.get(getattr(ndimage, name)(backend.put(x), 0.5))
        assert got.dtype == x.dtype
        want = getattr(scipy.ndimage, name)(x.astype(float), 0.5)
        np.testing.assert_allclose(got.astype(float), want, 2**-8, 1e-3)


def test_bools_and_complex_outputs_of_real_inputs(backend):
    mask = random_array((35, 41), "bool")
    check(backend, "sobel", mask, output=np.int16, slack=0)
    for name, arguments in ("sobel", ()), ("convolve", (np.ones((3, 3)),)):
        got = backend.get(getattr(ndimage, name)(backend.put(mask), *arguments))
        want = getattr(scipy.ndimage, name)(mask, *arguments)
        np.testing.assert_array_equal(got, want.view("uint8") != 0, strict=True)
    x = random_array((35, 41), "float32")
    for name, argument in ("gaussian_filter", 1), ("convolve", np.ones((3, 3))):
        got = backend.get(getattr(ndimage, name)(backend.put(x), argument, output=np.complex64))
        np.testing.assert_allclose(got, getattr(scipy.ndimage, name)(x, argument) + 0j, 0, 1e-5)


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("gaussian_filter", 1),
        ("gaussian_laplace", (1, 11)),
        ("uniform_filter", (90, 90)),
        ("correlate", np.eye(3)),
    ],
)
def test_the_output_may_be_strided_or_the_input(backend, name, argument):
    x = random_array((35, 170), "float32")
    want = getattr(scipy.ndimage, name)(x, argument)
    for layout in LAYOUTS:
        target, same = lay_out(backend, 0 * x, layout), lay_out(backend, x, layout)
        assert getattr(ndimage, name)(backend.put(x), argument, output=target) is target
        getattr(ndimage, name)(same, argument, output=same)
        for got in target, same:
            np.testing.assert_allclose(backend.get(got), want, 0, 1e-5)


def test_empty_arrays(backend):
    x = backend.put(np.zeros((3, 0, 2), "float32"))
    for y in ndimage.uniform_filter(x), ndimage.sobel(x), ndimage.convolve(x, np.ones((2, 2, 2))):
        assert backend.get(y).shape == (3, 0, 2)


def test_weights_on_a_gpu_take_the_call_there(device):
    x, weights = random_array((5, 9), "float32"), np.array([1.0, 2, 4])
    want = scipy.ndimage.correlate1d(x, weights)
    for got in (
        ndimage.correlate1d(x, device.put(weights)),
        ndimage.correlate(x, device.put(weights[None])),
    ):
        np.testing.assert_allclose(device.get(got), want, 0, 1e-5)


def test_a_new_sigma_or_size_of_image_shares_the_program(device):
    from cuconv._image.separable import SEPARABLE

    SEPARABLE.calls.clear()
    for sigma, n in (1.0, 200), (1.05, 201), (0.95, 230):
        check(device, "gaussian_filter", random_array((n - 100, n), "float32"), sigma)
    assert len({call.binding for call in SEPARABLE.calls.values()}) == 1
