"""The emulator bites: each planted bug is caught."""

from pathlib import Path

import numpy as np
import pytest

from cuconv._runtime.program import Grid, Mapped
from cuconv._runtime.sources import Kernel
from cuconv._runtime.tensor_map import TensorMap
from tests.emulator import EMULATOR, KernelFault
from tests.planning import execute

PLANTED = str(Path(__file__).with_name("planted.cu"))
GRID = Grid(blocks=1, threads=64, shared_bytes=256)
ROWS = TensorMap(
    np.dtype("f4"), 0, (1, 1, 1, 2, 32), (0, 0, 0, 128), (1, 1, 1, 1, 32), (1,) * 5, False
)
LAST = (np.int32(63),)


def launch(kernel, grid, arguments, *arrays):
    execute(lambda build, *buffers: build.launch(kernel, grid, *arguments(*buffers)), *arrays)


def run(bug="kNone", grid=GRID, constants=LAST):
    x, y = EMULATOR.upload(np.arange(64, dtype="f4")), EMULATOR.empty((64,), "f4")
    launch(
        Kernel.instance(PLANTED, f"cuconv::{bug}"), grid, lambda *both: (*both, *constants), x, y
    )
    return y.get()


def test_the_sound_kernel_passes():
    assert run().tolist() == list(range(63, -1, -1))


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("kReadPastEnd", "global memory access out of bounds"),
        ("kWriteBeforeStart", "global memory access out of bounds"),
        ("kSharedOverrun", "shared memory access out of bounds"),
        ("kMisalignedVector", "misaligned"),
        ("kPointsInMemory", "must be in registers"),
        ("kPowersInMemory", "must be in registers"),
        ("kMissingBarrier", "race"),
        ("kWarpBarrierOnly", "race"),
        ("kWinnerTakesAll", "race"),
        ("kWaitForLaterBlock", "has not started"),
        ("kDivergentBarrier", "only some threads"),
    ],
)
def test_faults_are_raised(bug, message):
    with pytest.raises(KernelFault, match=message):
        run(bug)
    assert run()[0] == 63  # The emulator recovers.


@pytest.mark.parametrize(
    ("bug", "poisoned"), [("kMissingWait", 64), ("kWaitForTooFew", 64), ("kUnwrittenOutput", 1)]
)
def test_unwritten_memory_is_poison(bug, poisoned):
    assert np.isnan(run(bug)).sum() == poisoned


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constants": ()}, "2 arguments for 3"),
        ({"constants": (63,)}, "argument 2 does not match"),
        ({"grid": GRID._replace(blocks=2**31)}, "launch limits"),
        ({"grid": GRID._replace(threads=1025)}, "launch limits"),
        ({"grid": GRID._replace(shared_bytes=2**18)}, "too much shared memory"),
    ],
)
def test_bad_launches_are_refused(options, message):
    with pytest.raises(KernelFault, match=message):
        run(**options)


def run_ring(bug="kNoRingBug", layout=ROWS):
    x, y = EMULATOR.upload(np.arange(64, dtype="f4")), EMULATOR.empty((64,), "f4")
    kernel = Kernel.instance(PLANTED.replace(".cu", "_ring.cu"), f"cuconv::{bug}")
    launch(kernel, GRID, lambda x, y: (Mapped(x, layout), y), x, y)
    return y.get().tolist()


def test_a_ring_loses_rows_that_are_read_too_early_or_too_late():
    assert run_ring() == list(range(64))
    assert np.isnan(run_ring("kReadBeforeFull")[:32]).all()
    assert run_ring("kReleaseBeforeRead")[:32] == list(range(32, 64))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bug": "kNeverReleased"}, "deadlock"),
        ({"bug": "kLeftInFlight"}, "on its way"),
        ({"layout": ROWS._replace(offset=4)}, "misaligned"),
        ({"layout": ROWS._replace(offset=16)}, "leaves its array"),
        ({"layout": ROWS._replace(steps=(1, 1, 1, 9, 1))}, "too large a box"),
    ],
)
def test_faults_of_the_copy_engine_are_raised(options, message):
    with pytest.raises(KernelFault, match=message):
        run_ring(**options)
