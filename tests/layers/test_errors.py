"""Bad input is refused before any work, with its cause."""

import numpy as np
import pytest

from cuconv import conv_nd, conv_transpose_nd
from tests.backends import EMULATED
from tests.planning import no_work

X, WEIGHT = (2, 4, 8, 9), (6, 4, 3, 3)
SHAPES = r"x has shape \(.*\) and weight has shape \(.*\)"


@pytest.fixture(autouse=True)
def checks_alone():
    with no_work():
        yield


def ones(shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("function", "x", "weight", "options", "message"),
    [
        (conv_nd, X, (6, 3, 3, 3), {}, "x has 4 channels, but weight with groups=1 expects 3"),
        (conv_nd, X, WEIGHT, {"groups": 2}, "groups=2 expects 8"),
        (conv_nd, X, (6, 1, 3, 3), {"groups": 4}, "groups=4 does not divide the 6 output"),
        (conv_transpose_nd, X, WEIGHT, {}, "x has 4 channels.*expects 6"),
        (conv_transpose_nd, X, (4, 1, 3, 3), {"groups": 3}, "does not divide the 4 input"),
        (conv_nd, X, WEIGHT, {"stride": (1, 1, 1)}, r"stride=\(1, 1, 1\) has 3 items for 2"),
        (conv_nd, X, WEIGHT, {"dilation": ()}, r"dilation=\(\) has 0 items"),
        (conv_nd, X, WEIGHT, {"padding": [0, 1, 2, 3]}, "has 4 items for 2"),
        (conv_nd, X, (6, 4, 3, 12), {"padding": 1}, "spans 12 samples on spatial axis 1.*11"),
        (conv_nd, X, WEIGHT, {"dilation": 4}, "spans 9 samples on spatial axis 0.*8"),
        (conv_transpose_nd, X, (4, 1, 3, 3), {"output_padding": 1}, "less than stride=1"),
        (
            conv_transpose_nd,
            X,
            (4, 1, 3, 3),
            {"stride": 2, "dilation": 2, "output_padding": (0, 2)},
            "output_padding=2 must be less.*axis 1",
        ),
        (conv_transpose_nd, X, (4, 1, 3, 3), {"padding": 5}, "padding=5 leaves 0 outputs"),
        (conv_nd, (4, 8), (6, 4), {}, "1 to 6 spatial"),
        (conv_nd, (1,) * 9, (1,) * 9, {}, "1 to 6 spatial"),
        (conv_nd, (8, 9), WEIGHT, {}, "before its 2 spatial axes"),
        (conv_nd, (1, *X), WEIGHT, {}, "before its 2 spatial axes"),
        (conv_nd, X, (6, 4, 0, 3), {}, "at least one tap"),
        (conv_nd, X, WEIGHT, {"bias": ones(4)}, r"bias has shape \(4,\), but needs \(6,\)"),
        (conv_nd, (4, 0), (6, 4, 1), {"padding": 1, "padding_mode": "circular"}, "no samples"),
    ],
)
def test_wrong_shapes_are_shown(backend, function, x, weight, options, message):
    with pytest.raises(ValueError, match=f"{message}.*{SHAPES}"):
        function(backend.put(ones(x)), ones(weight), **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stride": 0}, ValueError, "stride must be at least 1"),
        ({"stride": 2**31}, ValueError, "below 2\\^31"),
        ({"dilation": (1, -1)}, ValueError, r"dilation must be at least 1.*\(1, -1\)"),
        ({"padding": ((0, -1), 0)}, ValueError, "padding must be at least 0"),
        ({"padding": ((1, 2, 3), 0)}, ValueError, r"an int or \(before, after\)"),
        ({"groups": 0}, ValueError, "groups must be at least 1"),
        ({"stride": 1.0}, TypeError, "stride must be an int.*1.0"),
        ({"stride": ((1, 1), 1)}, TypeError, "stride must be an int, or one int an axis"),
        ({"padding": None}, TypeError, "padding must be an int"),
        ({"groups": [1]}, TypeError, "groups must be an int;"),
        ({"padding": "full"}, ValueError, "'valid', 'same', or 'causal'; got padding='full'"),
        ({"padding_mode": "wrap"}, ValueError, "'circular'; got padding_mode='wrap'"),
        ({"precision": ["tf32"]}, ValueError, "'fp32', or 'tf32'"),
        ({"bias": ones(6, "float64")}, TypeError, "bias has dtype float64.*gives float32"),
        ({"bias": [1j] * 6}, TypeError, "bias has dtype complex128"),
        ({"padding": 2**30}, ValueError, "the output is too large"),
    ],
)
def test_wrong_options(backend, options, error, message):
    with pytest.raises(error, match=message):
        conv_nd(backend.put(ones(X)), ones(WEIGHT), **options)


@pytest.mark.parametrize("padding", ["same", ((1, 1), (1, 1))])
def test_a_transposed_layer_takes_plain_padding_only(padding):
    with pytest.raises(TypeError, match="padding must be an int, or one int an axis"):
        conv_transpose_nd(ones(X), ones((4, 1, 3, 3)), padding=padding)


@pytest.mark.parametrize(
    ("x", "weight", "message"),
    [
        ("float32", "float64", "x has dtype float32, but weight has dtype float64"),
        ("int8", "int16", "x has dtype int8, but weight has dtype int16"),
        ("bool", "bool", "x has dtype bool, which layers do not take"),
        ("int8", "bool", "weight has dtype bool"),
        ("U1", "float32", "x has dtype <U1"),
        ("object", "object", "x has dtype object"),
    ],
)
def test_wrong_dtypes(x, weight, message):
    with pytest.raises(TypeError, match=message):
        conv_nd(ones(X, x), ones(WEIGHT, weight))


@pytest.mark.parametrize("weight", [[[[0.5]]], [[[300]]]])
def test_a_list_is_not_rounded_or_wrapped_to_fit(weight):
    with pytest.raises(TypeError, match="x has dtype int8, but weight has dtype"):
        conv_nd(ones((1, 4), "int8"), weight)


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [((2, 6, 8, 9), "float32", "out has shape"), ((2, 6, 6, 7), "float64", "out has dtype")],
)
def test_a_wrong_out_is_untouched(backend, shape, dtype, message):
    out = backend.put(ones(shape, dtype))
    with pytest.raises(ValueError, match=message):
        conv_nd(ones(X), ones(WEIGHT), out=out)
    assert (backend.get(out) == 1).all()


def test_out_must_be_where_the_call_runs():
    with pytest.raises(ValueError, match="out is a host array"):
        conv_nd(ones(X), ones(WEIGHT), EMULATED.put(ones(6)), out=ones((2, 6, 6, 7)))
