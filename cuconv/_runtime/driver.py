"""The one call to the CUDA driver that CuPy does not wrap."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._runtime.tensor_map import MAP_RANK, TensorMap

_MAP_BYTES, _MAP_ALIGNMENT = 128, 64
# Values of the driver's enumerations.
_UINT16, _UINT32, _TFLOAT32 = 1, 2, 11
_SWIZZLES = {32: 1, 64: 2, 128: 3}
_NO_INTERLEAVING, _FETCH_128_BYTES, _FILL_WITH_ZEROS = 0, 2, 0


def map_encoder(layout: TensorMap) -> Callable[[int], NDArray[np.void]]:
    """A function from an array's address to its map, as a kernel argument. It needs a context."""
    itemsize = layout.dtype.itemsize
    kind = _TFLOAT32 if layout.tf32 else {2: _UINT16, 4: _UINT32}[itemsize]
    rest = (
        *(_innermost_first(ctypes.c_uint64, each) for each in (layout.shape, layout.strides)),
        *(_innermost_first(ctypes.c_uint32, each) for each in (layout.spans, layout.steps)),
        _NO_INTERLEAVING,
        _SWIZZLES[layout.box[-1] * itemsize],
        _FETCH_128_BYTES,
        _FILL_WITH_ZEROS,
    )

    def encode(address: int) -> NDArray[np.void]:
        room = ctypes.create_string_buffer(_MAP_BYTES + _MAP_ALIGNMENT)
        start = -ctypes.addressof(room) % _MAP_ALIGNMENT
        first = ctypes.c_void_p(address + layout.offset)
        encoder = _library().cuTensorMapEncodeTiled
        if status := encoder(ctypes.byref(room, start), kind, MAP_RANK, first, *rest):
            raise RuntimeError(f"the CUDA driver gave error {status} for {layout}")
        return np.array([room.raw[start : start + _MAP_BYTES]], f"V{_MAP_BYTES}")

    return encode


def _innermost_first(integer: Any, values: Sequence[int]) -> Any:
    return (integer * len(values))(*reversed(values))


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
