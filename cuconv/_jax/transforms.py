"""Takes the calls on arrays that `jit`, `vmap` or `grad` is tracing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from cuconv._interop.adapter import CONSTANTS
from cuconv._jax import gradients
from cuconv._jax.callbacks import spec_of, traced
from cuconv._layers.op import LAYER
from cuconv._planning.op import Op
from cuconv._primitives.activation import IDENTITY, Activation
from cuconv._resample.problem import Problem
from cuconv._signal.op import CONVOLUTION
from cuconv._volterra.op import DENSE_SERIES

_BACKWARD: dict[Op, Callable[..., Any]] = {
    CONVOLUTION: gradients.of_signals,
    LAYER: gradients.of_layer,
    DENSE_SERIES: gradients.of_series,
}


def run(op: Op, options: Any, values: Sequence[Any], sizes: tuple[int, ...]) -> Any:
    arrays = [v if v is None or isinstance(v, CONSTANTS.types) else jnp.asarray(v) for v in values]
    if op not in _BACKWARD:  # JAX refuses to differentiate the callback.
        return traced(op, options, arrays, sizes)
    problem, _ = op.check(options, None, *map(spec_of, arrays), *sizes)
    call = jax.custom_vjp(lambda *arrays: traced(op, options, arrays, sizes))

    def forward(*arrays: Any) -> tuple[Any, Any]:
        if op is LAYER and options.activation:  # An activation's derivative needs the sums.
            sums = run(op, options._replace(activation=IDENTITY), arrays, sizes)
            y, pull_back = jax.vjp(partial(_activated, options.activation), sums)
            return y, (arrays, pull_back)
        return call(*arrays), (arrays, None)

    def backward(saved: Any, g: Any) -> Any:
        (arrays, pull_back), g = saved, jnp.asarray(g)
        if pull_back is None:
            return _BACKWARD[op](options, problem, g, *arrays)
        return _BACKWARD[op](options._replace(activation=IDENTITY), problem, *pull_back(g), *arrays)

    call.defvjp(forward, backward)
    return call(*arrays)


def _activated(activation: Activation, sums: jax.Array) -> Any:
    if activation.name == "leaky_relu":
        return jax.nn.leaky_relu(sums, activation.slope)
    if activation.name == "gelu":
        return jax.nn.gelu(sums, approximate=False)
    return getattr(jax.nn, activation.name)(sums)


def less_level(x: Any, padtype: str, problem: Problem) -> tuple[jax.Array, jax.Array]:
    """x less the level at which it goes on past its ends, and that level."""
    x = jnp.asarray(x, jax.dtypes.canonicalize_dtype(problem.dtype))
    if not x.shape[problem.axis]:
        return x, x
    find = getattr(jnp, {"minimum": "min", "maximum": "max"}.get(padtype, padtype))
    return x - (levels := find(x, problem.axis, keepdims=True)), levels
