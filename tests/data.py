"""Random arrays, their layouts, and Hypothesis strategies that every family uses."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

LAYOUTS = ("contiguous", "sliced", "reversed", "transposed", "shifted")

seeds = st.integers(0, 2**32 - 1)
layouts = st.sampled_from(LAYOUTS[:1] * 3 + LAYOUTS)


def fewer(fraction):
    """On the emulator nearly every example compiles a kernel."""
    return settings(max_examples=max(round(settings().max_examples * fraction), 1))


def around(*sizes):
    """Lengths one below, at and one above each size."""
    return st.sampled_from(sorted({max(size + step, 1) for size in sizes for step in (-1, 0, 1)}))


def random_array(shape, dtype, seed=0):
    """Normal floats, or integers from the dtype's whole range, so that their sums wrap."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.2
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def lay_out(backend, array, layout):
    """A view on the back end that equals `array`, inside a buffer of other values."""
    if layout == "reversed":
        flip = (slice(None, None, -1),) * array.ndim
        return backend.put(array[flip])[flip]
    if layout == "transposed":
        return backend.put(array.T).T
    if layout == "contiguous":
        return backend.put(array)
    step = 2 if layout == "sliced" else 1
    buffer = np.full([step * n + 1 for n in array.shape], 99).astype(array.dtype)
    window = (slice(1, None, step),) * array.ndim
    buffer[window] = array
    return backend.put(buffer)[window]
