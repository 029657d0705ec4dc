"""Memory that outlasts a call stays until every stream and every graph has finished with it."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuconv
from cuconv._planning.op import forget_plans
from cuconv._runtime import executable
from tests.backends import EMULATED, Backend
from tests.emulator.streams import Streams
from tests.interop.kinds import LINE, TAPS
from tests.reliability.keepers import KEEPERS, WARM_CALLS
from tests.streams import THREADS

SIDE = 7


class Inputs:
    """Keeps the arrays that it puts, as the caller of another stream must."""

    def __init__(self, device):
        self._backend, self._arrays = Backend("emulator", device), []

    def __call__(self, array):
        self._arrays.append(self._backend.put(array))
        return self._arrays[-1]


def late_result(make):
    """The object, its plans and its tables are dropped while another stream has yet to run."""
    device = Streams(delayed=[SIDE])
    call = make(put := Inputs(device))
    call()
    with device.on_stream(SIDE):
        y = call()
    assert not np.array_equal(y.get(), make(EMULATED.put)())
    del call
    forget_plans()
    gc.collect()
    device.mark(SIDE)()
    del put
    return y.get()


@pytest.mark.parametrize("name", WARM_CALLS)
def test_a_late_stream_reads_the_right_tables(name):
    np.testing.assert_equal(late_result(WARM_CALLS[name]), WARM_CALLS[name](EMULATED.put)())


def test_the_emulator_shows_a_table_that_is_freed_too_soon():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executable, "note_reads", lambda *_: None)
        assert np.isnan(late_result(KEEPERS["Model"])).all()


@pytest.mark.parametrize("name", WARM_CALLS)
def test_a_graph_outlives_the_objects_and_plans_that_it_captured(name):
    device = Streams()
    call = WARM_CALLS[name](_put := Inputs(device))
    want = call().get()
    with device.capture(SIDE) as replay:
        y = call()
    assert not np.array_equal(y.get(), want)
    del call
    forget_plans()
    gc.collect()
    for _ in range(2):
        y[...] = 0
        replay()
        np.testing.assert_equal(y.get(), want)


def test_a_capture_refuses_uploads_by_name():
    device = Streams()
    x, smooth = device.upload(LINE), cuconv.Filter(TAPS)
    cuconv.convolve(x, TAPS)
    with device.capture(SIDE):
        with pytest.raises(ValueError, match="in2 is on the host"):
            cuconv.convolve(x, TAPS)
        with pytest.raises(ValueError, match="once before the capture"):
            smooth(x)
    np.testing.assert_allclose(smooth(x).get(), np.convolve(LINE, TAPS), atol=1e-5)


class Crowded(Streams):
    """Lets other threads in at each allocation, as a GPU would."""

    def empty(self, shape, dtype):
        time.sleep(self.stream() ** 2 / 2000)  # Some repeat the call during others' first.
        return super().empty(shape, dtype)


@pytest.mark.parametrize("name", KEEPERS)
def test_threads_that_all_make_the_first_call_get_the_serial_bits(name):
    streams = range(3, 3 + THREADS)
    device, start = Crowded(delayed=streams[::2]), threading.Barrier(THREADS)
    call = KEEPERS[name](Backend("emulator", device).put)

    def work(stream):
        start.wait()
        with device.on_stream(stream):
            return list(map(device.download, [call() for _ in range(3)]))

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(work, streams))
    np.testing.assert_equal(results, [[KEEPERS[name](EMULATED.put)()] * 3] * THREADS)
