"""A `Device` that runs the real kernel files on the CPU, and is strict where a GPU is silent.

Put an array on it with `EMULATOR.upload`, and public functions reach it as they would a GPU.
"""

import ctypes
import math
import mmap
import threading
import time
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np
import scipy.fft
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from cuconv._base.spec import VECTOR_BYTES, ArraySpec
from cuconv._base.symbolic import Size, reader
from cuconv._interop.adapter import Adapter, Origin
from cuconv._runtime.device import LEGACY_STREAM, Limits
from cuconv._runtime.program import Buffer, ByValue, Mapped
from cuconv._runtime.structs import encode
from cuconv._runtime.tensor_map import MAP_BYTES
from tests.emulator import build, tensor_map

POISON = 0xFF
H100 = Limits(
    sm_count=132,
    shared_bytes=232448,
    memory_bytes=80 << 30,
    max_blocks=2**31 - 1,
    capability=90,
    has_warpgroups=True,
)
SHARED_BYTES = {75: 65536, 80: 166912, 86: 101376, 90: H100.shared_bytes, 120: 101376}
ARCHITECTURES = 75, 80, 90, 120  # Those that every kernel is compiled for.


def limits_of(capability):
    """The limits of a GPU of this generation."""
    return H100._replace(
        capability=capability,
        shared_bytes=SHARED_BYTES[capability],
        has_warpgroups=capability == 90,
    )


class KernelFault(Exception):
    """A kernel or its launch did what a GPU would not allow, or not do repeatably."""


class EmulatedArray(np.ndarray):
    """An array on the emulator. `device` is taken by the array API, hence `gpu`."""

    def __array_finalize__(self, source):
        self.emulator = getattr(source, "emulator", None)

    def get(self):
        return np.array(self.view(np.ndarray))


class _EmulatedArrays(Adapter):
    name, types = "emulator", (EmulatedArray,)

    def describe(self, value):
        address = value.ctypes.data
        key = self, value.shape, value.strides, value.dtype, value.emulator, address % VECTOR_BYTES
        return key, address

    def origin_of(self, name, value):
        return Origin(self, value.emulator)


_EmulatedArrays().register()


def array_at(address, spec):
    """A host view of the memory that a kernel has been given."""
    low, high = spec.bounds
    memory = (ctypes.c_char * (high - low)).from_address(address + low)
    return np.ndarray(spec.shape, spec.dtype, memory, -low, spec.strides)


class Emulator:
    """Work runs as soon as it is queued. tests/emulator/streams.py has one that can delay it."""

    index = 0

    def __init__(self, limits=H100):
        self.limits, self._current = limits, threading.local()

    def __str__(self):
        return f"emulator {id(self):#x}"

    def submit(self, stream, work):
        work()

    def is_current(self):
        return True

    def make_current(self):
        return nullcontext()

    def stream(self):
        return getattr(self._current, "stream", LEGACY_STREAM)

    @contextmanager
    def on_stream(self, stream):
        previous, self._current.stream = self.stream(), stream
        try:
            yield
        finally:
            self._current.stream = previous

    def synchronize(self):
        pass

    def is_capturing(self, stream):
        return False

    def follow(self, later, earlier):
        pass

    def mark(self, stream):
        return self.synchronize

    def side_by_side(self, jobs, stream):
        for job in reversed(jobs):
            job(stream)

    def named_range(self, name):
        return nullcontext()

    def timestamp(self, stream):
        return time.perf_counter()

    def seconds_between(self, start, stop):
        return stop - start

    def compile(self, kernel):
        return lambda: None

    def launcher(self, launch, parameters):
        """Like the driver, it copies the arguments as the launch is queued."""
        sizes = list(map(_size_of, launch.arguments))
        pointers = (ctypes.c_size_t * len(sizes)).from_address(parameters)

        def enqueue(blocks, stream):
            arguments = tuple(map(_as_it_stands, launch.arguments))
            queued = launch._replace(grid=launch.grid._replace(blocks=blocks), arguments=arguments)
            self._check(queued.grid)
            values = list(map(ctypes.string_at, pointers, sizes))
            self.submit(stream, partial(self.run, queued, values))

        return enqueue

    def encode_map(self, layout, address):
        return tensor_map.encode(layout, address)

    def plan_fft(self, spec):
        assert 1 <= spec.rank <= 3

        def enqueue(source, target, work, inverse, stream):
            self.submit(stream, partial(self.transform, spec, source, target, inverse))

        enqueue.work_bytes = 0
        return enqueue

    def transform(self, spec, source, target, inverse):
        shape, rank, *dtypes = spec
        is_real = any(dtype.kind != "c" for dtype in dtypes)
        bins = (*shape[:-1], shape[-1] // 2 + 1) if is_real else shape
        shapes = (bins, shape) if inverse else (shape, bins)
        source, target = map(array_at, (source, target), map(ArraySpec.dense, shapes, dtypes))
        function = getattr(scipy.fft, "i" * inverse + "r" * is_real + "fftn")
        result = function(source, shape[-rank:], norm="forward" if inverse else "backward")
        source[...] = np.nan
        target[...] = result

    def clear(self, address, byte, nbytes, stream):
        self.submit(stream, partial(ctypes.memset, address, byte, nbytes))

    def allocator(self, spec):
        shape, strides = reader(spec.shape), reader(spec.strides)

        def allocate(values):
            array = self.empty(shape(values), spec.dtype)
            if array.size and strides(values) != array.strides:
                array = as_strided(array, strides=strides(values), subok=True)
            return array, array.ctypes.data

        return allocate

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype).view(EmulatedArray)
        array.emulator = self
        array.reshape(-1).view(np.uint8)[...] = POISON
        return array

    def address(self, array):
        return array.ctypes.data

    def upload(self, array):
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        return copy

    def download(self, array):
        self.synchronize()
        return array.get()

    def pinned(self, shape, dtype):
        memory = bytearray([POISON]) * (math.prod(shape) * np.dtype(dtype).itemsize)
        return np.ndarray(shape, dtype, memory)

    def is_pinned(self, array):
        while isinstance(array, np.ndarray):
            array = array.base
        return isinstance(array, bytearray)

    def upload_aside(self, target, source):
        assert source.flags.c_contiguous
        assert (source.shape, source.dtype) == (target.shape, target.dtype)
        target[...] = source

    def download_aside(self, target, source):
        """The copy spoils its target at once, and reads its source as late as it may."""
        assert target.flags.c_contiguous
        target[...] = self.pinned(target.shape, target.dtype)
        return lambda: np.copyto(target, source)

    def triangularise(self, matrix):
        return self.upload(np.linalg.qr(matrix.get(), mode="r"))

    def _check(self, grid):
        if not 1 <= grid.blocks <= self.limits.max_blocks or not 1 <= grid.threads <= 1024:
            raise KernelFault(f"{grid} is outside the launch limits")
        if grid.shared_bytes > self.limits.shared_bytes:
            raise KernelFault(f"{grid} asks for too much shared memory")

    def run(self, launch, values):
        """Run the threads in both orders, from the same memory. A difference is a race."""
        kernel, grid, arguments = launch
        entry = build.entry(launch)
        _check_arguments(entry, arguments, values)
        arrays = [
            array_at(int.from_bytes(value, "little"), argument.spec)
            for argument, value in zip(arguments, values, strict=True)
            if type(argument) is Buffer and argument.spec.size
        ]
        values = [np.frombuffer(value, np.uint8).copy() for value in values]
        buffers = list(map(byte_bounds, arrays))
        pointers = np.array([value.ctypes.data for value in values], np.uintp)
        ranges = np.array([*buffers, *map(byte_bounds, [pointers, *values])], np.uintp)

        def snapshot():
            return [ctypes.string_at(low, high - low) for low, high in buffers]

        before, results = snapshot(), []
        for backwards in (False, True):
            for (low, _), content in zip(buffers, before, strict=True):
                ctypes.memmove(low, content, len(content))
            fault = build.runtime().launch(
                ctypes.byref(entry), pointers.ctypes, ranges.ctypes, len(ranges), *grid, backwards
            )
            if fault:
                raise KernelFault(f"{fault.decode()} in {kernel.expression}")
            if build.runtime().claimed_slots():  # Which thread gets which is free.
                results.append([np.sort(each, None).tobytes() for each in arrays])
            else:
                results.append(snapshot())
        if results[0] != results[1]:
            raise KernelFault(f"a race: the order of threads changes {kernel.expression}")


class Witness(Emulator):
    """Notes the kernels that it is given."""

    def __init__(self, limits=H100):
        super().__init__(limits)
        self.kernels = set()

    def compile(self, kernel):
        self.kernels.add(kernel)
        return super().compile(kernel)


class Collector(Witness):
    """The same, but it runs none. Its large arrays take no memory."""

    def empty(self, shape, dtype):
        if np.prod(shape) < 2**16:
            return super().empty(shape, dtype)
        pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
        array = np.ndarray(shape, dtype, pages).view(EmulatedArray)
        array.emulator = self
        return array

    def run(self, launch, values):
        _check_maps(launch.arguments, values)

    def transform(self, *arguments):
        pass


def _as_it_stands(argument):
    """The argument with the present values of its symbolic sizes."""
    if type(argument) is Size:
        return argument.tape.current[argument.index]
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), map(_as_it_stands, argument))
    return argument


def _size_of(argument):
    if type(argument) is ByValue:
        return argument.buffer.spec.nbytes
    return {Buffer: 8, type(None): 8, Mapped: MAP_BYTES}.get(type(argument)) or len(
        encode(argument)[0]
    )


def _check_maps(arguments, values):
    for argument, value in zip(arguments, values, strict=True):
        if type(argument) is Mapped and (fault := tensor_map.fault_in(*argument, value)):
            raise KernelFault(fault)


def _check_arguments(entry, arguments, values):
    """The driver never compares them with the kernel's signature."""
    if len(arguments) != entry.argument_count:
        raise KernelFault(f"{len(arguments)} arguments for {entry.argument_count} parameters")
    for index, (argument, value) in enumerate(zip(arguments, values, strict=True)):
        size = entry.argument_sizes[index]
        if size != (-1 if argument is None or type(argument) is Buffer else len(value)):
            raise KernelFault(f"argument {index} does not match its parameter of size {size}")
    _check_maps(arguments, values)


EMULATOR = Emulator()
