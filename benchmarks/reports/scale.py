"""Time `convolve_chunked` beside plain copies of its arrays to the GPU and back."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import cuconv
from benchmarks.reports.page import table_command
from cuconv._chunks import stream

SAMPLES, TAPS, MEMORY, TARGET = 2**31, 1023, 2**29, 0.7
_PIECE = 2**24  # Samples in one plain copy.


def median_seconds(call: Callable[[], object], rounds: int = 3) -> float:
    times = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def copy_both_ways(x: Any, y: Any, threads: int) -> Callable[[], object]:
    """By the driver. Each thread has a stream, so that the two directions overlap."""
    import cupy

    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(threads)]
    lanes = [(stream, cupy.empty(_PIECE, x.dtype)) for stream in streams]

    def run(lane: int) -> None:
        stream, room = lanes[lane]
        for start in range(lane * _PIECE, len(x), threads * _PIECE):
            up, down = x[start : start + _PIECE], y[start : start + _PIECE]
            room.data.copy_from_host_async(up.ctypes.data, up.nbytes, stream)
            room.data.copy_to_host_async(down.ctypes.data, down.nbytes, stream)
        stream.synchronize()

    def call() -> None:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, range(threads)))

    return call


def noise(empty: Callable[..., Any]) -> Any:
    import cupy

    x, rng = empty(SAMPLES, np.float32), cupy.random.default_rng(0)
    for start in range(0, SAMPLES, _PIECE):
        rng.standard_normal(_PIECE, np.float32).get(out=x[start : start + _PIECE])
    return x


def measure_arrays(empty: Callable[..., Any]) -> dict[str, float]:
    import cupy

    x, y = noise(empty), empty(SAMPLES, np.float32)
    h = np.random.default_rng(0).standard_normal(TAPS, np.float32)

    def ours() -> None:
        cuconv.convolve_chunked(x, h, "same", out=y, memory=MEMORY)

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        times = {"ours": median_seconds(ours), "gpu_bytes": pool.total_bytes()}
    for start in range(SAMPLES // 64 - TAPS // 2, SAMPLES - TAPS, SAMPLES // 64):
        around = x[start - TAPS : start + 2 * TAPS].astype(float), y[start : start + TAPS]
        want = np.convolve(around[0], h, "same")[TAPS:-TAPS]
        np.testing.assert_allclose(around[1], want, atol=2e-4)
    with mock.patch.object(stream, stream._convolve.__name__):
        times["staged"] = median_seconds(ours)
    for threads in 1, 8:
        times[f"driver {threads}"] = median_seconds(copy_both_ways(x, y, threads), rounds=1)
    return times


def measure(path: Path) -> None:
    import cupyx

    from benchmarks.measure import describe_setup
    from benchmarks.timing import copy_bandwidth

    kinds = {"Ordinary": measure_arrays(np.empty), "Pinned": measure_arrays(cupyx.empty_pinned)}
    path.write_text(json.dumps({"setup": describe_setup(copy_bandwidth()), **kinds}, indent=1))


def table(saved: dict[str, Any]) -> Iterator[str]:
    yield from (saved.pop("setup"), "")
    yield (
        "| Arrays | `convolve_chunked` | Driver | Driver, 8 streams | Pipeline, no kernel "
        "| Share of the fastest | Target | GPU MiB |"
    )
    yield "|---|--:|--:|--:|--:|--:|--:|--:|"
    for kind, times in saved.items():
        rates = [4e-9 * SAMPLES / times[way] for way in ("ours", "driver 1", "driver 8", "staged")]
        share = rates[0] / max(rates[1:])
        goal = f"{TARGET:.0%}" + ", missed" * (share < TARGET)
        cells = *(f"{rate:.1f}" for rate in rates), f"{share:.0%}", goal
        yield f"| {kind} | {' | '.join(cells)} | {times['gpu_bytes'] / 2**20:.0f} |"


def render(path: Path) -> str:
    return "\n".join(table(json.loads(path.read_text())))


if __name__ == "__main__":
    table_command("scale", __doc__, "scale", measure, render)
