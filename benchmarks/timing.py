"""Times calls on the GPU, and measures the card's ceilings."""

import statistics
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import cupy

_DELAY = cupy.RawKernel(
    'extern "C" __global__ void delay() { for (auto t = clock64(); clock64() - t < 400000;); }',
    "delay",
)


def seconds_per_call(call: Callable[[], object], rounds: int = 9, burst: float = 4e-3) -> float:
    """The median over `rounds` bursts of warm calls, by the host's clock.

    A burst lasts about `burst` seconds and ends when the card is idle, so the host's work counts
    wherever the card has to wait for it.
    """
    _time_burst(call, 1)
    once = _time_burst(call, 1)
    calls = max(1, round(burst / once))
    return statistics.median(_time_burst(call, calls) for _ in range(rounds if once < 0.02 else 3))


def queued_seconds(call: Callable[[], object], calls: int = 3) -> float:
    """The card's own time for a call: the host queues several while a kernel holds the card up."""
    times = []
    for _ in range(3):
        _DELAY((1,), (1,), ())
        call()
        start = cupy.cuda.get_current_stream().record()
        for _ in range(calls):
            call()
        stop = cupy.cuda.get_current_stream().record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 1e3 / calls)
    return float(statistics.median(times))


def _time_burst(call: Callable[[], object], calls: int) -> float:
    cupy.cuda.runtime.deviceSynchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    cupy.cuda.runtime.deviceSynchronize()
    return (time.perf_counter() - start) / calls


def copy_bandwidth() -> float:
    """Bytes read plus bytes written in a second, by the driver's own copy."""
    source = cupy.random.default_rng(0).standard_normal(2**26, dtype="float32")
    target = cupy.empty_like(source)
    size: int = source.nbytes
    return (
        2 * size / seconds_per_call(lambda: target.data.copy_from_device_async(source.data, size))
    )


def multiply_add_rate(dtype: Any) -> float:
    """A Hopper card's peak: 128 float32 lanes a multiprocessor, and 64 for float64 and int32."""
    attributes = cupy.cuda.Device().attributes
    lanes = 128 if dtype == "float32" else 64
    return float(lanes * attributes["MultiProcessorCount"] * attributes["ClockRate"] * 1e3)


@cache
def tensor_rate(dtype: str) -> float:
    """Multiply-adds a second in cuBLAS's product of large matrices, with float32 as TF32."""
    import torch

    size = 8192
    torch.backends.cuda.matmul.allow_tf32 = True
    matrix = torch.randn(size, size, device="cuda", dtype=getattr(torch, dtype))
    other = matrix.T.clone()
    seconds = seconds_per_call(lambda: matrix @ other)
    torch.backends.cuda.matmul.allow_tf32 = False
    return size**3 / seconds
