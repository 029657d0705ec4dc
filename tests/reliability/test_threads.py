"""Eight threads that all make an object's first use."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.backends import EMULATED, Backend
from tests.emulator import Emulator
from tests.reliability.keepers import KEEPERS
from tests.streams import THREADS


class Crowded(Emulator):
    """Lets other threads in wherever a card would, and notes the memory that they borrow.

    A pool hands freed memory straight back to the stream that allocated it, so what another
    stream has been given to read must stay alive.
    """

    def __init__(self):
        super().__init__()
        self.borrowed, self._owners, self._turn = [], {}, threading.Lock()
        self.delays = {}

    def empty(self, shape, dtype):
        time.sleep(self.delays.get(self.owner(), 0))
        array = super().empty(shape, dtype)
        self._owners[id(array.base)] = self.owner()
        weakref.finalize(array.base, self._owners.pop, id(array.base))
        return array

    def _launch(self, kernel, grid, arguments):
        for memory in map(_memory_of, arguments):
            if self._owners.get(id(memory), self.owner()) != self.owner():
                self.borrowed.append(weakref.ref(memory))
        with self._turn:
            super()._launch(kernel, grid, arguments)


def _memory_of(array):
    return array if getattr(array, "base", None) is None else _memory_of(array.base)


@pytest.mark.parametrize("name", KEEPERS)
def test_threads_get_the_serial_bits_from_memory_that_stays(name):
    want, card = KEEPERS[name](EMULATED.put)(), Crowded()
    call, start = KEEPERS[name](Backend("emulator", card).put), threading.Barrier(THREADS)

    def work(index):
        card.delays[card.owner()] = index**2 / 1000  # Some repeat the call during others' first.
        start.wait()
        return [call() for _ in range(3)]

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(work, range(THREADS)))
    np.testing.assert_equal(results, [[want] * 3] * THREADS)
    assert card.borrowed
    assert all(memory() is not None for memory in card.borrowed)
