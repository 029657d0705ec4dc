"""Runs the chunks of `convolve_chunked`, through a GPU or on the host."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeAlias

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array, HostArray, Shape
from cuconv._chunks.cutting import as_slices, within
from cuconv._chunks.plan import GPU_SLOTS, Chunks, Extension
from cuconv._planning.run import run
from cuconv._primitives.host_blocks import sources_of
from cuconv._runtime.device import Device
from cuconv._signal.op import CONVOLUTION
from cuconv._signal.problem import Problem

_HOST_SLOTS = GPU_SLOTS + 1  # The host empties and refills one while the GPU has the others.
_MOST_THREADS = 16
_THREAD_BYTES = 1 << 20  # A smaller copy is not worth a thread.

Copy: TypeAlias = tuple[HostArray, HostArray]  # A target and its source.


class Slot:
    """Room for one chunk of x, h and y. `stored` has them contiguous, and `arrays` as they are."""

    def __init__(self, chunks: Chunks, empty: Callable[[Shape, DType], Array]) -> None:
        forms = list(zip(chunks.layouts, chunks.shapes, strict=True))
        self.stored = [empty(layout.stored(shape), layout.dtype) for layout, shape in forms]
        self.arrays = [
            a.transpose(b.axes) for a, b in zip(self.stored, chunks.layouts, strict=True)
        ]
        self._extension = chunks.extension
        self._boxes: list[list[range] | None] = [None, None]

    def stale(self, boxes: Sequence[list[range]]) -> list[int]:
        """Which of x and h it has to be given anew, to hold these boxes. It then counts as such."""
        changed = [n for n in range(2) if boxes[n] != self._boxes[n]]
        self._boxes = list(boxes[:2])
        return changed

    def fill(self, n: int, array: HostArray, box: list[range]) -> Copy:
        """The copy that fills x or h. What sticks out of the array is padded at once."""
        part, room = _overlap(array, box)
        boundary, fill = Extension() if n else self._extension
        for axis, side in enumerate(room):
            for rest in slice(side.start), slice(side.stop, None):
                padding = *room[:axis], rest, *[slice(None)] * (len(room) - axis - 1)
                if boundary <= Boundary.CONSTANT:
                    self.arrays[n][padding] = fill
                    continue
                places = (
                    np.arange(a[b].start, a[b].stop) for a, b in zip(box, padding, strict=True)
                )
                sources = map(partial(sources_of, boundary=boundary), places, array.shape)
                self.arrays[n][padding] = array[np.ix_(*sources)]
        return self.arrays[n][room], part

    def operands(
        self, chunks: Chunks, index: int, shapes: Sequence[Shape] | None
    ) -> tuple[Problem, Array, Array, Array]:
        """A chunk's problem with its in1, in2 and y: whole, or cut to the arrays' `shapes`."""
        problem, arrays = chunks.problem, self.arrays
        if shapes:
            boxes = chunks.boxes(index)
            inside = [list(map(within, *each)) for each in zip(boxes, shapes, strict=True)]
            problem = chunks.problem_over(*inside)
            arrays = [a[_room(*each)] for a, *each in zip(arrays, inside, boxes, strict=True)]
        return problem, arrays[0], arrays[1], arrays[2]

    def drain(self, out: HostArray, box: list[range]) -> Copy:
        part, room = _overlap(out, box)
        return part, self.arrays[2][room]


class _Staging:
    """Where the GPU finds one chunk on the host, and leaves its result."""

    def __init__(self, device: Device, chunks: Chunks, arrays: Sequence[HostArray]) -> None:
        self._slot = Slot(chunks, device.pinned)
        self._layouts, self._arrays = chunks.layouts, arrays
        self._are_pinned = list(map(device.is_pinned, arrays))
        self._out_box: list[range] = []
        self.ends = list(self._slot.stored)  # The GPU's copies of x, h and y start or end here.

    def fills(self, boxes: Sequence[list[range]]) -> list[Copy]:
        """Turn to the chunk in these boxes. It is ready after the copies."""
        slot, self._out_box = self._slot, boxes[2]
        changed = slot.stale(boxes)
        for n in *changed, 2:
            self.ends[n] = self._in_place(n, boxes[n])
        staged = (n for n in changed if self.ends[n] is slot.stored[n])
        return [slot.fill(n, self._arrays[n], boxes[n]) for n in staged]

    def drains(self) -> list[Copy]:
        is_staged = self.ends[2] is self._slot.stored[2]
        return [self._slot.drain(self._arrays[2], self._out_box)] if is_staged else []

    def _in_place(self, n: int, box: list[range]) -> HostArray:
        """The chunk in the caller's array if the GPU can copy it there, or else the slot's."""
        stored: HostArray = self._slot.stored[n]
        if self._are_pinned[n]:
            part = _overlap(self._arrays[n], box)[0].transpose(self._layouts[n].order)
            if part.flags.c_contiguous and (part.shape, part.dtype) == (stored.shape, stored.dtype):
                return part
        return stored


def _overlap(array: HostArray, box: list[range]) -> tuple[HostArray, tuple[slice, ...]]:
    """The part of an array that is in a box, and where it lies there."""
    inside = list(map(within, box, array.shape))
    return array[as_slices(inside)], _room(inside, box)


def _room(inside: list[range], box: list[range]) -> tuple[slice, ...]:
    pairs = zip(inside, box, strict=True)
    return as_slices(range(a.start - b.start, a.stop - b.start) for a, b in pairs)


def _shapes_to_keep(
    chunks: Chunks, x: HostArray, h: HostArray, out: HostArray
) -> list[Shape] | None:
    """The zeros that pad a chunk would carry a NaN or Inf tap to outputs that it has no part in."""
    if chunks.extension.boundary is not Boundary.ZERO:
        return None
    with np.errstate(all="ignore"):
        is_finite = h.dtype.kind in "biuO" or np.isfinite(h.sum(dtype=np.complex128))
    return None if is_finite else [x.shape, h.shape, out.shape]


def _convolve(problem: Problem, in1: Array, in2: Array, out: Array) -> None:
    run(CONVOLUTION, problem, (in1, in2), out)


def through_host(chunks: Chunks, x: HostArray, h: HostArray, out: HostArray) -> Generator[None]:
    """Yields as each chunk is finished."""
    slot, shapes = Slot(chunks, np.empty), _shapes_to_keep(chunks, x, h, out)
    for index, boxes in enumerate(map(chunks.boxes, range(len(chunks)))):
        for n in slot.stale(boxes):
            np.copyto(*slot.fill(n, (x, h)[n], boxes[n]))
        _convolve(*slot.operands(chunks, index, shapes))
        np.copyto(*slot.drain(out, boxes[2]))
        yield


def through_gpu(
    device: Device, chunks: Chunks, x: HostArray, h: HostArray, out: HostArray
) -> Generator[None]:
    """The same. The host fills chunk t and drains t - 3, while the GPU has the two between.

    One thread copies at a fraction of the bus's rate, so the host's copies are shared among many.
    """
    count, shapes = len(chunks), _shapes_to_keep(chunks, x, h, out)
    on_host = [_Staging(device, chunks, (x, h, out)) for _ in range(min(count, _HOST_SLOTS))]
    on_gpu = [Slot(chunks, device.empty) for _ in range(min(count, GPU_SLOTS))]
    device.synchronize()  # Earlier work may still use that memory, and copies do not wait for it.
    arrivals: deque[Callable[[], None]] = deque()

    def start(index: int) -> None:
        host, slot = on_host[index % _HOST_SLOTS], on_gpu[index % GPU_SLOTS]
        for n in slot.stale(chunks.boxes(index)):
            device.upload_aside(slot.stored[n], host.ends[n])
        _convolve(*slot.operands(chunks, index, shapes))
        arrivals.append(device.download_aside(host.ends[2], slot.stored[2]))

    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    try:
        with ThreadPoolExecutor(threads, "cuconv") as pool:
            for turn in range(count + _HOST_SLOTS):
                done, copies = turn - _HOST_SLOTS, []
                if done >= 0:
                    arrivals.popleft()()
                    copies += on_host[done % _HOST_SLOTS].drains()
                if 0 < turn <= count:
                    start(turn - 1)
                if turn < count:
                    copies += on_host[turn % _HOST_SLOTS].fills(chunks.boxes(turn))
                _copy(pool, threads, copies)
                if done >= 0:
                    yield
    finally:  # After an error, the GPU must still be done with the buffers before they are freed.
        device.synchronize()
        for arrive in arrivals:
            arrive()


def _copy(pool: ThreadPoolExecutor, threads: int, copies: list[Copy]) -> None:
    total = sum(target.nbytes for target, _ in copies)
    share = max(ceil_div(total, threads), _THREAD_BYTES)
    parts: list[Copy] = []
    for target, source in copies:
        count = max(round(target.nbytes / share), 1)
        # The threads divide the outermost axis that is long enough, or else the longest.
        axis = np.lexsort((np.abs(target.strides), np.minimum(target.shape, 4 * count)))[-1]
        parts += zip(*(np.array_split(each, count, axis) for each in (target, source)), strict=True)
    for _ in (pool.map if total > _THREAD_BYTES else map)(lambda part: np.copyto(*part), parts):
        pass
