"""CuPy over other libraries' memory, and on their streams."""

from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import Any

import cupy
from cupy.cuda import MemoryPointer, UnownedMemory

from cuconv._base.dtypes import DType
from cuconv._interop.origin import Library, Origin
from cuconv._runtime.cupy_device import card
from cuconv._runtime.device import Array

__all__ = ["Lent", "Visit", "adopt", "borrow", "card", "lend", "stream_of"]

_frees_in_order = attrgetter("frees_in_order")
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


class Visit:
    """Until its `end`, CuPy has the stream and the allocator of the library that leads a call."""

    __slots__ = ("_contexts", "_holds", "_others", "_stream")

    def __init__(self, lead: Origin, libraries: set[Library]) -> None:
        library, device = lead
        assert device is not None
        self._contexts = [device.make_current()]
        self._contexts[0].__enter__()
        current = cupy.cuda.get_current_stream()
        self._stream = stream = library.stream(device) or current
        others = [each.stream(device) or current for each in libraries if each is not library]
        self._others = [other for other in others if other.ptr != stream.ptr]
        self._holds = not all(map(_frees_in_order, libraries))
        if stream.ptr != current.ptr:
            self._enter(stream)
        if allocator := library.allocator(device):
            self._enter(cupy.cuda.using_allocator(allocator))

    def _enter(self, context: Any) -> None:  # An `ExitStack` takes as long as a launch.
        context.__enter__()
        self._contexts.append(context)

    def join_streams(self) -> None:
        """From now to the end, the streams of all the libraries act as one."""
        for other in self._others:
            _follow(self._stream, other)

    def end(self, held: object) -> None:
        """Where a library needs that, `held` stays alive until the card has done."""
        try:
            for other in self._others:
                _follow(other, self._stream)
            if self._holds:
                done = self._stream.record(cupy.cuda.Event(block=True, disable_timing=True))
                _HOLDER.submit(lambda _: done.synchronize(), held)
        finally:
            while self._contexts:
                self._contexts.pop().__exit__(None, None, None)


def _follow(later: Any, earlier: Any) -> None:
    later.wait_event(earlier.record())
