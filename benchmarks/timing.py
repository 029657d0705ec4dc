"""Times calls on the GPU, and measures the GPU's ceilings."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import cupy

_DELAY = cupy.RawKernel(
    'extern "C" __global__ void delay() { for (auto t = clock64(); clock64() - t < 2000000;); }',
    "delay",
)


def seconds_per_call(call: Callable[[], object], rounds: int = 9, burst: float = 4e-3) -> float:
    return in_turns([call], rounds, burst)[0]


def in_turns(
    calls: Sequence[Callable[[], object]], rounds: int = 9, burst: float = 4e-3
) -> list[float]:
    """For each call, the median over `rounds` bursts of warm calls, by the host's clock.

    A burst lasts about `burst` seconds and ends when the GPU is idle, so the host's work counts
    wherever the GPU has to wait for it.
    """
    for call in calls:
        time_burst(call, 1)
    once = [time_burst(call, 1) for call in calls]
    counts = [max(1, round(burst / seconds)) for seconds in once]
    turns = [list(map(time_burst, calls, counts)) for _ in range(rounds if max(once) < 0.02 else 3)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def queued_seconds(call: Callable[[], object], calls: int = 3, delay: int = 1) -> float:
    """The GPU's own time for a call: the host queues several while a kernel holds the GPU up.

    That lasts about `delay` milliseconds.
    """
    times = []
    for _ in range(3):
        for _ in range(delay):
            _DELAY((1,), (1,), ())
        call()
        start = cupy.cuda.get_current_stream().record()
        for _ in range(calls):
            call()
        stop = cupy.cuda.get_current_stream().record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 1e3 / calls)
    return float(statistics.median(times))


def time_burst(call: Callable[[], object], calls: int) -> float:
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
    """A Hopper GPU's peak: 128 float32 lanes an SM, and 64 for float64 and int32."""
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
