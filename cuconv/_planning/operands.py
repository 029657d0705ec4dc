"""The arrays of any kind of layer, from the caller's arguments to the result."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cuconv._base.dtypes import DType, is_exact, is_half
from cuconv._interop.arrays import (
    as_array,
    as_out,
    check_out,
    check_size,
    common_device,
    fill_out,
    readable,
)
from cuconv._runtime.device import VECTOR_BYTES, Array, Device

Shape: TypeAlias = tuple[int, ...]
Form: TypeAlias = tuple[Shape, DType]

TOO_LARGE_REMEDY = "Check its arguments, or split the input"


class Operands:
    """x, its weights, and perhaps a bias and `out`. `device` is that of any further argument."""

    __slots__ = ("_out", "_sources", "_target", "bias", "device", "weight", "x")

    def __init__(
        self,
        names: tuple[str, str],
        x: Any,
        weight: Any,
        bias: Any,
        out: Any,
        result_dtype: Callable[[DType], DType],
        device: Device | None = None,
    ) -> None:
        self.x, x_device = as_array(names[0], x)
        self.weight, weight_device = _as_parameter(names[1], weight, self.x.dtype)
        device = common_device(common_device(x_device, weight_device), device)
        self.bias: Array = None
        self._target: Array = None
        bias_device = None
        if bias is not None:
            self.bias, bias_device = _as_parameter("bias", bias, result_dtype(self.x.dtype))
            device = common_device(device, bias_device)
        if out is not None:
            self._target, device = as_out(out, device)
        self.device, self._out, self._sources = device, out, (x_device, weight_device, bias_device)

    @property
    def forms(self) -> tuple[Form, Form, Form | None]:
        x, weight, bias = self.x, self.weight, self.bias
        bias_form = None if bias is None else (bias.shape, bias.dtype)
        return (x.shape, x.dtype), (weight.shape, weight.dtype), bias_form

    def compute(
        self,
        shape: Shape,
        dtype: DType,
        on_host: Callable[[Array, Array, Array, Array], None],
        on_card: Callable[[Device, Array, Array, Array, Array], None],
        allocate: Callable[[Device | None], Array] | None = None,
    ) -> Array:
        """Check the result's size and `out`, and have one of the two fill it from the operands.

        They are called with x, weight, the bias or None, and a y that has elements and overlaps
        none of those. `allocate` may give y another layout than C's.
        """
        device, out, target = self.device, self._out, self._target
        if out is not None:
            check_out(target, shape, dtype)
        check_size(shape, dtype, device, remedy=TOO_LARGE_REMEDY)
        if device is None:
            y = allocate(None) if allocate else np.empty(shape, dtype)
            if y.size:
                on_host(self.x, self.weight, self.bias, y)
            if out is None:
                return y
            out[...] = y
            return out

        with device.make_current():
            if out is None:
                target = out = allocate(device) if allocate else device.empty(shape, dtype)
            if 0 in shape:
                return out
            x_device, weight_device, bias_device = self._sources
            x, weight = (
                readable(self.x, x_device, device),
                readable(self.weight, weight_device, device),
            )
            bias = None if self.bias is None else readable(self.bias, bias_device, device)
            if self._out is None:
                on_card(device, x, weight, bias, target)
            else:
                inputs = (x, weight) if bias is None else (x, weight, bias)
                fill_out(device, target, inputs, lambda y: on_card(device, x, weight, bias, y))
        return out


def layout_of(device: Device, array: Array) -> tuple[Shape, int]:
    """Its strides, and its address modulo the widest vector."""
    return array.strides, device.address(array) % VECTOR_BYTES


def bias_or(stand_in: Array, bias: Array | None) -> tuple[Array, int | None]:
    """A kernel's argument for the bias, and the bias's stride if there is one."""
    return (stand_in, None) if bias is None else (bias, bias.strides[0])


def _as_parameter(name: str, value: Any, dtype: DType) -> tuple[Array, Device | None]:
    """`as_array`, but a list has no dtype of its own, and takes `dtype` if its values suit that."""
    array, device = as_array(name, value)
    if isinstance(value, list | tuple) and array.dtype.kind in "ifc":
        if is_exact(dtype):
            suits = array.dtype.kind == "i" and np.array_equal(array.astype(dtype), array)
        else:
            suits = is_half(dtype) or dtype.kind in "fc"
            suits &= array.dtype.kind != "c" or dtype.kind == "c"
        if suits:
            array = array.astype(dtype)
    return array, device
