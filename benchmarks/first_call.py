"""The process in which reports/cold_start.py times a row's first call. Each input line is a cue."""

import sys
import time

import cupy

from benchmarks.cases.calls import call_of
from benchmarks.cases.rows import ROWS
from cuconv._runtime.cupy_device import gpu_device

if __name__ == "__main__":
    # A program has made an array of its own by then, so CuPy has a context and has loaded NVRTC.
    cupy.arange(9).get()
    call = call_of(ROWS[sys.argv[1]], gpu_device(0))
    input()
    print("ready", flush=True)
    input()
    start = time.perf_counter()
    call()
    cupy.cuda.runtime.deviceSynchronize()
    print(time.perf_counter() - start, flush=True)
    sys.stdin.read()
