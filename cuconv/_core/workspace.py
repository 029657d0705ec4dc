"""The scratch memory of one call, or of all the like calls of a `Filter` on one stream."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from cuconv._core.device import Array, Device
from cuconv._core.dtypes import BYTE, DType

Kept = TypeVar("Kept")


class Workspace:
    """Slabs share its buffers. With `fixed_taps`, every call that it serves has the same h."""

    __slots__ = ("_device", "_fixed_taps", "_items", "_latest_taps")

    def __init__(self, device: Device, fixed_taps: bool = False) -> None:
        self._device, self._fixed_taps = device, fixed_taps
        self._items: dict[Hashable, Any] = {}
        self._latest_taps: Hashable = None

    def forget_taps(self) -> None:
        """h may have changed, unless it is fixed."""
        self._latest_taps = None

    def keep(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if key not in self._items:
            self._items[key] = make()
        kept: Kept = self._items[key]
        return kept

    def scratch(self, name: Hashable, size: int) -> Array:
        """At least so many bytes, which are the caller's until this name is asked for again."""
        if name not in self._items or self._items[name].size < size:
            self._items.pop(name, None)
            self._items[name] = self._device.empty((size,), BYTE)
        return self._items[name]

    def array(self, name: Hashable, shape: tuple[int, ...], dtype: DType) -> Array:
        """`scratch`, as an array."""
        return viewed(self.scratch(name, math.prod(shape) * dtype.itemsize), shape, dtype)

    def of_taps(self, key: str, sizes: Sequence[int], fill: Callable[..., None]) -> list[Array]:
        """Buffers that `fill(*buffers)` derives from h. `key` says from which taps, and how."""

        def derive(buffers: list[Array]) -> list[Array]:
            fill(*buffers)
            return buffers

        if self._fixed_taps:
            return self.keep(key, lambda: derive([self._device.empty((n,), BYTE) for n in sizes]))
        buffers = [self.scratch(("taps", index), size) for index, size in enumerate(sizes)]
        if key != self._latest_taps:
            derive(buffers)
            self._latest_taps = key
        return buffers


def viewed(buffer: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    """The first bytes of a buffer as an array."""
    return buffer[: math.prod(shape) * dtype.itemsize].view(dtype).reshape(shape)


# Fills its third argument, y, from x and h.
Step: TypeAlias = Callable[[Array, Array, Array, Workspace], None]
