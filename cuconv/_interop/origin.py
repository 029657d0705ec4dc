"""Which library a value belongs to, and where it is. It imports none that the program has not."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._runtime.device import DEVICE_FINDERS, SIGNERS, VECTOR_BYTES, Array, Device

_DLPACK_CUDA_DEVICES = (2, 13)  # Device memory and managed memory.


class Library:
    """NumPy and CuPy, whose arrays need no conversion. Others override what they do differently."""

    # Whether it hands out freed memory again in the order of the stream that `stream` gives.
    frees_in_order = True

    def device_of(self, name: str, value: Any) -> Device | None:
        find_device = DEVICE_FINDERS.get(type(value))
        return find_device(value) if find_device else None

    def check_constant(self, name: str, value: Any) -> None:
        """Raise if reading the value as plain numbers would lose a derivative."""

    def sign(self, value: Any) -> tuple[Any, ...] | None:
        """A device that takes the value as it is, if there is one, and its `plain.Signature`."""
        if not (find_device := DEVICE_FINDERS.get(type(value))):
            return None
        device = find_device(value)
        return device, value.shape, value.dtype, value.strides, device.address(value) % VECTOR_BYTES

    def view(self, name: str, value: Any) -> Any:
        """A NumPy or CuPy array that shares the value's memory."""
        return value

    def claim(self, out: Any) -> None:
        """Raise unless `out` may be written through its `view`."""

    def note_written(self, out: Any) -> None:
        pass

    def wrap(self, result: Array, device: Device | None) -> Any:
        """A new array, which is on `device` or the host, as one of this library's."""
        return result

    def stream(self, device: Any) -> Any:
        """Where the library queues its work on a card, if that is not CuPy's current stream."""

    def allocator(self, device: Any) -> Any:
        """What CuPy should allocate with, if not its own pool."""


class _Exporter(Library):
    """Any library with DLPack or the CUDA array interface. Those order the streams themselves."""

    frees_in_order = False

    def device_of(self, name: str, value: Any) -> Device | None:
        return super().device_of(name, self.view(name, value))

    def view(self, name: str, value: Any) -> Any:
        if not is_on_gpu(value):
            return value
        from cuconv._interop import cupy_arrays

        return cupy_arrays.adopt(value)


NATIVE, _EXPORTER = Library(), _Exporter()


class Origin(NamedTuple):
    library: Library
    device: Device | None


HOST = Origin(NATIVE, None)


class Keeper:
    """An object that keeps arrays, and so counts as one more array in the calls that use it."""

    __slots__ = ()
    _origin: Origin


def is_on_gpu(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    return hasattr(value, "__cuda_array_interface__")


def library_of(value: object) -> Library:
    kind: type = type(value)
    return _library_of(kind)


@lru_cache(maxsize=256)
def signer_of(kind: type) -> Callable[[Any], tuple[Any, ...] | None]:
    library = _library_of(kind)
    return SIGNERS.get(kind, library.sign)


@lru_cache(maxsize=256)
def _library_of(kind: type) -> Library:
    if kind in DEVICE_FINDERS or issubclass(kind, np.ndarray | np.generic | Keeper):
        return NATIVE
    if (cupy := sys.modules.get("cupy")) and kind is cupy.ndarray:
        import cuconv._runtime.cupy_device  # noqa: F401  It registers the type.

        return NATIVE
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        from cuconv._interop.torch_tensors import TORCH

        return TORCH
    if (jax := sys.modules.get("jax")) and issubclass(kind, jax.Array | jax.core.Tracer):
        from cuconv._interop.jax_arrays import JAX

        return JAX
    return NATIVE if kind.__module__ == "builtins" else _EXPORTER
