"""Where a test can run: the host path, the emulator, and a GPU if there is one."""

from functools import cache

import numpy as np
import pytest

from cuconv._runtime.availability import gpu_problem
from tests.emulator import EMULATOR, EmulatedArray, Emulator, limits_of


@cache
def has_gpu():
    return gpu_problem() is None


class Backend:
    def __init__(self, name, emulator=EMULATOR):
        self.name = name
        self.emulator = emulator

    def __repr__(self):
        return self.name

    @property
    def limits(self):
        if self.name == "gpu":
            from cuconv._runtime import cupy_device

            return cupy_device.gpu_device(0).limits
        return self.emulator.limits

    def put(self, array):
        """A contiguous copy on this back end."""
        array = np.array(array, order="C")
        if self.name == "gpu":
            import cupy

            return cupy.asarray(array)
        return self.emulator.upload(array) if self.name == "emulator" else array

    def broadcast(self, array, shape):
        options = {} if self.name == "gpu" else {"subok": True}
        return np.broadcast_to(self.put(array), shape, **options)

    def get(self, array):
        """A result on the host, which must be this back end's type of array."""
        if self.name == "cpu":
            assert type(array) is np.ndarray or isinstance(array, np.generic)
            return np.asarray(array)
        if self.name == "gpu":
            import cupy

            assert isinstance(array, cupy.ndarray)
        else:
            assert isinstance(array, EmulatedArray)
        return array.get()


CPU, EMULATED, GPU = map(Backend, ("cpu", "emulator", "gpu"))
TURING = Backend("emulator", Emulator(limits_of(75)))
DEVICES = [
    pytest.param(EMULATED, id="emulator"),
    pytest.param(GPU, id="gpu", marks=pytest.mark.gpu),
]
BACKENDS = [pytest.param(CPU, id="cpu"), *DEVICES]
