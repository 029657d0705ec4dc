"""Helpers of the tests that need a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

THREADS = 8


def hold_up_stream():
    """Queue a kernel that runs for about half a second."""
    import cupy

    source = 'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 1e9;); }'
    cupy.RawKernel(source, "spin")((1,), (1,), ())


def assert_threads_get_the_serial_bits(calls):
    """Repeat each call in a thread and on a stream of its own."""
    import cupy

    serial = [call().get() for call in calls]

    def work(call):
        with cupy.cuda.Stream(non_blocking=True):
            return [y.get() for y in [call() for _ in range(10)]]

    with ThreadPoolExecutor(len(calls)) as pool:
        for results, want in zip(pool.map(work, calls), serial, strict=True):
            for got in results:
                np.testing.assert_array_equal(got, want)
