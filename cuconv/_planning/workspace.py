"""The scratch memory of one call, or of all the like calls of a `Filter` on one stream."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from cuconv._base.dtypes import BYTE, DType
from cuconv._planning.operands import Form, Shape
from cuconv._runtime.device import Array, Device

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
        """So many bytes, which are the caller's until this name is asked for again."""
        return self.array(name, (size,), BYTE)

    def array(self, name: Hashable, shape: Shape, dtype: DType) -> Array:
        """The same as an array."""
        held = self._items.get(name)
        if held is not None and held.shape == shape and held.dtype == dtype:
            return held
        size = math.prod(shape) * dtype.itemsize
        if held is not None and held.nbytes >= size:
            return held.reshape(-1).view(BYTE)[:size].view(dtype).reshape(shape)
        self._items[name] = held = None  # Its memory may serve again.
        self._items[name] = self._device.empty(shape, dtype)
        return self._items[name]

    def of_taps(self, key: str, forms: Sequence[Form], fill: Callable[..., None]) -> list[Array]:
        """Arrays that `fill(*arrays)` derives from h. `key` says from which taps, and how."""

        def derive(arrays: list[Array]) -> list[Array]:
            fill(*arrays)
            return arrays

        if self._fixed_taps:
            return self.keep(key, lambda: derive([self._device.empty(*form) for form in forms]))
        arrays = [self.array(("taps", index), *form) for index, form in enumerate(forms)]
        if key != self._latest_taps:
            derive(arrays)
            self._latest_taps = key
        return arrays


# Fills its third argument, y, from x and h.
Step: TypeAlias = Callable[[Array, Array, Array, Workspace], None]
