"""A `Device` that runs the real kernel files on the CPU, and is strict where a GPU is silent.

Put an array on it with `EMULATOR.upload`, and public functions reach it as they would a card.
"""

import ctypes
import math
import threading
import time
from contextlib import nullcontext

import numpy as np
import scipy.fft
from numpy.lib.array_utils import byte_bounds

from cuconv._runtime.device import DEVICE_FINDERS, Limits
from tests.emulator import build, tensor_map

POISON = 0xFF
H100 = Limits(
    multiprocessors=132,
    shared_bytes=232448,
    memory_bytes=80 << 30,
    max_blocks=2**31 - 1,
    capability=90,
    has_warp_groups=True,
)
SHARED_BYTES = {75: 65536, 80: 166912, 86: 101376, 90: H100.shared_bytes, 120: 101376}
ARCHITECTURES = 75, 80, 90, 120  # Those that every kernel is compiled for.


def card(capability):
    """The limits of a card of this generation."""
    return H100._replace(
        capability=capability,
        shared_bytes=SHARED_BYTES[capability],
        has_warp_groups=capability == 90,
    )


class KernelFault(Exception):
    """A kernel or its launch did what a GPU would not allow, or not do repeatably."""


class EmulatedArray(np.ndarray):
    """An array on the emulator. `device` is taken by the array API, hence `card`."""

    def __array_finalize__(self, source):
        self.card = getattr(source, "card", None)

    def get(self):
        return np.array(self.view(np.ndarray))


class Emulator:
    def __init__(self, limits=H100):
        self.limits = limits

    def __str__(self):
        return f"emulator {id(self):#x}"

    def make_current(self):
        return nullcontext()

    def synchronize(self):
        pass

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype).view(EmulatedArray)
        array.card = self
        array.reshape(-1).view(np.uint8)[...] = POISON
        return array

    def empty_transposed(self, shape, dtype, axes):
        return self.empty(shape, dtype).transpose(axes)

    def zeros(self, shape, dtype):
        return self.upload(np.zeros(shape, dtype))

    def clear(self, array):
        array[...] = 0

    def upload(self, array, *, wait=False):
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        return copy

    def download(self, array):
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

    def address(self, array):
        return array.ctypes.data

    def bind(self, kernel, grid, constants):
        def launch(arguments, blocks=0):
            self._launch(kernel, grid._replace(blocks=blocks or grid.blocks), arguments + constants)

        return launch

    def bind_map(self, layout):
        def map_of(array):
            if fault := tensor_map.fault_in(layout, array):
                raise KernelFault(fault)
            return tensor_map.encode(layout, array)

        return map_of

    def side_by_side(self, jobs):
        for job in reversed(jobs):
            job()

    def spilled_bytes(self, kernel):
        return 0

    def plan_fft(self, shape, rank, *dtypes):
        assert 1 <= rank <= 3

        def transform(source, target, inverse):
            signal = target if inverse else source
            assert source.flags.c_contiguous
            assert target.flags.c_contiguous
            assert (signal.shape, source.dtype, target.dtype) == (shape, *dtypes)
            name = "i" * inverse + "r" * (signal.dtype.kind != "c") + "fftn"
            unscaled = "forward" if inverse else "backward"
            result = getattr(scipy.fft, name)(source.get(), shape[-rank:], norm=unscaled)
            source[...] = np.nan
            target[...] = result

        return transform

    def owner(self):
        return threading.get_ident()

    def is_capturing(self):
        return False

    def triangularise(self, matrix):
        return self.upload(np.linalg.qr(matrix.get(), mode="r"))

    def timestamp(self):
        return time.perf_counter()

    def seconds_between(self, start, stop):
        return stop - start

    def _check(self, grid):
        if not 1 <= grid.blocks <= self.limits.max_blocks or not 1 <= grid.threads <= 1024:
            raise KernelFault(f"{grid} is outside the launch limits")
        if grid.shared_bytes > self.limits.shared_bytes:
            raise KernelFault(f"{grid} asks for too much shared memory")

    def _launch(self, kernel, grid, arguments):
        """Run the threads in both orders, from the same memory. A difference is a race."""
        self._check(grid)
        entry = build.entry(kernel)
        values = _argument_values(entry, arguments)
        arrays = [each for each in arguments if isinstance(each, EmulatedArray) and each.size]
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
                results.append([np.sort(each.get(), None).tobytes() for each in arrays])
            else:
                results.append(snapshot())
        if results[0] != results[1]:
            raise KernelFault(f"a race: the order of threads changes {kernel.expression}")


class Collector(Emulator):
    """Notes the kernels of a plan instead of running them. Its large arrays take no memory."""

    def __init__(self, limits=H100):
        super().__init__(limits)
        self.kernels = set()

    def empty(self, shape, dtype):
        if np.prod(shape) < 2**16:
            return super().empty(shape, dtype)
        array = np.zeros(shape, dtype).view(EmulatedArray)
        array.card = self
        return array

    def bind(self, kernel, grid, constants):
        self.kernels.add(kernel)
        return lambda arguments, blocks=0: self._check(grid._replace(blocks=blocks or grid.blocks))

    def plan_fft(self, *form):
        return lambda *arguments: None


class Witness(Emulator):
    """Notes the kernels that it runs."""

    def __init__(self, limits=H100):
        super().__init__(limits)
        self.kernels = set()

    def bind(self, kernel, grid, constants):
        self.kernels.add(kernel)
        return super().bind(kernel, grid, constants)


def _argument_values(entry, arguments):
    """Each argument's bytes, checked against the kernel's signature as CuPy never does."""
    if len(arguments) != entry.argument_count:
        raise KernelFault(f"{len(arguments)} arguments for {entry.argument_count} parameters")
    values = []
    for index, (argument, size) in enumerate(zip(arguments, entry.argument_sizes, strict=False)):
        on_device = isinstance(argument, EmulatedArray)
        value = np.array(argument.ctypes.data, np.uintp) if on_device else np.array(argument)
        if size != (-1 if on_device else value.nbytes):
            raise KernelFault(f"argument {index} does not match its parameter of size {size}")
        values.append(value)
    return values


DEVICE_FINDERS[EmulatedArray] = lambda array: array.card
EMULATOR = Emulator()
