"""Times calls on the GPU, and measures the card's ceilings."""

import statistics
import time
from collections.abc import Callable

import cupy


def seconds_per_call(call: Callable[[], object], rounds: int = 9, burst: float = 4e-3) -> float:
    """The median over `rounds` bursts of warm calls, by the host's clock.

    A burst lasts about `burst` seconds and ends when the card is idle, so the host's work counts
    wherever the card has to wait for it.
    """
    _time_burst(call, 1)
    once = _time_burst(call, 1)
    calls = max(1, round(burst / once))
    return statistics.median(_time_burst(call, calls) for _ in range(rounds if once < 0.02 else 3))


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
