"""Random operands on the GPU."""

from typing import Any

import cupy

from benchmarks.layer_cases import Layer
from benchmarks.lut_cases import LutLayer


def random_array(shape: tuple[int, ...], dtype: str, seed: int = 0) -> Any:
    rng = cupy.random.default_rng(seed)
    kind = cupy.dtype(dtype).kind
    if kind in "iu":  # Small enough that no sum wraps, so every peer can be checked.
        return rng.integers(-100, 100, shape).astype(dtype)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if kind == "c" else values).astype(dtype)


def lut_operands(case: LutLayer) -> tuple[Any, Any]:
    """x and weight, spread evenly over the codes, so that no plan gains from repeated entries."""
    rng, layer = cupy.random.default_rng(0), case.layer
    limit = 256 / case.inv_scale if case.inv_scale else 128
    x, weight = (rng.uniform(-limit, limit, shape) for shape in (layer.x_shape, layer.weight_shape))
    return x.astype(layer.dtype), weight.astype(layer.dtype)


def layer_operands(layer: Layer) -> tuple[Any, Any, Any]:
    """x, weight and bias."""

    def make(shape: tuple[int, ...], seed: int) -> Any:
        if not layer.channels_last:
            return random_array(shape, layer.dtype, seed)
        return cupy.moveaxis(
            random_array((shape[0], *shape[2:], shape[1]), layer.dtype, seed), -1, 1
        )

    problem = layer.problem
    bias = random_array(problem.shape[1:2], problem.dtype.name, 2)
    return make(layer.x_shape, 0), make(layer.weight_shape, 1), bias
