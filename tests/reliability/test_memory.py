"""A GPU that runs out of memory, and objects that give theirs back."""

import gc
import itertools
import weakref

import numpy as np
import pytest

from tests.backends import EMULATED, Backend
from tests.emulator import Emulator
from tests.interop.kinds import CALLS
from tests.reliability.keepers import KEEPERS


class Ledger(Emulator):
    """Knows the bytes in use, and refuses the allocation after the next `grants`.

    Every cache is keyed by the GPU, so a new one starts cold.
    """

    def __init__(self, grants=-1):
        super().__init__()
        self.grants, self._live = grants, weakref.WeakValueDictionary()

    def empty(self, shape, dtype):
        self.grants -= 1
        if self.grants == -1:
            raise MemoryError("the ledger is full")
        array = super().empty(shape, dtype)
        self._live[id(array.base)] = array.base
        return array

    @property
    def used_bytes(self):
        return sum(memory.nbytes for memory in self._live.values())


def assert_survives_each_refusal(start, want):
    """`start(put)` gives a call. Refuse each of its allocations in turn, and then call it again."""
    for grants in itertools.count():
        gpu = Ledger()
        call = start(Backend("emulator", gpu).put)
        gpu.grants = grants
        try:
            call()
        except MemoryError:
            np.testing.assert_equal(call(), want)
        else:
            assert gpu.grants == 0, "the error was swallowed"
            assert grants
            return


@pytest.mark.parametrize("name", CALLS)
def test_a_function_works_after_memory_ran_out(name):
    want = CALLS[name](EMULATED.put)
    assert_survives_each_refusal(lambda put: lambda: CALLS[name](put), want)


@pytest.mark.parametrize("name", KEEPERS)
def test_an_object_works_after_memory_ran_out(name):
    assert_survives_each_refusal(KEEPERS[name], KEEPERS[name](EMULATED.put)())


@pytest.mark.parametrize("name", KEEPERS)
def test_an_object_s_memory_goes_with_it(name):
    """At once: the garbage collector does not know when a GPU is full."""
    gpu, used = Ledger(), []
    gc.disable()
    try:
        for _ in range(3):
            KEEPERS[name](Backend("emulator", gpu).put)()
            used.append(gpu.used_bytes)
    finally:
        gc.enable()
    assert used == used[:1] * 3
