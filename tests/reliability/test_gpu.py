"""A real GPU under load: racing threads and processes, a capped pool, and many shapes."""

import gc
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuconv
from tests.backends import GPU
from tests.interop.kinds import CALLS, LINE, TABLE, TAPS
from tests.reliability.keepers import KEEPERS
from tests.reliability.test_cupy import python
from tests.streams import THREADS

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu


def on_host(results):
    return list(map(cupy.asnumpy, results if isinstance(results, tuple) else [results]))


@pytest.mark.parametrize("name", KEEPERS)
def test_threads_that_race_to_a_first_use_get_the_serial_bits(name):
    want, start = KEEPERS[name](GPU.put)().get(), threading.Barrier(THREADS)

    def work(call):
        with cupy.cuda.Stream(non_blocking=True):
            start.wait(60)
            return [y.get() for y in [call() for _ in range(5)]]

    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(5):
            call = KEEPERS[name](GPU.put)
            cupy.cuda.runtime.deviceSynchronize()
            np.testing.assert_equal(list(pool.map(work, [call] * THREADS)), [[want] * 5] * THREADS)


def test_four_processes_fill_an_empty_cache_and_a_fifth_mends_it(tmp_path):
    def check(_=None):
        assert "A convolution on GPU" in python(tmp_path, "-m", "cuconv").stdout

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))
    sizes = {entry: entry.stat().st_size for entry in tmp_path.iterdir()}
    assert sizes
    for entry in sizes:
        entry.write_bytes(entry.read_bytes()[:-100])
    check()
    assert {entry: entry.stat().st_size for entry in tmp_path.iterdir()} == sizes


def _chunked(put):
    return cuconv.convolve_chunked(np.tile(LINE, 99), TAPS)


@pytest.mark.parametrize("name", [*CALLS, *KEEPERS, "convolve_chunked"])
def test_a_capped_pool_raises_and_the_next_call_works(name):
    def new_call():
        if name in KEEPERS:
            return KEEPERS[name](GPU.put)
        return lambda: CALLS.get(name, _chunked)(GPU.put)

    want = on_host(new_call()())
    refusal = MemoryError if name == "voxelize" else cupy.cuda.memory.OutOfMemoryError
    for limit in itertools.chain([1], (round(512 * 1.2**step) for step in itertools.count())):
        call, pool = new_call(), cupy.cuda.MemoryPool()
        pool.set_limit(limit)
        with cupy.cuda.using_allocator(pool.malloc):
            try:
                call()
                break
            except refusal:
                pool.set_limit(0)
                np.testing.assert_equal(on_host(call()), want)
    assert limit > 1


def _call_of_length(family, n):
    x, taps = cupy.ones(n, "float32"), cupy.ones(9, "float32")
    match family:
        case "signal":
            cuconv.convolve(x, taps)
        case "resample":
            cuconv.upfirdn(taps, x, 2, 3)
        case "layers":
            cuconv.conv_nd(x.reshape(1, 1, n), taps.reshape(3, 1, 3))
        case "volterra":
            cuconv.volterra_convolve(x, [None, taps, taps.reshape(3, 3)])
        case "lut":
            codes, weight = x.astype("int8").reshape(1, 1, n), taps.astype("int8").reshape(3, 1, 3)
            cuconv.lut_conv(codes, weight, TABLE)
        case "sparse":
            kmap = cuconv.sparse_kernel_map(cupy.arange(n)[:, None], 3)
            cuconv.sparse_conv(x[:, None], taps.reshape(3, 1, 3), kmap)


@pytest.mark.parametrize("family", ["signal", "resample", "layers", "volterra", "lut", "sparse"])
def test_memory_is_flat_over_2000_shapes(family):
    """The first 1,400 fill the caches. A leak would keep something for each of the others."""
    lengths = np.random.default_rng(0).permutation(range(3000, 5000)).tolist()
    pool, marks = cupy.cuda.MemoryPool(), []
    with cupy.cuda.using_allocator(pool.malloc):
        for part in lengths[:1400], lengths[1400:]:
            for n in part:
                _call_of_length(family, n)
            cupy.cuda.runtime.deviceSynchronize()
            gc.collect()
            marks.append([pool.used_bytes(), pool.total_bytes(), sys.getallocatedblocks()])
    assert (np.diff(marks, axis=0) < [2**16, 2**20, 2000]).all(), marks


def test_cupy_works_in_a_new_thread_after_its_first_call():
    x = cupy.ones(100, "float32")
    with ThreadPoolExecutor(1) as pool:
        total = pool.submit(lambda: float((cuconv.convolve(x, x[:3]) + 1).sum())).result()
    assert total == 402
