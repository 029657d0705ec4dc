"""Takes the caller's arrays: where they live, whether `out` fits, and what kernels may touch."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._interop.origin import is_on_gpu, library_of
from cuconv._runtime.device import DEVICE_FINDERS, Array, Device

_SWAP_ALLOWANCE = 4  # With swap space, a host array may be a few times the physical memory.
_NUMBERS = {bool, int, float, complex, *np.sctypeDict.values()}


def as_array(name: str, value: Any) -> tuple[Array, Device | None]:
    """`value` as an array, with the card that it is on. Nothing moves between devices."""
    kind = type(value)
    if find_device := DEVICE_FINDERS.get(kind):
        return value, find_device(value)
    if kind is np.ndarray:
        return value, None
    # `exchanges` has taken a call's arrays, but an option may be another library's too.
    library = library_of(value)
    device = library.device_of(name, value)
    check_plain(name, value)
    try:
        value = library.view(name, value)
        return value if device else np.asarray(value), device
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def check_plain(name: str, value: Any) -> None:
    """Refuse what a conversion to NumPy would silently drop: a mask, or a derivative."""
    if isinstance(value, list | tuple):
        if not _NUMBERS.issuperset(map(type, value)):
            for item in value:
                library_of(item).check_constant(name, item)
                check_plain(name, item)
    elif isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise ValueError(
            f"{name} has masked entries, whose hidden values would count as data. Pass "
            f"{name}.filled(0), or {name}.filled(np.nan) to mark the outputs that they reach."
        )


def common_device(first: Device | None, second: Device | None) -> Device | None:
    """Where a call with arrays in these two places runs."""
    if first is not None and second is not None and first is not second:
        raise ValueError(f"the arrays are on both {first} and {second}. Move them to one GPU.")
    return first or second


def on_device(device: Device | None) -> AbstractContextManager[object]:
    """`device.make_current()`, or nothing on the host."""
    return device.make_current() if device else nullcontext()


def as_out(out: Any, device: Device | None) -> tuple[Array, Device | None]:
    """`out` as an array that shares its memory, and where a call with inputs on `device` runs."""
    if not (isinstance(out, np.ndarray) or is_on_gpu(out)):
        raise TypeError(
            f"out must be a NumPy or CuPy array, or a tensor; got a {type(out).__name__}."
        )
    target, out_device = as_array("out", out)
    if device is not None and out_device is None:
        raise ValueError(f"out is a host array, but the inputs put the result on {device}.")
    return target, common_device(device, out_device)


def check_out(out: Array, shape: tuple[int, ...], dtype: DType) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}.")
    if out.dtype.newbyteorder("=") != dtype:
        raise ValueError(f"out has dtype {out.dtype}, but the result has dtype {dtype}.")
    if not getattr(out.flags, "writeable", True):
        raise ValueError("out is read-only. Pass a writable array, or out=None.")
    if out.size and any(n > 1 and not step for n, step in zip(shape, out.strides, strict=True)):
        raise ValueError(
            f"out is a broadcast view (strides {out.strides}), so its elements share memory. "
            "Pass a copy of it."
        )


def check_size(
    shape: tuple[int, ...],
    dtype: DType,
    device: Device | None,
    what: str = "the output",
    remedy: str = "Check mode and axes, or split it",
) -> None:
    """Refuse an array that could never be allocated."""
    size = math.prod(shape) * dtype.itemsize
    if size > (_host_capacity() if device is None else device.limits.memory_bytes):
        raise ValueError(
            f"{what} is too large: shape {shape} of {dtype} needs {size / 2**30:,.1f} GiB, "
            f"more than {device or 'this machine'} can hold. {remedy}."
        )


@cache
def _host_capacity() -> int:
    """An upper bound on the bytes of one host array."""
    try:
        return _SWAP_ALLOWANCE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Not every system has sysconf, or these names.
        return sys.maxsize


def move(array: Array, source: Device | None, device: Device) -> Array:
    """`array`, which is on `source` or the host, on `device`."""
    if source is device:
        return array
    # The private copy lets the caller reuse their array at once.
    return device.upload(np.array(array, array.dtype.newbyteorder("="), order="C"))


def is_aligned(address: int, strides: tuple[int, ...], itemsize: int) -> bool:
    """Whether every element lies on a multiple of its size, as a GPU's loads require."""
    return not math.gcd(address, *strides) % itemsize


def _is_aligned(device: Device, array: Array) -> bool:
    return is_aligned(device.address(array), array.strides, array.itemsize)


def aligned(device: Device, array: Array) -> Array:
    """`array`, or a copy if a kernel could not read it."""
    if _is_aligned(device, array):
        return array
    copy = device.empty(array.shape, array.dtype)
    _assign(device, copy, array)
    return copy


def readable(array: Array, source: Device | None, device: Device | None) -> Array:
    """`array`, which is on `source` or the host, as a call that runs on `device` can read it."""
    if device is None:
        return array
    return aligned(device, array) if source is device else move(array, source, device)


def fill_out(
    device: Device,
    out: Array,
    inputs: tuple[Array, ...],
    fill: Callable[[Array], None],
    empty: Callable[[tuple[int, ...], DType], Array] | None = None,
) -> None:
    """Run `fill(out)`, by way of a temporary if kernels cannot write to `out` themselves."""
    if _is_aligned(device, out) and not any(_may_overlap(device, out, array) for array in inputs):
        fill(out)
    else:
        temporary = (empty or device.empty)(out.shape, out.dtype)
        fill(temporary)
        _assign(device, out, temporary)


def _assign(device: Device, target: Array, source: Array) -> None:
    if not (_is_aligned(device, target) and _is_aligned(device, source)):
        target, source = (array[..., None].view(np.uint8) for array in (target, source))
    target[...] = source


def _may_overlap(device: Device, first: Array, second: Array) -> bool:
    (first_low, first_high), (second_low, second_high) = (
        _byte_bounds(device, array) for array in (first, second)
    )
    return first_low < second_high and second_low < first_high


def _byte_bounds(device: Device, array: Array) -> tuple[int, int]:
    low = high = device.address(array)
    for extent, stride in zip(array.shape, array.strides, strict=True):
        low += min(0, (extent - 1) * stride)
        high += max(0, (extent - 1) * stride)
    return low, high + array.itemsize
