"""CuPy's arrays, and CuPy's views of other libraries' memory."""

from typing import Any

import cupy
from cupy.cuda import MemoryPointer, UnownedMemory

from cuconv._base.spec import VECTOR_BYTES, Array, ArraySpec
from cuconv._interop.adapter import Adapter, Key, Origin
from cuconv._runtime.cupy_device import gpu_device
from cuconv._runtime.device import Device


class Cupy(Adapter):
    name, types = "cupy", (cupy.ndarray,)

    def describe(self, value: Any) -> tuple[Key, int]:
        data = value.data
        address = data.ptr
        key = self, value.shape, value.strides, value.dtype, data.device_id, address % VECTOR_BYTES
        return key, address

    def device(self, key: Key) -> Device:
        return gpu_device(key[4])

    def origin_of(self, name: str, value: Any) -> Origin:
        return Origin(self, gpu_device(value.data.device_id))


CUPY = Cupy().register()


class _Lent(UnownedMemory):  # type: ignore[misc]
    """Memory that another library has allocated for CuPy."""

    __slots__ = ("owner",)
    owner: Any


def lend(address: int, size: int, owner: Any, index: int) -> Any:
    """What an allocator returns. The memory lives as long as `owner` does."""
    memory = _Lent(address, size, None, index)
    memory.owner = owner
    return MemoryPointer(memory, 0)


def borrow(address: int, spec: ArraySpec, owner: Any, index: int) -> Array:
    """An array over `owner`'s memory. It orders no streams."""
    pointer = MemoryPointer(UnownedMemory(address, 0, owner, index), 0)
    return cupy.ndarray(spec.shape, spec.dtype, pointer, spec.strides)


def adopt(array: Any) -> Array:
    """A view through a protocol, which makes the current stream wait for the array's values."""
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)
