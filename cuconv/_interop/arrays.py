"""Turns a caller's value into a NumPy or CuPy array, and says where that is."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._interop.adapter import ADAPTERS
from cuconv._runtime.device import Device

_NUMBERS = {bool, int, float, complex, *np.sctypeDict.values()}
_DLPACK_CUDA_DEVICES = 2, 13  # Device memory and managed memory.


def as_array(name: str, value: Any) -> tuple[Array, Device | None]:
    """`value` as an array, with the GPU that it is on. Nothing moves between devices."""
    if type(value) is np.ndarray:
        return value, None
    library = ADAPTERS[type(value)]
    device = library.origin_of(name, value).device
    check_plain(name, value)
    try:
        value = library.view(name, value)
        return value if device else np.asarray(value), device
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def spec_of(array: Array) -> ArraySpec:
    """The spec of an array that `as_array` gave."""
    library = ADAPTERS[type(array)]
    key, _ = library.describe(array)
    assert key is not None
    return library.spec(key)


def check_plain(name: str, value: Any) -> None:
    """Refuse what a conversion to NumPy would silently drop: a mask, or a derivative."""
    if isinstance(value, list | tuple):
        if not _NUMBERS.issuperset(map(type, value)):
            for item in value:
                ADAPTERS[type(item)].check_constant(name, item)
                check_plain(name, item)
    elif isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise ValueError(
            f"{name} has masked entries, whose hidden values would count as data. Pass "
            f"{name}.filled(0), or {name}.filled(np.nan) to mark the outputs that they reach. "
            "nanconvolve leaves them out."
        )


def is_on_gpu(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    return hasattr(value, "__cuda_array_interface__")


def as_out(out: Any) -> Array:
    """`out` as an array that shares its memory."""
    if not (isinstance(out, np.ndarray) or is_on_gpu(out)):
        raise TypeError(
            f"out must be a NumPy or CuPy array, or a tensor; got a {type(out).__name__}."
        )
    if not getattr(getattr(out, "flags", None), "writeable", True):
        raise ValueError("out is read-only. Pass a writable array, or out=None.")
    return as_array("out", out)[0]


def common_device(*devices: Device | None) -> Device | None:
    """Where a call with arrays in these places runs."""
    first = None
    for device in filter(None, devices):
        if (first := first or device) is not device:
            raise ValueError(f"the arrays are on both {first} and {device}. Move them to one GPU.")
    return first


def on_device(device: Device | None) -> AbstractContextManager[object]:
    """`device.make_current()`, or nothing on the host."""
    return device.make_current() if device else nullcontext()


def to_host(array: Array, device: Device | None) -> HostArray:
    """An array that is on `device` or the host. It waits for the GPU."""
    with on_device(device):
        return device.download(array) if device else np.asarray(array)
