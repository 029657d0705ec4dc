"""Runs one row: checks every answer, then times cuconv and its peers."""

import gc
import importlib.util
import sys
import time
from collections.abc import Callable
from typing import Any

import cupy
import cupyx.scipy.signal

import cuconv
from benchmarks.data import random_array
from benchmarks.peers import peers
from benchmarks.report import Result
from benchmarks.rows import Row
from benchmarks.timing import seconds_per_call
from cuconv._core.cupy_device import card


def describe_setup(bandwidth: float) -> str:
    libraries = f"CuPy {cupy.__version__}"
    if importlib.util.find_spec("torch"):
        import torch

        cudnn = torch.backends.cudnn.version()
        libraries += f", PyTorch {torch.__version__}, cuDNN {cudnn // 10000}.{cudnn // 100 % 100}"
    name = card(cupy.cuda.Device().id).name
    return f"{name}; copies at {bandwidth / 1e12:.2f} TB/s; {libraries}."


def measure(name: str, row: Row, bandwidth: float, wanted: list[str] | None = None) -> Result:
    """`wanted` narrows the peers to those with one of these words in their name."""
    x, h = random_array(row.x_shape, row.dtype), random_array(row.h_shape, row.dtype, seed=1)
    wide = cupy.result_type(x, cupy.float64)
    want = cupyx.scipy.signal.fftconvolve(x.astype(wide), h.astype(wide), "same", row.axes)

    def ours() -> Any:
        return cuconv.convolve(x, h, "same", axes=row.axes)

    first_seconds, scratch_bytes = _first_call(ours)
    if not _is_right(ours(), want, x.dtype):
        raise AssertionError(f"{name}: cuconv's answer is wrong")
    with cuconv.profile() as run:
        ours()
    plan = run.stages[-1].plan
    seconds = seconds_per_call(ours)

    peer_seconds, failures = {}, {}
    for peer, call in peers(row, x, h):
        if wanted and not any(word in peer for word in wanted):
            continue
        try:
            if _is_right(cupy.from_dlpack(call()), want, x.dtype):
                peer_seconds[peer] = seconds_per_call(call)
            else:
                failures[peer] = "wrong answer"
        except Exception as error:  # A peer may lack the dtype, or run out of memory.
            failures[peer] = type(error).__name__
        _release_memory()

    floor = 2 * x.nbytes / bandwidth
    if plan.startswith("direct"):
        floor = max(floor, x.size * h.size / _multiply_add_rate(x.dtype))
    return Result(name, plan, seconds, first_seconds, scratch_bytes, floor, peer_seconds, failures)


def _first_call(call: Callable[[], Any]) -> tuple[float, int]:
    """Its seconds, compiling included, and the most memory that it takes beyond its output."""
    pool = cupy.cuda.MemoryPool()
    start = time.perf_counter()
    with cupy.cuda.using_allocator(pool.malloc):
        output = call()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start, pool.total_bytes() - output.nbytes


def _is_right(got: Any, want: Any, dtype: Any) -> bool:
    """Whether every element is right: to the integer, or to a small share of the largest."""
    tolerance = 0.5 if dtype.kind == "i" else 500 * cupy.finfo(dtype).eps * abs(want).max()
    return bool(abs(got.reshape(want.shape) - want).max() < tolerance)


def _multiply_add_rate(dtype: Any) -> float:
    """A Hopper card's peak: 128 float32 lanes a multiprocessor, and 64 for float64 and int32."""
    attributes = cupy.cuda.Device().attributes
    lanes = 128 if dtype == "float32" else 64
    return float(lanes * attributes["MultiProcessorCount"] * attributes["ClockRate"] * 1e3)


def _release_memory() -> None:
    gc.collect()
    cupy.fft.config.get_plan_cache().clear()
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
