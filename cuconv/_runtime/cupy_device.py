"""A CUDA card through CuPy. No other module compiles or launches."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import cache, lru_cache, partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._base.once import once
from cuconv._runtime.background import begin
from cuconv._runtime.cupy_cache import forgive_cache_errors
from cuconv._runtime.device import (
    ALREADY_CURRENT,
    DEVICE_FINDERS,
    SIGNERS,
    VECTOR_BYTES,
    Array,
    Device,
    FftPlan,
    Grid,
    Launcher,
    Limits,
)
from cuconv._runtime.driver import map_encoder
from cuconv._runtime.profile import RECORDERS
from cuconv._runtime.sources import Kernel
from cuconv._runtime.tensor_map import TensorMap

_CARDS: dict[int, "CupyDevice"] = {}


class CupyDevice:
    """The `Device` protocol on one card."""

    def __init__(self, index: int) -> None:
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        capability = 10 * properties["major"] + properties["minor"]
        self.index = index
        self.name: str = properties["name"].decode()
        self.limits = Limits(
            multiprocessors=properties["multiProcessorCount"],
            shared_bytes=properties["sharedMemPerBlockOptin"],
            memory_bytes=properties["totalGlobalMem"],
            max_blocks=properties["maxGridSize"][0],
            capability=capability,
            # CuPy adds an -arch of its own, and an older NVRTC refuses the second.
            has_warp_groups=capability == 90 and cupy.cuda.nvrtc.getVersion() >= (12, 9),
        )

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name})"

    def make_current(self) -> AbstractContextManager[object]:
        current = cupy.cuda.runtime.getDevice() == self.index
        return ALREADY_CURRENT if current else cupy.cuda.Device(self.index)

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream(self.index).synchronize()

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return cupy.ndarray(shape, dtype)

    def empty_transposed(
        self, shape: tuple[int, ...], dtype: DType, axes: tuple[int, ...]
    ) -> Array:
        return cupy.ndarray(shape, dtype).transpose(axes)

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Array:
        array = cupy.ndarray(shape, dtype)
        self.clear(array)
        return array

    def clear(self, array: Array) -> None:
        array.data.memset_async(0, array.nbytes)

    def upload(self, array: NDArray[Any], *, wait: bool = False) -> Array:
        return cupy.asarray(array, blocking=wait)

    def download(self, array: Array) -> NDArray[Any]:
        host: NDArray[Any] = array.get()
        return host

    def pinned(self, shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
        memory = cupy.cuda.alloc_pinned_memory(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory)

    def is_pinned(self, array: NDArray[Any]) -> bool:
        kind = cupy.cuda.runtime.pointerGetAttributes(array.ctypes.data).type
        return bool(kind == cupy.cuda.runtime.memoryTypeHost)

    def upload_aside(self, target: Array, source: NDArray[Any]) -> None:
        stream, done = _side_streams(self.owner(), 2)[1][0]
        target.data.copy_from_host_async(source.ctypes.data, source.nbytes, stream)
        cupy.cuda.get_current_stream().wait_event(stream.record(done))

    def download_aside(self, target: NDArray[Any], source: Array) -> Callable[[], None]:
        start, (_, (stream, _)) = _side_streams(self.owner(), 2)
        stream.wait_event(cupy.cuda.get_current_stream().record(start))
        source.data.copy_to_host_async(target.ctypes.data, target.nbytes, stream)
        wait: Callable[[], None] = stream.record(cupy.cuda.Event(disable_timing=True)).synchronize
        return wait

    def address(self, array: Array) -> int:
        address: int = array.data.ptr
        return address

    def bind(self, kernel: Kernel, grid: Grid, constants: tuple[Any, ...]) -> Launcher:
        compiled = _begin_compiling(self, kernel)
        if RECORDERS.get():  # The wait would count as the kernel's time.
            compiled()
        own_blocks, threads, shared_bytes = (grid.blocks,), (grid.threads,), grid.shared_bytes
        # CuPy would convert these anew at every launch, which takes microseconds.
        converted = tuple(cupy.cuda.function.CNumpyArray(np.array(value)) for value in constants)
        function: Any = None

        def launch(arguments: tuple[Any, ...], blocks: int = 0) -> None:
            nonlocal function
            function = function or compiled().kernel
            extent = (blocks,) if blocks else own_blocks
            function(extent, threads, arguments + converted, shared_bytes)

        return launch

    def bind_map(self, layout: TensorMap) -> Callable[[Array], Any]:
        encode = map_encoder(layout)

        # A map holds nothing of an array but its address, and a pool hands out few of those.
        @lru_cache(maxsize=16)
        def at(address: int) -> Any:
            cupy.cuda.runtime.setDevice(self.index)  # A new thread has no context yet.
            return cupy.cuda.function.CNumpyArray(encode(address))

        return lambda array: at(self.address(array))

    def side_by_side(self, jobs: Sequence[Callable[[], None]]) -> None:
        current = cupy.cuda.get_current_stream()
        start, lanes = _side_streams(self.owner(), len(jobs) - 1)
        current.record(start)
        jobs[0]()
        for job, (stream, done) in zip(jobs[1:], lanes, strict=True):
            stream.wait_event(start)
            with stream:
                job()
            current.wait_event(stream.record(done))

    def owner(self) -> Hashable:
        return self.index, cupy.cuda.get_current_stream().ptr, threading.get_ident()

    def is_capturing(self) -> bool:
        return bool(cupy.cuda.get_current_stream().is_capturing())

    def spilled_bytes(self, kernel: Kernel) -> int:
        return int(_begin_compiling(self, kernel)().local_size_bytes)

    def plan_fft(self, shape: tuple[int, ...], rank: int, source: DType, target: DType) -> FftPlan:
        return _fft_plan(self.owner(), shape, rank, source.char + target.char)

    def triangularise(self, matrix: Array) -> Array:
        return cupy.linalg.qr(matrix, mode="r")

    def timestamp(self) -> Any:
        return cupy.cuda.get_current_stream().record()

    def seconds_between(self, start: Any, stop: Any) -> float:
        stop.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, stop)) / 1e3


@lru_cache(maxsize=1024)
def _begin_compiling(device: CupyDevice, kernel: Kernel) -> Callable[[], Any]:
    """A plan binds all its kernels before it launches one, so they compile side by side."""
    return begin(partial(_compile, device, kernel))


def _compile(device: CupyDevice, kernel: Kernel) -> Any:
    cupy.cuda.runtime.setDevice(device.index)  # A new thread has no context yet.
    module = cupy.RawModule(
        code=kernel.source,
        options=kernel.options,
        name_expressions=(kernel.expression,),
    )
    function = module.get_function(kernel.expression)
    # Set once and to the limit, so that launches of different sizes cannot race over it.
    function.max_dynamic_shared_size_bytes = device.limits.shared_bytes
    return function


@lru_cache(maxsize=32)
def _side_streams(owner: object, count: int) -> tuple[Any, list[tuple[Any, Any]]]:
    """An event at which to start, and streams that each have one to end with."""
    start, *ends = (cupy.cuda.Event(disable_timing=True) for _ in range(count + 1))
    return start, [(cupy.cuda.Stream(non_blocking=True), end) for end in ends]


@lru_cache(maxsize=8)
def _fft_plan(owner: object, shape: tuple[int, ...], rank: int, type_codes: str) -> FftPlan:
    """A cuFFT plan. It has a work area, so it serves one `owner`: a card, stream and thread.

    CuPy's own cache of plans would share one work area between streams.
    """
    from cupy.cuda import cufft  # Loads a large library that most calls never need.

    kind = {
        "fF": cufft.CUFFT_R2C,
        "Ff": cufft.CUFFT_C2R,
        "FF": cufft.CUFFT_C2C,
        "dD": cufft.CUFFT_D2Z,
        "Dd": cufft.CUFFT_Z2D,
        "DD": cufft.CUFFT_Z2Z,
    }[type_codes]
    batch = math.prod(shape[:-rank])
    if rank == 1:
        plan = cufft.Plan1d(shape[-1], kind, batch)
    else:
        packed = None, 1, 0  # No embedding, so cuFFT ignores the stride and the distance.
        plan = cufft.PlanNd(shape[-rank:], *packed, *packed, kind, batch, "C", len(shape) - 1, None)

    def transform(source: Array, target: Array, inverse: bool) -> None:
        plan.fft(source, target, cufft.CUFFT_INVERSE if inverse else cufft.CUFFT_FORWARD)

    return transform


@cache
def card(index: int) -> CupyDevice:
    """Threads may miss the cache together, and two objects would count as two cards."""
    return once(_CARDS, index, lambda: CupyDevice(index))


def _find_card(array: Array) -> Device:
    return card(array.data.device_id)


def _sign(array: Any) -> tuple[Any, ...] | None:
    if type(array) is not cupy.ndarray:
        return None
    data = array.data
    return card(data.device_id), array.shape, array.dtype, array.strides, data.ptr % VECTOR_BYTES


DEVICE_FINDERS[cupy.ndarray], SIGNERS[cupy.ndarray] = _find_card, _sign
forgive_cache_errors()
