"""Random operands on the GPU."""

from typing import Any

import cupy


def random_array(shape: tuple[int, ...], dtype: str, seed: int = 0) -> Any:
    rng = cupy.random.default_rng(seed)
    kind = cupy.dtype(dtype).kind
    if kind in "iu":  # Small enough that no sum wraps, so every peer can be checked.
        return rng.integers(-100, 100, shape).astype(dtype)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if kind == "c" else values).astype(dtype)
