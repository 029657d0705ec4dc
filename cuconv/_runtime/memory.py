"""Owns the GPU memory that outlasts a call. No other module uploads.

A memory pool hands a freed block straight back to the stream that allocated it. That is safe only
if no other stream still has to read the block, and if no CUDA graph holds its address.
"""

import os
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import Any

import numpy as np

from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._runtime.background import release_after, start_releasing
from cuconv._runtime.device import PER_THREAD_STREAM, Device, Stream, Wait

_SWAP_ALLOWANCE = 4  # With swap space, a host array may be a few times the physical memory.
_CAPTURED: dict[int, object] = {}


class DeviceBuffer:
    """An array of one stream that is freed once every stream has finished reading it."""

    __slots__ = ("address", "array", "readers", "stream")

    def __init__(self, device: Device, array: Array, stream: Stream) -> None:
        self.readers: set[Wait] = set()
        self.array, self.address = array, device.address(array)
        # That handle names a different stream in each thread.
        self.stream = stream if stream != PER_THREAD_STREAM else None

    def __del__(self) -> None:
        if self.readers:
            release_after(self.readers, self.array)


def note_reads(device: Device, stream: Stream, buffers: Iterable[DeviceBuffer]) -> None:
    """Call this after queuing work that reads the buffers."""
    wait = None
    for buffer in buffers:
        if buffer.stream != stream:
            start_releasing()  # A finaliser is no safe place to start a thread.
            buffer.readers.add(wait := wait or device.mark(stream))


def keep_if_captured(device: Device, stream: Stream, *owners: object) -> bool:
    """CUDA does not say when a graph is destroyed, so what a graph refers to is never freed."""
    if is_capturing := device.is_capturing(stream):
        _CAPTURED.update(zip(map(id, owners), owners, strict=True))
    return is_capturing


class Table:
    """An array that never changes, such as a filter or an index table, for any stream to read.

    A GPU gets its copy at the first use there, which waits. The copies go when the table does.
    """

    __slots__ = ("__weakref__", "_copies", "_derived", "_make", "device", "host", "spec")
    host: HostArray

    def __init__(self, spec: ArraySpec, make: Callable[[Device], Array] | None) -> None:
        self.spec, self._make = spec, make
        self.device: Device | None = None  # The only GPU that can have it.
        self._copies: dict[Device, DeviceBuffer] = {}
        self._derived: Any = None

    @classmethod
    def of(cls, array: HostArray) -> "Table":
        """A table of a copy of a host array. The copy is kept as `host`."""
        host = _private(array)
        host.flags.writeable = False
        table = cls(ArraySpec.dense(host.shape, host.dtype), lambda device: device.upload(host))
        table.host = host
        return table

    @classmethod
    def adopt(cls, device: Device, array: Array, stream: Stream = 0) -> "Table":
        """A table of an array that this stream has allocated, or else the current one.

        The caller waits for it before another stream reads it.
        """
        table = cls(ArraySpec(array.shape, array.dtype, array.strides), None)
        table.device = device
        table._copies[device] = DeviceBuffer(device, array, stream or device.stream())
        return table

    def __len__(self) -> int:
        return self.spec.shape[0]

    def on(self, device: Device, stream: Stream) -> DeviceBuffer:
        if buffer := self._copies.get(device):
            return buffer
        if device.is_capturing(stream):
            raise ValueError(
                "this call needs a table that is not yet on the GPU, and a CUDA graph cannot "
                "capture its upload. Make the same call once before the capture."
            )
        assert self._make is not None
        with device.on_stream(stream):
            buffer = DeviceBuffer(device, self._make(device), stream)
            device.synchronize()
        return self._copies.setdefault(device, buffer)

    def derived(self, key: Hashable, make: Callable[[], "Table"]) -> "Table":
        """A table that is made from this one, and is shared for as long as anything uses it."""
        if self._derived is None:
            self._derived = weakref.WeakValueDictionary()
        if (table := self._derived.get(key)) is None:
            table = self._derived[key] = make()
        found: Table = table
        return found


def upload(device: Device, name: str, array: HostArray) -> Array:
    """A copy for the current stream alone. The caller may reuse their array at once."""
    if device.is_capturing(device.stream()):
        raise ValueError(
            f"{name} is on the host, and a CUDA graph cannot capture its upload. Move it to the "
            "GPU before the capture."
        )
    return device.upload(_private(array))


def _private(array: HostArray) -> HostArray:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def check_size(
    spec: ArraySpec,
    device: Device | None,
    what: str = "the output",
    remedy: str = "Check mode and axes, or split it",
) -> None:
    """Refuse an array that could never be allocated."""
    if spec.nbytes > (_host_capacity() if device is None else device.limits.memory_bytes):
        raise ValueError(
            f"{what} is too large: shape {spec.shape} of {spec.dtype} needs "
            f"{int(spec.nbytes) / 2**30:,.1f} GiB, more than {device or 'this machine'} can hold. "
            f"{remedy}."
        )


@cache
def _host_capacity() -> int:
    """An upper bound on the bytes of one host array."""
    try:
        return _SWAP_ALLOWANCE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Not every system has sysconf, or these names.
        return sys.maxsize
