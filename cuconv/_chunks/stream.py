"""Runs the chunks of `convolve_chunked`, through a card or on the host."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np

from cuconv._chunks.cutting import as_slices, within
from cuconv._chunks.plan import CARD_SLOTS, Chunks, Layout
from cuconv._core.device import Array, Device, HostArray
from cuconv._core.dtypes import DType
from cuconv._core.integers import ceil_div
from cuconv._core.operands import Shape
from cuconv._signal import cpu, gpu

_HOST_SLOTS = CARD_SLOTS + 1  # The host empties and refills one while the card has the others.
_MOST_THREADS = 16
_THREAD_BYTES = 1 << 20  # A smaller copy is not worth a thread.

Copy: TypeAlias = tuple[HostArray, HostArray]  # A target and its source.


class Slot:
    """Room for one chunk of x, h and y. `stored` has them contiguous, and `arrays` as they are."""

    def __init__(self, chunks: Chunks, empty: Callable[[Shape, DType], Array]) -> None:
        forms = list(zip(chunks.layouts, chunks.shapes, strict=True))
        self.stored = [empty(layout.stored(shape), layout.dtype) for layout, shape in forms]
        self.arrays = list(map(_in_order, self.stored, chunks.layouts))
        self._boxes: list[list[range] | None] = [None, None]

    def stale(self, boxes: Sequence[list[range]]) -> list[int]:
        """Which of x and h it has to be given anew, to hold these boxes. It then counts as such."""
        changed = [n for n in range(2) if boxes[n] != self._boxes[n]]
        self._boxes = list(boxes[:2])
        return changed

    def fills(self, arrays: Sequence[HostArray], boxes: Sequence[list[range]]) -> Iterator[Copy]:
        """What sticks out of the arrays becomes zero at once."""
        for n in self.stale(boxes):
            part, room = _overlap(arrays[n], boxes[n])
            for axis, side in enumerate(room):
                for rest in slice(side.start), slice(side.stop, None):
                    self.arrays[n][(*room[:axis], rest)] = 0
            yield self.arrays[n][room], part

    def drain(self, out: HostArray, box: list[range]) -> Copy:
        part, room = _overlap(out, box)
        return part, self.arrays[2][room]


def _in_order(stored: Array, layout: Layout) -> Array:
    return stored.transpose(layout.axes)


def _overlap(array: HostArray, box: list[range]) -> tuple[HostArray, tuple[slice, ...]]:
    """The part of an array that is in a box, and where it lies there."""
    inside = list(map(within, box, array.shape))
    room = (range(a.start - b.start, a.stop - b.start) for a, b in zip(inside, box, strict=True))
    return array[as_slices(inside)], as_slices(room)


def through_host(chunks: Chunks, x: HostArray, h: HostArray, out: HostArray) -> Generator[None]:
    """Yields as each chunk is finished."""
    slot, problem = Slot(chunks, np.empty), chunks.problem
    for boxes in map(chunks.boxes, range(len(chunks))):
        for target, source in slot.fills((x, h), boxes):
            target[...] = source
        part, room = _overlap(out, boxes[2])
        part[...] = cpu.convolve(problem, *problem.operands(*slot.arrays[:2]))[room]
        yield


def through_card(
    device: Device, chunks: Chunks, x: HostArray, h: HostArray, out: HostArray
) -> Generator[None]:
    """The same. The host fills chunk t and drains t - 3, while the card has the two between.

    One thread copies at a fraction of the bus's rate, so the host's copies are shared among many.
    """
    count, problem = len(chunks), chunks.problem
    pinned = [Slot(chunks, device.pinned) for _ in range(min(count, _HOST_SLOTS))]
    on_card = [Slot(chunks, device.empty) for _ in range(min(count, CARD_SLOTS))]
    device.synchronize()  # Earlier work may still use that memory, and copies do not wait for it.
    arrivals: deque[Callable[[], None]] = deque()

    def start(index: int) -> None:
        host, slot = pinned[index % _HOST_SLOTS], on_card[index % CARD_SLOTS]
        for n in slot.stale(chunks.boxes(index)):
            device.upload_aside(slot.stored[n], host.stored[n])
        gpu.convolve(device, problem, *problem.operands(*slot.arrays[:2]), slot.arrays[2])
        arrivals.append(device.download_aside(host.stored[2], slot.stored[2]))

    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    try:
        with ThreadPoolExecutor(threads, "cuconv") as pool:
            for turn in range(count + _HOST_SLOTS):
                done, copies = turn - _HOST_SLOTS, []
                if done >= 0:
                    arrivals.popleft()()
                    copies.append(pinned[done % _HOST_SLOTS].drain(out, chunks.boxes(done)[2]))
                if 0 < turn <= count:
                    start(turn - 1)
                if turn < count:
                    copies += pinned[turn % _HOST_SLOTS].fills((x, h), chunks.boxes(turn))
                _copy(pool, threads, copies)
                if done >= 0:
                    yield
    finally:  # After an error, the card must still be done with the buffers before they are freed.
        device.synchronize()
        for arrive in arrivals:
            arrive()


def _copy(pool: ThreadPoolExecutor, threads: int, copies: list[Copy]) -> None:
    total = sum(target.nbytes for target, _ in copies)
    share = max(ceil_div(total, threads), _THREAD_BYTES)
    parts: list[Copy] = []
    for target, source in copies:
        count = max(round(target.nbytes / share), 1)
        # The outermost axis that has enough to share out, or else the longest.
        axis = np.lexsort((np.abs(target.strides), np.minimum(target.shape, 4 * count)))[-1]
        parts += zip(*(np.array_split(each, count, axis) for each in (target, source)), strict=True)
    for _ in (pool.map if total > _THREAD_BYTES else map)(lambda part: np.copyto(*part), parts):
        pass
