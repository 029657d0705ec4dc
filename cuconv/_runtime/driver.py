"""The calls to the CUDA driver that CuPy does not wrap."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from cuconv._runtime.device import Stream
from cuconv._runtime.program import Grid
from cuconv._runtime.tensor_map import MAP_BYTES, TensorMap

_MAP_ALIGNMENT = 64
# Values of the driver's enumerations.
_UINT16, _UINT32, _TFLOAT32 = 1, 2, 11
_SWIZZLES = {32: 1, 64: 2, 128: 3}
_NO_INTERLEAVING, _FETCH_128_BYTES, _FILL_WITH_ZEROS = 0, 2, 0
_RELAXED_CAPTURE = 2
_PROGRAMMATIC_SERIALIZATION = 6


def encode_map(layout: TensorMap, address: int) -> bytes:
    itemsize = layout.dtype.itemsize
    room = ctypes.create_string_buffer(MAP_BYTES + _MAP_ALIGNMENT)
    start = -ctypes.addressof(room) % _MAP_ALIGNMENT
    _call(
        "cuTensorMapEncodeIm2col" if layout.lower else "cuTensorMapEncodeTiled",
        ctypes.byref(room, start),
        _TFLOAT32 if layout.tf32 else {2: _UINT16, 4: _UINT32}[itemsize],
        len(layout.shape),
        ctypes.c_void_p(address + layout.offset),
        *_axes(layout),
        _NO_INTERLEAVING,
        _SWIZZLES[layout.box[-1] * itemsize],
        _FETCH_128_BYTES,
        _FILL_WITH_ZEROS,
    )
    return room.raw[start : start + MAP_BYTES]


@lru_cache(maxsize=1024)
def _axes(layout: TensorMap) -> list[Any]:
    def innermost_first(integer: Any, values: Sequence[int]) -> Any:
        return (integer * len(values))(*reversed(values))

    wide = [innermost_first(ctypes.c_uint64, each) for each in (layout.shape, layout.strides)]
    box = [innermost_first(ctypes.c_uint32, layout.spans)]
    if layout.lower:
        bounds = [innermost_first(ctypes.c_int, each) for each in (layout.lower, layout.upper)]
        box = [*bounds, layout.box[-1], layout.box[0]]
    return [*wide, *box, innermost_first(ctypes.c_uint32, layout.steps)]


class _LaunchAttribute(ctypes.Structure):
    _fields_ = ("name", ctypes.c_uint64), ("value", ctypes.c_int * 16)


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("blocks", ctypes.c_uint),
        ("other_sizes", ctypes.c_uint * 6),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_LaunchAttribute)),
        ("attribute_count", ctypes.c_uint),
    )


def early_launcher(function: int, grid: Grid, parameters: int) -> Callable[[int, Stream], None]:
    """`Device.launcher` with programmatic dependent launch. Its calls must take turns."""
    attribute = ctypes.pointer(_LaunchAttribute(_PROGRAMMATIC_SERIALIZATION, (1,)))
    config = _LaunchConfig(0, (1, 1, grid.threads, 1, 1, grid.shared_bytes), None, attribute, 1)
    arguments = ctypes.byref(config), ctypes.c_void_p(function), ctypes.c_void_p(parameters), None
    launch_kernel = _library().cuLaunchKernelEx

    def launch(blocks: int, stream: Stream) -> None:
        config.blocks, config.stream = blocks, stream
        if status := launch_kernel(*arguments):
            raise _error("cuLaunchKernelEx", status)

    return launch


def primary_context(index: int) -> int:
    """The context that the CUDA runtime, and so every array library, uses on a GPU."""
    device, context = ctypes.c_int(), ctypes.c_size_t()
    _call("cuDeviceGet", ctypes.byref(device), index)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context.value


def ignore_captures() -> None:
    """Let this thread wait for events. That would otherwise spoil another thread's capture."""
    _call("cuThreadExchangeStreamCaptureMode", ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE)))


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise _error(name, status)


def _error(name: str, status: int) -> RuntimeError:
    return RuntimeError(f"the CUDA driver's {name} gave error {status}.")


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
