"""`Adapter`, which is what cuconv needs of an array library, and the adapter of each type."""

import importlib.util
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from cuconv._base.dtypes import BYTE, DType
from cuconv._base.lazy import load
from cuconv._base.spec import Array, ArraySpec, Shape
from cuconv._runtime.availability import usable_gpu
from cuconv._runtime.device import Allocate, Device, Stream
from cuconv._runtime.memory import Table
from cuconv._runtime.structs import Struct

# The adapter, a shape, strides, a dtype, a device and a misalignment, each in the library's terms.
Key: TypeAlias = tuple[Any, ...]
Place: TypeAlias = tuple[str, int | None]  # An `Origin` as plain data.

# For each package that defines arrays, this names the module that registers its adapter.
_MODULES = {"cupy": "cupy_arrays", "torch": "torch_tensors", "jax": "jax_arrays"}
_MODULES["jaxlib"] = _MODULES["jax"]
_BY_NAME: dict[str, "Adapter"] = {}


class Adapter:
    """NumPy's arrays and Python's own values. Other libraries override what they do differently."""

    name = "numpy"
    types: tuple[type, ...] = np.ndarray, np.generic
    is_native = True  # Whether its arrays are NumPy's or a `Device`'s, and so need no `view`.
    frees_in_order = True  # Whether freed memory is used again only in the order of `stream`.
    transforms = ""  # This module takes the calls in which a value `is_transformed`.

    def register(self) -> Self:
        _BY_NAME[self.name] = self
        return self

    def describe(self, value: Any) -> tuple[Key | None, Any]:
        """A key and an address, if a call can use the value as it is. Every call runs this."""
        if type(value) is np.ndarray:
            return (self, value.shape, value.strides, value.dtype, None, 0), value
        return None, None

    def device(self, key: Key) -> Device | None:
        device: Device | None = key[4]
        return device

    def spec(self, key: Key) -> ArraySpec:
        return ArraySpec(key[1], key[3], key[2], key[5])

    def stream(self, device: Device) -> Stream:
        """Where the library queues its work."""
        return device.stream()

    def allocator(self, device: Device, spec: ArraySpec) -> Allocate:
        return device.allocator(spec)

    def note_written(self, out: Any) -> None:
        pass

    def is_transformed(self, value: Any) -> bool:
        """Whether its library has to see the call, as it differentiates or traces the value."""
        return False

    def outline(self, value: Any) -> tuple[Shape, DType]:
        """The shape and dtype of such a value."""
        return value.shape, value.dtype

    # The rest serves `exchange`, for the values that `describe` does not take.

    def origin_of(self, name: str, value: Any) -> "Origin":
        """Raise if the value cannot be used."""
        return HOST

    def check_constant(self, name: str, value: Any) -> None:
        """Raise if reading the value as plain numbers would lose a derivative."""

    def view(self, name: str, value: Any) -> Any:
        """A NumPy or CuPy array that shares the value's memory."""
        return value

    def claim(self, out: Any) -> None:
        """Raise unless `out` may be written through its `view`."""

    def wrap(self, result: Array, device: Device | None) -> Any:
        """A new array, which is on `device` or the host, as one of this library's."""
        return result

    def stream_of(self, device: Device, value: Any) -> Stream:
        """Where the library would next use the value."""
        return self.stream(device)

    def lend_memory(self, device: Device) -> AbstractContextManager[object]:
        """A context in which CuPy allocates from the library."""
        return nullcontext()


class _Constants(Adapter):
    """The operands that cuconv makes itself. They go to whichever GPU runs the call."""

    name, types = "cuconv", (Table, Struct)

    def describe(self, value: Table | Struct) -> tuple[Key, Any]:
        if isinstance(value, Table):
            shape, dtype, strides, _ = value.spec
            return (self, shape, strides, dtype, value.device, 0), value
        return (self, (len(value.content),), (1,), BYTE, None, 0), value


NUMPY, CONSTANTS = Adapter().register(), _Constants().register()


class _Adapters(dict[type, Adapter]):
    """A library's adapter is imported when one of its types is first seen."""

    def __missing__(self, kind: type) -> Adapter:
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
        for package in packages & _MODULES.keys():
            load(f"cuconv._interop.{_MODULES[package]}")
        fitting = [each for each in list(_BY_NAME.values()) if issubclass(kind, each.types)]
        if not (fitting or packages == {"builtins"}):
            fitting = [load("cuconv._interop.exporters").EXPORTERS]
        return self.setdefault(kind, [NUMPY, *fitting][-1])


ADAPTERS = _Adapters()


def transforming(*values: Any) -> Adapter | None:
    """The library that differentiates or traces one of these values, if any does."""
    for value in values:
        if (library := ADAPTERS[type(value)]).is_transformed(value):
            return library
    return None


class Origin(NamedTuple):
    """The library that an array belongs to, and its GPU if it is on one."""

    library: Adapter
    device: Device | None

    @property
    def place(self) -> Place:
        return self.library.name, self.device.index if self.device else None

    @classmethod
    def at(cls, place: Place) -> "Origin":
        """The origin at a `place`, or as much of it as this machine has."""
        name, index = place
        if name in _MODULES and importlib.util.find_spec(name):
            load(f"cuconv._interop.{_MODULES[name]}")
        device = None if index is None else usable_gpu(index)
        return cls(_BY_NAME.get(name, NUMPY), device)


HOST = Origin(NUMPY, None)


class Keeper:
    """A public object that keeps arrays, and so counts as one more array in the calls that use it.

    It never changes, so it is its own copy. Its pickle has a public name and plain data.
    """

    __slots__ = ()
    _origin: Origin

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()
