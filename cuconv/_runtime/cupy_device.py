"""A GPU through CuPy. No other module launches."""

import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver as cuda
from cupy.cuda import get_current_stream, runtime

from cuconv._base.dtypes import DType
from cuconv._base.integers import contiguous_strides
from cuconv._base.spec import Array, ArraySpec, HostArray, Shape
from cuconv._base.symbolic import Values, reader
from cuconv._runtime import driver
from cuconv._runtime.background import begin
from cuconv._runtime.compiler import compiled
from cuconv._runtime.cufft import CufftPlan
from cuconv._runtime.device import LEGACY_STREAM, Allocate, Enqueue, Limits, Stream, Wait
from cuconv._runtime.program import FftSpec, Launch
from cuconv._runtime.sources import Kernel

_GPUS: dict[int, "CupyDevice"] = {}
_NO_CHANGE = nullcontext()


class CupyDevice:
    """The `Device` protocol on one GPU."""

    encode_map = staticmethod(driver.encode_map)

    def __init__(self, index: int) -> None:
        properties = runtime.getDeviceProperties(index)
        capability = 10 * properties["major"] + properties["minor"]
        nvrtc = cupy.cuda.nvrtc.getVersion()  # Threads that loaded NVRTC together would race.
        self.index = index
        self.name: str = properties["name"].decode()
        self.limits = Limits(
            sm_count=properties["multiProcessorCount"],
            shared_bytes=properties["sharedMemPerBlockOptin"],
            memory_bytes=properties["totalGlobalMem"],
            max_blocks=properties["maxGridSize"][0],
            capability=capability,
            # CuPy adds an -arch of its own, and an older NVRTC refuses the second.
            has_warpgroups=capability == 90 and nvrtc >= (12, 9),
        )
        self._fft_plans: Any = weakref.WeakValueDictionary()

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name})"

    @cached_property
    def _context(self) -> int:
        return driver.primary_context(self.index)

    def is_current(self) -> bool:
        return cuda.ctxGetCurrent() == self._context  # type: ignore[no-any-return]

    def make_current(self) -> AbstractContextManager[object]:
        if self.is_current():
            return _NO_CHANGE
        # To go back with cudaSetDevice would create a context on a GPU that may have had none.
        previous = cuda.ctxGetCurrent()
        # A new thread has no context. CuPy sets its own GPU's only once, so that one must stay.
        stays = not previous and runtime.getDevice() == self.index
        return _switched(self._context, self._context if stays else previous)

    def stream(self) -> Stream:
        return get_current_stream(self.index).ptr or LEGACY_STREAM

    @contextmanager
    def on_stream(self, stream: Stream) -> Iterator[None]:
        # CuPy's own `with` would end by undoing the caller's `Stream.use()`.
        previous = get_current_stream(self.index)
        if stream != self.stream():
            _cupy_stream(stream).use()
        try:
            yield
        finally:
            previous.use()

    def synchronize(self) -> None:
        runtime.streamSynchronize(self.stream())

    def is_capturing(self, stream: Stream) -> bool:
        return stream != LEGACY_STREAM and runtime.streamIsCapturing(stream)

    def follow(self, later: Stream, earlier: Stream) -> None:
        event = _side_streams(self, threading.get_ident(), 0, 0)[0]
        runtime.eventRecord(event.ptr, earlier)
        runtime.streamWaitEvent(later, event.ptr)

    def mark(self, stream: Stream) -> Wait:
        event, wait = _marker(self, threading.get_ident(), stream)
        runtime.eventRecord(event.ptr, stream)
        return wait

    def side_by_side(self, jobs: Sequence[Enqueue], stream: Stream) -> None:
        start, sides = _side_streams(self, threading.get_ident(), stream, len(jobs) - 1)
        runtime.eventRecord(start.ptr, stream)
        jobs[0](stream)
        for job, side in zip(jobs[1:], sides, strict=True):
            side.wait_event(start)
            job(side.ptr)
            self.follow(stream, side.ptr)

    @contextmanager
    def named_range(self, name: str) -> Iterator[None]:
        cupy.cuda.nvtx.RangePush(name)
        try:
            yield
        finally:
            cupy.cuda.nvtx.RangePop()

    def timestamp(self, stream: Stream) -> Any:
        runtime.eventRecord((event := cupy.cuda.Event()).ptr, stream)
        return event

    def seconds_between(self, start: Any, stop: Any) -> float:
        stop.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, stop)) / 1e3

    def compile(self, kernel: Kernel) -> Callable[[], Any]:
        return _compiling(self, kernel)

    def launcher(self, launch: Launch, parameters: int) -> Callable[[int, Stream], None]:
        function, (_, threads, shared_bytes) = self.compile(launch.kernel)().ptr, launch.grid
        if launch.kernel.starts_early:
            return driver.early_launcher(function, launch.grid, parameters)
        return lambda blocks, stream: cuda.launchKernel(
            function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, 0
        )

    def plan_fft(self, spec: FftSpec) -> CufftPlan:
        plan: CufftPlan = self._fft_plans.get(spec) or CufftPlan(spec)
        self._fft_plans[spec] = plan
        return plan

    def clear(self, address: int, byte: int, nbytes: int, stream: Stream) -> None:
        runtime.memsetAsync(address, byte, nbytes, stream)

    def allocator(self, spec: ArraySpec) -> Allocate:
        dtype, shape = spec.dtype, reader(spec.shape)

        def in_c_order(values: Values) -> tuple[Array, int]:
            array = cupy.ndarray(shape(values), dtype)
            return array, array.data.ptr

        if spec.strides == contiguous_strides(spec.shape, dtype.itemsize) or not spec.size:
            return in_c_order
        strides, nbytes = reader(spec.strides), reader([spec.nbytes])

        def strided(values: Values) -> tuple[Array, int]:
            memory = cupy.cuda.alloc(*nbytes(values))
            return cupy.ndarray(shape(values), dtype, memory, strides(values)), memory.ptr

        return strided

    @contextmanager
    def graph_memory(self, nbytes: int, stream: Stream) -> Iterator[int]:
        address = nbytes and runtime.mallocAsync(nbytes, stream)
        yield address
        if address:
            runtime.freeAsync(address, stream)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return cupy.ndarray(shape, dtype)

    def address(self, array: Array) -> int:
        address: int = array.data.ptr
        return address

    def upload(self, array: HostArray) -> Array:
        return cupy.asarray(array)

    def download(self, array: Array) -> HostArray:
        host: HostArray = array.get()
        return host

    def pinned(self, shape: Shape, dtype: DType) -> HostArray:
        memory = cupy.cuda.alloc_pinned_memory(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory)

    def is_pinned(self, array: HostArray) -> bool:
        return bool(runtime.pointerGetAttributes(array.ctypes.data).type == runtime.memoryTypeHost)

    def upload_aside(self, target: Array, source: HostArray) -> None:
        side = _side_streams(self, threading.get_ident(), self.stream(), 2)[1][0]
        target.data.copy_from_host_async(source.ctypes.data, source.nbytes, side)
        self.follow(self.stream(), side.ptr)

    def download_aside(self, target: HostArray, source: Array) -> Wait:
        side = _side_streams(self, threading.get_ident(), self.stream(), 2)[1][1]
        self.follow(side.ptr, self.stream())
        source.data.copy_to_host_async(target.ctypes.data, target.nbytes, side)
        wait: Wait = side.record(cupy.cuda.Event(disable_timing=True)).synchronize
        return wait

    def triangularise(self, matrix: Array) -> Array:
        return cupy.linalg.qr(matrix, mode="r")


@cache
def gpu_device(index: int) -> CupyDevice:
    """Threads may miss the cache together, and two objects would count as two GPUs."""
    return _GPUS.setdefault(index, CupyDevice(index))


@contextmanager
def _switched(context: int, previous: int) -> Iterator[None]:
    cuda.ctxSetCurrent(context)
    try:
        yield
    finally:
        cuda.ctxSetCurrent(previous)


class _Handle(NamedTuple):
    stream: Stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream


@lru_cache(maxsize=256)
def _cupy_stream(stream: Stream) -> Any:
    return cupy.cuda.Stream.from_external(_Handle(stream))


@cache  # A module is never unloaded, since a stream or a graph may still run its kernel.
def _compiling(device: CupyDevice, kernel: Kernel) -> Callable[[], Any]:
    return begin(partial(_compile, device, kernel))


def _compile(device: CupyDevice, kernel: Kernel) -> Any:
    with device.make_current():
        return compiled(kernel, device.limits)


@cache  # Threads' numbers and streams' handles are used again, so few are ever seen.
def _marker(device: CupyDevice, thread: int, stream: Stream) -> tuple[Any, Wait]:
    event = cupy.cuda.Event(block=True, disable_timing=True)

    def wait() -> None:
        with device.make_current():
            driver.ignore_captures()
            event.synchronize()

    return event, wait


@lru_cache(maxsize=64)
def _side_streams(
    device: CupyDevice, thread: int, stream: Stream, count: int
) -> tuple[Any, list[Any]]:
    """An event and some streams, which serve only this thread's work on this stream."""
    sides = [cupy.cuda.Stream(non_blocking=True) for _ in range(count)]
    return cupy.cuda.Event(disable_timing=True), sides
