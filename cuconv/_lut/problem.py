"""Checks the arguments of a lookup layer once, and states its problem."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import INT8, INT32, INT64, DType, is_float, is_half
from cuconv._interop.arrays import as_array
from cuconv._layers import problem as layers
from cuconv._layers.problem import Options
from cuconv._lut.encoding import Encoding, default_name, product_dtype
from cuconv._planning.operands import Form, Shape


@dataclass(frozen=True, eq=False, slots=True)
class Problem:
    """A checked call. Equal calls get the same object, so it is hashed by identity."""

    layer: layers.Problem  # With the dtypes of this call.
    x_encoding: Encoding
    weight_encoding: Encoding
    entry_dtype: DType

    def x_shape(self, shape: Shape) -> Shape:
        """That of the zeros which stand in for an empty x. Padding is looked up too."""
        return (*shape[: -len(self.layer.sweeps)], *(sweep.n for sweep in self.layer.sweeps))

    def scales(self, inv_scale: Any) -> "Scales":
        layer = self.layer
        return as_scales(inv_scale, layer.x_dtype, layer.weight_dtype, layer.weight_shape[0])

    @property
    def has_signs(self) -> bool:
        return self.x_encoding.by_magnitude or self.weight_encoding.by_magnitude

    @property
    def planes(self) -> int:
        """Of 16 bits each, in the table."""
        return 2 if self.entry_dtype.itemsize == 4 else 1


class Scales(NamedTuple):
    """Steps per unit."""

    x: float
    weight: float | NDArray[np.float64]  # Or one for each output channel.


@lru_cache(maxsize=1024)
def state_problem(
    x: Form,
    weight: Form,
    bias: Form | None,
    table: Form,
    names: tuple[str, str] | None,
    options: Options,
) -> Problem:
    """Raise if the call is wrong. The table is known to be right, and `options` are checked."""
    x_dtype, weight_dtype = x[1].newbyteorder("="), weight[1].newbyteorder("=")
    _check_dtypes(x_dtype, weight_dtype, bias[1] if bias else None)
    names = names or (default_name("x", x_dtype), default_name("weight", weight_dtype))
    forms = (x[0], INT8), (weight[0], INT8), (bias[0], INT32) if bias else None
    layer = layers.state_problem(*forms, options)
    layer = replace(
        layer,
        sweeps=tuple(sweep._replace(n=max(sweep.n, 1)) for sweep in layer.sweeps),
        x_dtype=x_dtype,
        weight_dtype=weight_dtype,
        dtype=result_dtype(x_dtype),
    )
    (side, _), entry_dtype = table
    return Problem(layer, Encoding(names[0], side), Encoding(names[1], side), entry_dtype)


def result_dtype(x_dtype: DType) -> DType:
    return INT64 if x_dtype.kind in "iu" else x_dtype.newbyteorder("=")


def _check_dtypes(x: DType, weight: DType, bias: DType | None) -> None:
    for name, dtype in ("x", x), ("weight", weight), ("bias", x if bias is None else bias):
        if not (dtype.kind in "iu" or is_float(dtype)):
            raise TypeError(
                f"{name} has dtype {dtype}. Convert it to an integer dtype, or to a real float one "
                "of at most double precision."
            )
    if is_float(x) != is_float(weight):
        raise TypeError(
            f"x has dtype {x}, but weight has dtype {weight}. Pass both as integers, or both as "
            "floats with inv_scale."
        )
    if bias is not None and is_float(bias) and not is_float(x):
        raise TypeError(f"bias has dtype {bias}, but integer operands need an integer bias.")


def as_scales(inv_scale: Any, x_dtype: DType, weight_dtype: DType, channels: int) -> Scales:
    """For operands of these dtypes, and so many output channels."""
    if x_dtype.kind in "iu":
        if inv_scale is not None:
            raise ValueError(
                f"inv_scale is for float operands, but x has dtype {x_dtype}. Leave it out."
            )
        return Scales(1.0, 1.0)
    if inv_scale is None:
        raise ValueError(
            f"x has dtype {x_dtype}, so it needs inv_scale: the steps per unit, as in "
            "round(x * inv_scale)."
        )
    x, weight = as_pair(inv_scale)
    return Scales(
        _as_scale("x", x, x_dtype, ()), _as_scale("weight", weight, weight_dtype, (channels,))
    )


def as_pair(inv_scale: Any) -> tuple[Any, Any]:
    """For x and for the weights."""
    if not (isinstance(inv_scale, tuple | list) or getattr(inv_scale, "ndim", 0) > 0):
        return inv_scale, inv_scale
    if len(inv_scale) != 2:
        raise ValueError(
            f"inv_scale must be one number, or a pair for x and weight; got {len(inv_scale)} items."
        )
    return inv_scale[0], inv_scale[1]


def _as_scale(name: str, value: Any, dtype: DType, shape: tuple[int, ...]) -> Any:
    """A float, or a new array of this shape."""
    if type(value) in (int, float) and 1e-30 < value < 1e30:
        return float(value)
    array, device = as_array("inv_scale", value)
    if device is not None or not (array.dtype.kind in "iuf" or is_half(array.dtype)):
        found = "a GPU array" if device else repr(value)
        raise TypeError(f"inv_scale must hold real numbers on the host; got {found} for {name}.")
    if array.shape not in ((), shape):
        allowed = f", or one for each of the {shape[0]} output channels" if shape else ""
        raise ValueError(f"inv_scale for {name} must be one number{allowed}; got {array.shape}.")
    scales, held = array.astype(np.float64), np.finfo(product_dtype(dtype))
    usable = (scales >= float(held.tiny)) & (scales <= float(held.max))
    if not usable.all():
        raise ValueError(
            f"inv_scale must be positive, and finite and normal in {held.dtype}; "
            f"got {scales[~usable].flat[0]} for {name}."
        )
    return scales if scales.ndim else float(scales)
