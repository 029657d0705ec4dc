"""Runs any op inside a traced program, on XLA's buffers and its stream."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from cuconv._base.lazy import load
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.adapter import CONSTANTS, transforming
from cuconv._interop.arrays import is_on_gpu
from cuconv._layers.op import LAYER
from cuconv._planning.op import Op
from cuconv._planning.run import run
from cuconv._runtime.device import LEGACY_STREAM


def spec_of(value: Any) -> ArraySpec | None:
    if isinstance(value, CONSTANTS.types):
        return CONSTANTS.spec(CONSTANTS.describe(value)[0])
    return None if value is None else ArraySpec.dense(value.shape, value.dtype)


def traced(op: Op, options: Any, arrays: Sequence[Any], sizes: tuple[int, ...]) -> Any:
    """What `run` gives. The arrays are JAX's, but for any constants of cuconv's own."""
    _, outputs = op.check(options, None, *map(spec_of, arrays), *sizes)
    results = [
        jax.ShapeDtypeStruct(spec.shape, jax.dtypes.canonicalize_dtype(spec.dtype))
        for spec in filter(None, outputs)
    ]
    if not transforming(*arrays):
        found = run(op, options, arrays, sizes=sizes)
        return jax.tree.map(lambda y: y.astype(jax.dtypes.canonicalize_dtype(y.dtype)), found)
    places = [index for index, each in enumerate(arrays) if isinstance(each, jax.Array)]
    # The callback outlives the trace, and must not hold its tracers.
    constants = [None if index in places else each for index, each in enumerate(arrays)]
    fills_out = len(outputs) == 1 and results[0].dtype == outputs[0].dtype  # type: ignore[union-attr]

    def fill(targets: list[Array], operands: list[Array]) -> None:
        given = dict(zip(places, operands, strict=True))
        values = [given.get(index, each) for index, each in enumerate(constants)]
        found = run(op, options, values, targets[0] if fills_out else None, sizes)
        if not fills_out:
            for target, result in zip(targets, jax.tree.leaves(found), strict=True):
                target[...] = result

    def callback(context: Any, buffers: Any, *inputs: Any) -> None:
        with ExitStack() as stack:
            view: Any = np.asarray
            if is_on_gpu(buffers[0]):
                device = load("cuconv._runtime.cupy_device").gpu_device(
                    buffers[0].__dlpack_device__()[1]
                )
                stack.enter_context(device.make_current())
                stack.enter_context(device.on_stream(context.stream or LEGACY_STREAM))
                view = load("cuconv._interop.cupy_arrays").adopt
            targets, operands = list(map(view, buffers)), list(map(view, inputs))
            mapped = targets[0].shape[: targets[0].ndim - results[0].ndim]
            for member in _members(op, places, mapped, targets, operands):
                fill(*member)

    if any(each.size for each in results):
        call = buffer_callback(callback, results, vmap_method="expand_dims")
        found = iter(call(*(arrays[index] for index in places)))
    else:
        found = (jnp.zeros(each.shape, each.dtype) for each in results)
    values = [spec and next(found) for spec in outputs]
    return values[0] if len(values) == 1 else tuple(values)


def _members(
    op: Op, places: list[int], mapped: tuple[int, ...], targets: list[Array], operands: list[Array]
) -> list[tuple[list[Array], list[Array]]]:
    """The calls that vmap's axes stand for. An operand that is not mapped has length 1 there."""
    rank = len(mapped)
    if op is LAYER and rank:
        shapes = [mapped if place in (0, 3) else (1,) * rank for place in places]
        if [each.shape[:rank] for each in operands] == shapes:  # The axes join the layer's batch.
            inner = operands[1].ndim - rank - 1

            def joined(array: Array, is_mapped: bool = True) -> Array:
                return array.reshape(-1, *array.shape[-inner:]) if is_mapped else array[(0,) * rank]

            pairs = zip(operands, places, strict=True)
            return [([joined(targets[0])], [joined(each, n in (0, 3)) for each, n in pairs])]

    def member(array: Array, index: tuple[int, ...]) -> Array:
        return array[(*(i % n for i, n in zip(index, array.shape, strict=False)), ...)]

    return [
        ([member(each, index) for each in targets], [member(each, index) for each in operands])
        for index in np.ndindex(mapped)
    ]
