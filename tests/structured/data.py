"""Data as instruments give them, and the check of each output against its own window."""

import numpy as np
from hypothesis import strategies as st
from ml_dtypes import finfo

from tests.data import random_array

STRUCTURES = "silences", "markers", "offset", "decay", "steps", "spikes", "tone"
structures = st.sampled_from(STRUCTURES)
# Where the largest sample and the largest tap lie, in octaves from an end of the dtype's range.
scales = st.sampled_from(
    [None, None, (-1, 15), (12, -14), (30, None), (-14, None), (None, 30), (-40, 40)]
)


def structured_array(shape, dtype, structure, seed=0):
    """Of size about 1, but for its outliers."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    x = random_array(shape, complex if dtype.kind == "c" else float, seed)
    # This rises from 0 to nearly 1 along the diagonal, so stretches and slopes cross every axis.
    ramp = sum(np.indices(x.shape)) / sum(x.shape)
    stretch = (ramp * rng.integers(2, 9) + rng.random()).astype(int)
    decades = 4 if dtype.name == "float16" else 20
    if structure == "silences":
        x *= stretch % 2
    elif structure == "markers":
        x.flat[rng.integers(x.size, size=2)] = -(10.0 ** rng.integers(3, decades + 1, 2))
    elif structure == "offset":
        x += 1000
    elif structure == "decay":
        x *= 10.0 ** (-decades * ramp)
    elif structure == "steps":
        x *= 10.0 ** -rng.integers(0, decades + 1, 10)[stretch]
    elif structure == "spikes":
        x *= rng.random(x.shape) < 3 / x.size**0.8
    else:  # A transform concentrates the error of a tone. Its faint stretches just count as loud.
        x = np.cos(ramp * sum(x.shape) * np.pi / 8) * np.where(stretch % 2, 1, 2.0**-6.9)
    return x.astype(dtype)


def at_scale(scale, *arrays):
    """The samples and the taps, moved by powers of two as one of `scales` says."""
    return [_moved(*pair) for pair in zip(arrays, scale or (None, None), strict=True)]


def _moved(array, octaves):
    held = finfo(array.dtype)
    if octaves is None or held.maxexp < 100:
        return array
    wide = array.astype(np.clongdouble if array.dtype.kind == "c" else np.longdouble)
    wanted = (held.maxexp if octaves < 0 else held.minexp) + octaves
    wide *= np.longdouble(2) ** (wanted - np.frexp(abs(wide).max())[1])
    for part in (wide.real, wide.imag) if array.dtype.kind == "c" else (wide,):
        part[abs(part) < float(held.tiny)] = 0  # A GPU flushes subnormal numbers.
    return wide.astype(array.dtype)


def operands(x_shape, h_shape, dtype, structure, scale, seed):
    """Their largest product is an ordinary number, and so is a sum of thousands of them."""
    x, h = structured_array(x_shape, dtype, structure, seed), random_array(h_shape, dtype, seed + 1)
    if scale and scale[0] is None:
        x = x / max(abs(x).max(), 1)
    return at_scale(scale, x, h)


def wide(array):
    return array.astype(np.clongdouble if array.dtype.kind == "c" else np.longdouble)


def assert_within(got, want, sizes, split):
    """Each error is at most `split` times eps times its own size, and nothing where that is 0."""
    held = finfo(got.dtype)
    eps = min(float(held.eps), float(np.finfo("float32").eps))  # 16-bit sums are taken in float32.
    bound = split * eps * sizes + float(held.eps) * abs(want)
    bound += split * np.longdouble(held.tiny) * (sizes > 0)  # Products may underflow.
    assert got.shape == want.shape
    wrong = ~(abs(wide(got) - want) <= bound)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} wrong, first at {np.argwhere(wrong)[0]}"
