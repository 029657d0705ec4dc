"""Checks `inv_scale`. Its values are operands of a call, so changing them plans nothing anew."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import FLOAT32, FLOAT64, DType, is_half
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._interop.arrays import as_array
from cuconv._lut.encoding import product_dtype
from cuconv._runtime.memory import Table
from cuconv._runtime.structs import Struct


class Scales(NamedTuple):
    """Steps per unit. `weight` is 0 where `by_channel` has one for each output channel."""

    struct: Struct  # `Scales` of lut/numbers.cuh, with the fields x and weight.
    by_channel: Table | None
    # Whether there are any; and for x and the weights, a scale that float32 cannot hold, if any.
    facts: tuple[bool, float | None, float | None]


_NO_SCALES = Scales(Struct(x=1.0, weight=1.0), None, (False, None, None))


def as_scales(inv_scale: Any) -> Scales:
    if inv_scale is None:
        return _NO_SCALES
    x, weight = as_pair(inv_scale)
    of_x = _as_numbers("x", x)
    if isinstance(of_x, bytes):
        raise ValueError(f"inv_scale for x must be one number; got {np.shape(x)}.")
    return _scales(of_x, _as_numbers("weight", weight))


def as_pair(inv_scale: Any) -> tuple[Any, Any]:
    """The scale of x and the scale of the weights."""
    if not (isinstance(inv_scale, tuple | list) or getattr(inv_scale, "ndim", 0) > 0):
        return inv_scale, inv_scale
    if len(inv_scale) != 2:
        raise ValueError(
            f"inv_scale must be one number, or a pair for x and weight; got {len(inv_scale)} items."
        )
    return inv_scale[0], inv_scale[1]


def _as_numbers(name: str, value: Any) -> float | bytes:
    """One number, or the bytes of several, which can key a cache."""
    if type(value) in (int, float) and 0 < value < 1e30:
        return float(value)
    array, device = as_array("inv_scale", value)
    if device is not None or not (array.dtype.kind in "iuf" or is_half(array.dtype)):
        found = "a GPU array" if device else repr(value)
        raise TypeError(f"inv_scale must hold real numbers on the host; got {found} for {name}.")
    if array.ndim > 1:
        raise ValueError(
            f"inv_scale for {name} must be one number, or for the weights one for each of the "
            f"output channels; got {array.shape}."
        )
    return array.astype(np.float64).tobytes() if array.ndim else float(array)


@lru_cache(maxsize=1024)
def _scales(x: float, weight: float | bytes) -> Scales:
    by_channel = Table.of(np.frombuffer(weight)) if isinstance(weight, bytes) else None
    struct = Struct(x=x, weight=weight if by_channel is None else 0.0)
    of_weight = np.array([weight]) if by_channel is None else by_channel.host
    extremes = []
    for name, values in ("x", np.array([x])), ("weight", of_weight):
        _refuse(name, _outside(values, FLOAT64), FLOAT64)
        extremes.append(_outside(values, FLOAT32))
    return Scales(struct, by_channel, (True, extremes[0], extremes[1]))


def _outside(values: HostArray, dtype: DType) -> float | None:
    held = np.finfo(dtype)
    others = values[~((values >= float(held.tiny)) & (values <= float(held.max)))]
    return float(others[0]) if others.size else None


def _refuse(name: str, scale: float | None, dtype: DType) -> None:
    if scale is not None:
        raise ValueError(
            f"inv_scale must be positive, and finite and normal in {dtype}; got {scale} for {name}."
        )


def check_scales(
    facts: tuple[bool, float | None, float | None],
    by_channel: ArraySpec | None,
    x_dtype: DType,
    weight_dtype: DType,
    channels: int,
) -> None:
    """Raise unless the scales suit operands of these dtypes, and so many output channels."""
    are_given, *extremes = facts
    if are_given and x_dtype.kind in "iu":
        raise ValueError(
            f"inv_scale is for float operands, but x has dtype {x_dtype}. Leave it out."
        )
    if not are_given and x_dtype.kind not in "iu":
        raise ValueError(
            f"x has dtype {x_dtype}, so it needs inv_scale: the steps per unit, as in "
            "round(x * inv_scale)."
        )
    if by_channel and by_channel.shape != (channels,):
        raise ValueError(
            f"inv_scale for weight must be one number, or one for each of the {channels} output "
            f"channels; got {by_channel.shape}."
        )
    for name, dtype, extreme in zip(
        ("x", "weight"), (x_dtype, weight_dtype), extremes, strict=True
    ):
        if product_dtype(dtype) == FLOAT32:
            _refuse(name, extreme, FLOAT32)
