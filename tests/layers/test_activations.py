"""Every plan applies `activation`, and a wrong one is refused."""

from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import cuconv
from tests.backends import EMULATED
from tests.layers import oracle
from tests.layers.cases import forced, operands

FUNCTIONS = {
    "relu": lambda y: np.maximum(y, 0),
    "silu": lambda y: y / (1 + np.exp(-y)),
    "gelu": lambda y: y * scipy.special.erfc(-y / 2**0.5) / 2,
    ("leaky_relu", -0.3): lambda y: np.where(y < 0, -0.3 * y, y),
}


def check(backend, activation, x_shape, weight_shape, dtype, transposing=False, **options):
    arrays = operands(x_shape, weight_shape, dtype, transposing=transposing, **options)
    function = cuconv.conv_transpose_nd if transposing else cuconv.conv_nd
    y = backend.get(function(*map(backend.put, arrays), activation=activation, **options))
    x, weight, bias = (each.astype(float) for each in arrays)
    sums = (oracle.transposed if transposing else oracle.forward)(x, weight, **options) + bias[
        :, None
    ]
    eps = float(ml_dtypes.finfo(dtype).eps)
    noise = 20 * min(eps, np.finfo("float32").eps) * abs(sums).max()
    assert y.dtype == dtype
    np.testing.assert_allclose(y.astype(float), FUNCTIONS[activation](sums), eps, noise)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "float64"])
@pytest.mark.parametrize("activation", FUNCTIONS, ids=str)
def test_a_short_depthwise_layer_takes_one_launch(backend, activation, dtype):
    with cuconv.profile() as run:
        check(backend, activation, (2, 3, 64), (3, 1, 4), dtype, padding="causal", groups=3)
    assert len(run.stages) == 1


@pytest.mark.parametrize(
    ("kernel", "activation", "weight_shape", "dtype", "options"),
    [
        ("implicit_gemm", "gelu", (9, 12, 3), "float32", {}),
        ("overlap_save", "silu", (12, 1, 40), "float16", {"groups": 12}),
        (None, ("leaky_relu", -0.3), (12, 2, 2), "float32", {"transposing": True, "stride": 3}),
        (None, ("leaky_relu", -0.3), (12, 1, 8), "float32", {"transposing": True, "stride": 4}),
    ],
)
def test_other_plans_apply_it_once(backend, kernel, activation, weight_shape, dtype, options):
    with forced(kernel) if kernel and backend.name != "cpu" else nullcontext():
        check(backend, activation, (2, 12, 70), weight_shape, dtype, **options)


@pytest.mark.parametrize("activation", FUNCTIONS, ids=str)
def test_extreme_sums(backend, activation):
    x = backend.put(np.array([[np.nan, np.inf, 1e30, -1e30]]))
    y = backend.get(cuconv.conv_nd(x, [[[1.0]]], activation=activation))
    last = 3e29 if isinstance(activation, tuple) else 0
    np.testing.assert_allclose(y, [[np.nan, np.inf, 1e30, last]])


@pytest.mark.parametrize(
    ("activation", "dtype", "error", "message"),
    [
        ("tanh", "float32", ValueError, "activation must be .*'silu'.* got activation='tanh'"),
        ("leaky_relu", "float32", ValueError, r"\('leaky_relu', slope\)"),
        (("leaky_relu", np.nan), "float32", ValueError, "finite slope"),
        (("relu", 0.1), "float32", ValueError, "activation must be"),
        ("relu", "int8", TypeError, "activation='relu' needs real floats.* int8"),
        ("silu", "complex64", TypeError, "activation='silu' needs real floats.* complex64"),
    ],
)
def test_a_wrong_activation_is_refused(activation, dtype, error, message):
    x = EMULATED.put(np.ones((1, 1, 3), dtype))
    for function in cuconv.conv_nd, cuconv.conv_transpose_nd:
        with cuconv.profile() as run, pytest.raises(error, match=message):
            function(x, x, activation=activation)
        assert not run.stages
