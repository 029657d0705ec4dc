"""An emulator whose streams can fall behind or be captured, and whose pool poisons freed memory."""

import threading
import weakref
from collections import deque
from contextlib import contextmanager
from functools import partial

import numpy as np

from tests.emulator import POISON, EmulatedArray, Emulator, KernelFault


class Streams(Emulator):
    """The work of a `delayed` stream runs only when something waits for it.

    Like CuPy's pool, it hands a freed block back to the stream that allocated it. The block's next
    owner then overwrites it as soon as that stream allows.
    """

    def __init__(self, delayed=()):
        super().__init__()
        self._queues = {stream: deque() for stream in delayed}
        self._graphs, self._blocks, self._turn = {}, [], threading.RLock()

    def submit(self, stream, work):
        with self._turn:
            if (queue := self._graphs.get(stream, self._queues.get(stream))) is None:
                work()
            else:
                queue.append(work)

    def mark(self, stream):
        if stream in self._graphs:
            raise KernelFault("a wait for a stream that is being captured")
        reached = []
        self.submit(stream, partial(reached.append, True))

        def wait():
            with self._turn:
                while not reached:
                    self._queues[stream].popleft()()

        return wait

    def synchronize(self):
        self.mark(self.stream())()

    def follow(self, later, earlier):
        self.submit(later, self.mark(earlier))

    def is_capturing(self, stream):
        return stream in self._graphs

    @contextmanager
    def capture(self, stream):
        """Gives a function that replays the work of the block."""
        graph = self._graphs[stream] = []
        try:
            with self.on_stream(stream):
                yield lambda: [work() for work in graph]
        finally:
            del self._graphs[stream]

    @contextmanager
    def graph_memory(self, nbytes, stream):
        self._blocks.append(block := np.full(nbytes, POISON, np.uint8))
        yield block.ctypes.data

    def empty(self, shape, dtype):
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self._blocks.append(block := np.full(nbytes, POISON, np.uint8))
        owner = np.frombuffer(memoryview(block), np.uint8)  # Every view has it as its base.
        weakref.finalize(owner, self._reuse, block, self.stream()).atexit = False
        array = np.ndarray(shape, dtype, owner).view(EmulatedArray)
        array.emulator = self
        return array

    def _reuse(self, block, stream):
        poison = partial(block.fill, POISON)
        if stream in self._queues:
            self._queues[stream].append(poison)
        else:
            poison()
