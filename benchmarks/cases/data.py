"""Random operands on the GPU."""

import math
from functools import partial
from typing import Any

import cupy

from benchmarks.cases.calls import laid_out
from benchmarks.cases.layers import Layer
from benchmarks.cases.lut import LutLayer
from benchmarks.cases.rows import ResamplingRow, SignalRow, VolterraRow


def random_array(shape: tuple[int, ...], dtype: str, seed: int = 0) -> Any:
    rng = cupy.random.default_rng(seed)
    kind = cupy.dtype(dtype).kind
    if kind in "iu":  # Small enough that no sum wraps, so every peer can be checked.
        return rng.integers(-100, 100, shape).astype(dtype)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if kind == "c" else values).astype(dtype)


def signal_operands(row: SignalRow) -> tuple[Any, Any]:
    """x and h. No sum of integers leaves their dtype, where the peers would saturate."""
    dtype, taps = cupy.dtype(row.dtype), math.prod(row.h_shape)
    rng = cupy.random.default_rng(0)

    def samples(shape: tuple[int, ...], seed: int = 0) -> Any:
        if dtype.kind == "u":  # Ones, since a peer skips taps that are zero.
            return (rng.random(shape) < (1 if seed else min(0.5, 100 / taps))).astype(dtype)
        values = random_array(shape, row.dtype, seed)
        if dtype.kind == "i" and dtype.itemsize < 4:
            return cupy.fmod(values, 4) + cupy.sign(values)
        return values

    return laid_out(samples, row.x_shape, row.is_sliced), samples(row.h_shape, 1)


def random_signal(row: ResamplingRow | VolterraRow) -> Any:
    shape = row.shape if isinstance(row, ResamplingRow) else (row.samples,)
    return laid_out(partial(random_array, dtype=row.dtype), shape, row.is_sliced)


def lut_operands(case: LutLayer, is_sliced: bool = False) -> tuple[Any, Any]:
    """x and weight, spread evenly over the codes, so that no plan gains from repeated entries."""
    rng, layer = cupy.random.default_rng(0), case.layer
    limit = 256 / case.inv_scale if case.inv_scale else 128

    def make(shape: tuple[int, ...]) -> Any:
        return rng.uniform(-limit, limit, shape).astype(layer.dtype)

    return laid_out(make, layer.x_shape, is_sliced), make(layer.weight_shape)


def layer_operands(layer: Layer, is_sliced: bool = False) -> tuple[Any, Any, Any]:
    """x, weight and bias."""
    make, problem = partial(random_array, dtype=layer.dtype), layer.problem
    x = laid_out(make, layer.x_shape, is_sliced, layer.channels_last)
    weight = laid_out(partial(make, seed=1), layer.weight_shape, False, layer.channels_last)
    return x, weight, random_array(problem.shape[1:2], problem.dtype.name, 2)


def tolerance_of(want: Any, dtype: str, rounded: bool = False) -> float:
    """For sums of a layer's products, whose operands may be `rounded` to TF32."""
    shares = {"float64": 1e-13, "float32": 2e-5, "float16": 5e-3, "bfloat16": 4e-2}
    return shares["float16" if rounded else dtype] * float(abs(want).max())
