"""The reference for a layer's residual and activation."""

import ml_dtypes
import numpy as np
import scipy.special

ACTIVATIONS = {
    "relu": lambda y: np.maximum(y, 0),
    "silu": lambda y: y / (1 + np.exp(-y)),
    "gelu": lambda y: y * scipy.special.erfc(-y / 2**0.5) / 2,
    ("leaky_relu", -0.3): lambda y: np.where(y < 0, -0.3 * y, y),
}


def cancelling(sums, dtype):
    """A residual that leaves a little of each sum, so that a second rounding would show."""
    return (np.random.default_rng(3).standard_normal(sums.shape) / 64 - sums).astype(dtype)


def assert_finished(got, sums, activation, residual):
    """The sums are exact and include the bias. A 16-bit result is rounded only once."""
    want = sums if residual is None else sums + residual.astype(float)
    want = ACTIVATIONS[activation](want) if activation else want
    eps = float(ml_dtypes.finfo(got.dtype).eps)
    noise = 20 * min(eps, np.finfo("float32").eps) * abs(sums).max(initial=1)
    np.testing.assert_allclose(got.astype(float), want, eps, noise)
