"""CuPy over other libraries' memory, and on their streams."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import cupy
from cupy.cuda import MemoryPointer, UnownedMemory

from cuconv._core.cupy_device import card
from cuconv._core.device import Array
from cuconv._core.dtypes import DType
from cuconv._core.interop.origin import Library, Origin

__all__ = ["Lent", "Visit", "adopt", "borrow", "card", "lend", "stream_of"]

_HOLDER = ThreadPoolExecutor(1, "cuconv")  # Its thread starts with the first job.


class Lent(UnownedMemory):  # type: ignore[misc]
    """Memory that another library has allocated for CuPy."""

    __slots__ = ("owner",)
    owner: Any


def lend(address: int, size: int, owner: Any, index: int) -> Any:
    """What an allocator returns. The memory lives as long as `owner` does."""
    memory = Lent(address, size, None, index)
    memory.owner = owner
    return MemoryPointer(memory, 0)


def borrow(
    address: int, shape: Any, dtype: DType, strides: list[int], owner: Any, index: int
) -> Array:
    """An array over `owner`'s memory. It orders no streams."""
    pointer = MemoryPointer(UnownedMemory(address, 0, owner, index), 0)
    return cupy.ndarray(shape, dtype, pointer, strides)


def adopt(array: Any) -> Array:
    """The same by a protocol, which makes the current stream wait for the array's values."""
    if hasattr(array, "__dlpack__"):
        return cupy.from_dlpack(array)
    return cupy.asarray(array)


def stream_of(foreign: Any) -> Any:
    return cupy.cuda.Stream.from_external(foreign)


class Visit(ExitStack):
    """One call, on the stream and with the allocator of the library that leads it.

    It gives a function to call once `views` has the arrays. The streams of all the `libraries` then
    act as one until the end.
    """

    def __init__(self, lead: Origin, libraries: set[Library], views: list[Any]) -> None:
        super().__init__()
        self._lead, self._libraries, self._views = lead, libraries, views

    def __enter__(self) -> Callable[[], None]:  # type: ignore[override]
        library, device = self._lead
        assert device is not None
        self.enter_context(device.make_current())
        current = cupy.cuda.get_current_stream()
        streams = {each: each.stream(device) or current for each in self._libraries}
        self._stream = streams[library]
        self._others = [each for each in streams.values() if each.ptr != self._stream.ptr]
        if self._stream.ptr != current.ptr:
            self.enter_context(self._stream)
        if allocator := library.allocator(device):
            self.enter_context(cupy.cuda.using_allocator(allocator))
        return self._join

    def _join(self) -> None:
        for other in self._others:
            _follow(self._stream, other)
            self.callback(_follow, other, self._stream)
        if not all(library.frees_in_order for library in self._libraries):
            self.callback(self._hold_views)

    def _hold_views(self) -> None:
        """Keep the arrays alive until the card has done with them."""
        done = self._stream.record(cupy.cuda.Event(block=True, disable_timing=True))
        _HOLDER.submit(lambda _: done.synchronize(), self._views)


def _follow(later: Any, earlier: Any) -> None:
    later.wait_event(earlier.record())
