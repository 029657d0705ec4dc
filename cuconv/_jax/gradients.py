"""The backward passes. Each takes an op's problem, the cotangent of its result, and its arrays.

JAX's cotangents are plain transposes, and so nothing is conjugated.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cuconv._base.boundary import Boundary
from cuconv._layers import gradient as layers
from cuconv._signal import gradient as signals
from cuconv._volterra.api import volterra_convolve
from cuconv._volterra.gradient import kernel_gradients


def of_signals(options: Any, problem: Any, g: Array, in1: Array, in2: Array) -> Any:
    flipped, extensions, firsts = signals.Frame.of(problem)
    g = g.astype(jnp.promote_types(g.dtype, jnp.float32))

    def framed(x: Array, h: Array) -> tuple[Array, Array]:
        h = jnp.flip(problem.placed(h).astype(g.dtype), flipped)
        x = _extended(x.astype(g.dtype), extensions, problem.boundary, problem.fill)
        return x, h.conj() if problem.conjugated else h

    (x, h), pull_back = jax.vjp(framed, in1, in2)
    pairs = (h, x.shape), (x, h.shape)
    return pull_back(tuple(_of_operand(g, *pair, firsts, problem.method) for pair in pairs))


def _of_operand(
    g: Array, other: Array, shape: Sequence[int], firsts: Sequence[int | None], method: str
) -> Array:
    found, margins = jnp.zeros(shape, g.dtype), list[tuple[int, int, int]]()
    if g.size and other.size and found.size:
        if any(first is not None for first in firsts):
            found, margins = signals.by_correlation(g, other.conj(), shape, firsts, method)
        else:
            found = g * other
    batch = [axis for axis, first in enumerate(firsts) if first is None and shape[axis] == 1]
    return _extended(found.sum(batch, keepdims=True), margins)


def _extended(
    x: Array, ends: Iterable[tuple[int, int, int]], rule: Boundary = Boundary.ZERO, fill: Any = 0
) -> Array:
    widths = np.zeros((x.ndim, 2), int)
    for axis, before, after in ends:
        widths[axis] = before, after
    if not widths.any():
        return x
    if rule <= Boundary.CONSTANT:
        return jnp.pad(x, widths, constant_values=fill)
    return jnp.pad(x, widths, rule.name.lower())


def of_layer(options: Any, problem: Any, g: Array, x: Array, weight: Array, *addends: Any) -> Any:
    """The layer has no activation."""
    ends = list(layers.extensions_of(problem)) if problem.boundary else []
    options = options._replace(padding=0, padding_mode="zeros") if ends else options
    padded, pull_back = jax.vjp(lambda x: _extended(x, ends, problem.boundary), x)
    # XLA drops whichever of the two calls is not needed.
    dx = layers.gradients(g, padded, weight, options, (True, False, False))[0]
    dw = layers.gradients(g, padded, weight, options, (False, True, False))[1]
    db = g.sum([axis for axis in range(g.ndim) if axis != problem.channel_axis])
    bias, residual = addends
    return *pull_back(dx), dw, None if bias is None else db, None if residual is None else g


def of_series(options: Any, problem: Any, g: Array, x: Array, *kernels: Any) -> Any:
    (call, dense), axis = problem, problem[0].axis
    outputs, n = range(call.first, call.first + call.outputs), x.shape[axis]
    if not g.size:
        return (None,) * (1 + len(kernels))
    shapes = tuple(None if kernel is None else kernel.shape for kernel in kernels)
    sums: Any = kernel_gradients(g.conj(), x, shapes, dense.band, axis, outputs)
    of_kernels = [
        k if k is None else _like(s.conj(), k) for s, k in zip(sums, kernels, strict=True)
    ]

    g = g.astype(jnp.promote_types(g.dtype, jnp.float32))
    present = [k.astype(g.dtype) for k in kernels if k is not None and k.size and k.ndim]
    dx = jnp.zeros(x.shape, g.dtype)
    for linear in (kernel for kernel in present if kernel.ndim == 1):
        taps = jnp.expand_dims(linear, [other for other in range(x.ndim) if other != axis])
        firsts = [outputs.start if other == axis else None for other in range(x.ndim)]
        dx += _of_operand(g, taps, x.shape, firsts, "auto")

    # The derivative of an output by the sample at one lag is a series of one order less.
    derivatives = {
        k.ndim - 1: _derivative(k, dense.memory, dense.band) for k in present if k.ndim > 1
    }
    times = _extended(g, [(axis, outputs.start, max(n + dense.memory - 1 - outputs.stop, 0))])
    for lag in range(dense.memory if derivatives else 0):
        series = [
            derivatives[p][lag] if p in derivatives else None for p in range(len(kernels) - 1)
        ]
        slopes = volterra_convolve(x.astype(g.dtype), series, band=dense.band, axis=axis)
        dx += jax.lax.slice_in_dim(times * slopes, lag, lag + n, axis=axis)
    return _like(dx, x), *of_kernels


def _derivative(kernel: Array, memory: int, band: int) -> Array:
    """Item l is the kernel of the products that are left once a factor at lag l is taken out."""
    kernel = jnp.pad(kernel, [(0, memory - n) for n in kernel.shape])
    if band < memory:
        lags = np.indices(kernel.shape, sparse=True)
        kernel = jnp.where(reduce(np.maximum, lags) - reduce(np.minimum, lags) < band, kernel, 0)
    return reduce(jnp.add, (jnp.moveaxis(kernel, axis, 0) for axis in range(kernel.ndim)))


def _like(gradient: Array, operand: Array) -> Array | None:
    if not jnp.issubdtype(operand.dtype, jnp.inexact):
        return None
    return (gradient if jnp.iscomplexobj(operand) else gradient.real).astype(operand.dtype)
