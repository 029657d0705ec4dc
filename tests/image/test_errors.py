"""A bad argument is named before any work."""

import numpy as np
import pytest

import cuconv
from cuconv import ndimage

EYE = np.eye(3)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "error", "text"),
    [
        ("gaussian_filter", (-1,), {}, ValueError, "sigma must be .* got -1"),
        ("gaussian_filter", ([1, np.nan],), {}, ValueError, "sigma must be finite"),
        ("gaussian_laplace", (-1,), {}, ValueError, "sigma must be"),
        ("gaussian_filter", ([1, 2, 3],), {}, RuntimeError, r"sigma=\(1, 2, 3\) for 2 axes"),
        ("gaussian_filter", (1, -1), {}, ValueError, "order must be non-negative"),
        ("gaussian_filter", (1,), {"truncate": -1}, ValueError, "truncate"),
        ("gaussian_filter", (1,), {"radius": 1.5}, ValueError, "radius=1.5"),
        ("gaussian_filter", (1,), {"mode": "same"}, RuntimeError, "mode='same'"),
        ("gaussian_filter", (1,), {"axes": (0, -2)}, ValueError, "axes must be unique"),
        ("gaussian_filter", (1,), {"axes": 2}, ValueError, "axis: 2 is out of range"),
        ("gaussian_filter", (1,), {"cval": 1j}, ValueError, "cval=1j"),
        ("gaussian_filter", (1,), {"cval": "0"}, TypeError, "cval must be one number"),
        ("gaussian_filter1d", (1, 2), {}, np.exceptions.AxisError, "axis 2"),
        ("uniform_filter", (4,), {"origin": 2}, ValueError, "origin <= 1 .* got origin=2"),
        ("uniform_filter", (-4,), {}, RuntimeError, "size=-4"),
        ("uniform_filter1d", (0,), {}, RuntimeError, "size=0"),
        ("sobel", (), {"mode": ["wrap"]}, RuntimeError, r"mode=\('wrap',\) for 2 axes"),
        ("correlate", (EYE,), {"origin": [0, -2]}, ValueError, "origin=-2"),
        ("correlate", (EYE[0],), {}, RuntimeError, r"weights of shape \(3,\)"),
        ("correlate", (EYE,), {"mode": ["wrap"] * 2}, RuntimeError, "sequence of modes"),
        ("correlate", (1j * EYE,), {}, RuntimeError, "output must have complex dtype"),
        ("correlate1d", (EYE,), {}, RuntimeError, "weights must be 1-D"),
        ("convolve1d", (["a"],), {}, RuntimeError, "weights has dtype"),
    ],
)
def test_the_output_is_untouched(backend, name, arguments, options, error, text):
    x, output = backend.put(np.ones((4, 5))), backend.put(np.full((4, 5), 7.0))
    with cuconv.profile() as run, pytest.raises(error, match=text):
        getattr(ndimage, name)(x, *arguments, output=output, **options)
    assert not run.stages
    assert (backend.get(output) == 7).all()


def test_an_output_of_another_shape(backend):
    with pytest.raises(RuntimeError, match=r"output shape not correct: it is \(5, 4\)"):
        ndimage.laplace(backend.put(np.ones((4, 5))), backend.put(np.ones((5, 4))))


@pytest.mark.parametrize(
    ("function", "h", "options", "error", "text"),
    [
        (cuconv.match_template, np.ones((2, 6)), {}, ValueError, r"template of shape \(2, 6\)"),
        (cuconv.match_template, np.ones(2), {}, ValueError, "template must have as many axes"),
        (cuconv.match_template, np.ones((0, 2)), {}, ValueError, "template is empty"),
        (cuconv.match_template, 1j * EYE, {}, TypeError, "template has dtype complex128"),
        (cuconv.match_template, EYE, {"mode": "mean"}, ValueError, "mode='mean'"),
        (cuconv.match_template, EYE, {"constant_values": [1, 2]}, ValueError, "constant_values"),
        (cuconv.match_template, EYE, {"axes": 1}, ValueError, "axis 0 is not in axes"),
        (cuconv.nanconvolve, EYE, {"boundary": "extend"}, ValueError, "boundary='extend'"),
        (cuconv.nanconvolve, EYE, {"fillvalue": 1j}, ValueError, "fillvalue=1j"),
        (cuconv.nanconvolve, np.ma.masked_equal(EYE, 0), {}, ValueError, "kernel has masked"),
    ],
)
def test_the_other_functions(backend, function, h, options, error, text):
    with cuconv.profile() as run, pytest.raises(error, match=text):
        function(backend.put(np.ones((4, 5))), h, **options)
    assert not run.stages


def test_a_masked_image_is_pointed_to_nanconvolve():
    with pytest.raises(ValueError, match="nanconvolve leaves them out"):
        ndimage.gaussian_filter(np.ma.masked_equal(EYE, 0), 1)
