"""cuFFT through its C interface, which lets each call bring its own stream and work area."""

import ctypes
import math
import threading
import weakref
from functools import cache
from typing import Any

from cuda.pathfinder import load_nvidia_dynamic_lib

from cuconv._runtime.device import Stream
from cuconv._runtime.program import FftSpec

# The dtype codes of the source and the target give the transform's name and its `cufftType`.
_KINDS = {
    "fF": ("R2C", 0x2A),
    "Ff": ("C2R", 0x2C),
    "FF": ("C2C", 0x29),
    "dD": ("D2Z", 0x6A),
    "Dd": ("Z2D", 0x6C),
    "DD": ("Z2Z", 0x69),
}
_ALLOCATION_FAILED = 2


class CufftPlan:
    """The `FftPlan` protocol on the current GPU."""

    def __init__(self, spec: FftSpec) -> None:
        shape, rank, source, target = spec
        self._name, kind = _KINDS[source.char + target.char]
        self._handle, self._lock, size = ctypes.c_int(), threading.Lock(), ctypes.c_size_t()
        _call("Create", ctypes.byref(self._handle))
        weakref.finalize(self, _library().cufftDestroy, self._handle).atexit = False
        _call("SetAutoAllocation", self._handle, 0)
        wide = ctypes.c_longlong
        dense = None, wide(1), wide(0)  # With no embedding, cuFFT ignores stride and distance.
        sizes, batch = (wide * rank)(*shape[-rank:]), wide(math.prod(shape[:-rank]))
        layout = rank, sizes, *dense, *dense, kind, batch
        _call("MakePlanMany64", self._handle, *layout, ctypes.byref(size))
        self.work_bytes = size.value

    def __call__(self, source: int, target: int, work: int, inverse: bool, stream: Stream) -> None:
        pointer = ctypes.c_void_p
        direction = [1 if inverse else -1] * (self._name in ("C2C", "Z2Z"))
        with self._lock:
            _call("SetStream", self._handle, pointer(stream))
            _call("SetWorkArea", self._handle, pointer(work))
            _call(f"Exec{self._name}", self._handle, pointer(source), pointer(target), *direction)


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cufft{name}")(*arguments):
        kind = MemoryError if status == _ALLOCATION_FAILED else RuntimeError
        raise kind(f"cufft{name} gave error {status}.")


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(load_nvidia_dynamic_lib("cufft").abs_path)
