"""Runs one row: checks every answer, then times cuconv and its peers."""

import gc
import importlib.util
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cupy

import cuconv
from benchmarks.reports.page import Result
from benchmarks.timing import in_turns, seconds_per_call
from cuconv._runtime.cupy_device import gpu_device

# Where even the best peer is this quick, the times are the host's, whose speed drifts. So cuconv
# and the peers within that drift of the best are timed again, in turns. Longer calls are not: a
# heavy peer leaves the GPU's clock low.
HOST_BOUND_SECONDS = 4e-5
HOST_DRIFT = 2.5


class Trial(NamedTuple):
    """A row with its data on the GPU."""

    ours: Callable[[], Any]
    peers: Iterable[tuple[str, Callable[[], Any]]]
    is_right: Callable[[Any], bool]
    floor_seconds: Callable[[str], float]  # Given the plan that ran.
    without_bias: tuple[Callable[[], Any], Callable[[], Any]] | None = None  # Ours, and a peer's.
    is_host_bound: bool = False  # In part at least, however long the peers take.
    remark: str = ""  # On the data, if they are not the row's own.
    beside: tuple[str, ...] = ()  # These peers have a remark, and the target is not against them.


def describe_setup(bandwidth: float) -> str:
    libraries = f"CuPy {cupy.__version__}"
    if importlib.util.find_spec("torch"):
        import torch

        cudnn = torch.backends.cudnn.version()
        libraries += f", PyTorch {torch.__version__}, cuDNN {cudnn // 10000}.{cudnn // 100 % 100}"
    name = gpu_device(cupy.cuda.Device().id).name
    return f"{name}; copies at {bandwidth / 1e12:.2f} TB/s; {libraries}."


def measure(name: str, trial: Trial, wanted: list[str] | None = None) -> Result:
    """`wanted` narrows the peers to those with one of these words in their name."""
    first_seconds, scratch_bytes = first_call(trial.ours)
    if not trial.is_right(trial.ours()):
        raise AssertionError(f"{name}: cuconv's answer is wrong")
    with cuconv.profile() as run:
        trial.ours()
    plan = run.stages[-1].plan
    # PyTorch's own pool holds the scratch of a call on tensors.
    scratch_bytes = max(scratch_bytes, *(stage.scratch_bytes for stage in run.stages))
    seconds = seconds_per_call(trial.ours)

    peer_seconds, failures = {}, {}
    calls = dict(trial.peers)
    for peer, call in calls.items():
        if wanted and not any(word in peer for word in wanted):
            continue
        try:
            if trial.is_right(as_cupy(call())):
                peer_seconds[peer] = seconds_per_call(call)
            else:
                failures[peer] = "wrong answer"
        except Exception as error:  # A peer may lack the dtype, or run out of memory.
            failures[peer] = type(error).__name__
        release_memory()

    best = min(peer_seconds.values(), default=0)
    if best and (trial.is_host_bound or best < HOST_BOUND_SECONDS):
        rivals = [peer for peer, taken in peer_seconds.items() if taken < HOST_DRIFT * best]
        seconds, *times = in_turns([trial.ours, *map(calls.__getitem__, rivals)], rounds=27)
        peer_seconds.update(zip(rivals, times, strict=True))
    unbiased = in_turns(trial.without_bias) if trial.without_bias and peer_seconds else None
    others = {peer: peer_seconds.pop(peer) for peer in trial.beside if peer in peer_seconds}
    remarks = (f"{taken / seconds:.2f}x {peer}" for peer, taken in others.items())
    floor = trial.floor_seconds(plan)
    return Result(
        name,
        plan,
        seconds,
        first_seconds,
        scratch_bytes,
        floor,
        peer_seconds,
        failures,
        unbiased,
        trial.remark or ", ".join(remarks),
    )


def first_call(call: Callable[[], Any]) -> tuple[float, int]:
    """Its seconds, compiling included, and the most memory that it takes beyond its output."""
    pool = cupy.cuda.MemoryPool()
    start = time.perf_counter()
    with cupy.cuda.using_allocator(pool.malloc):
        output = call()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start, pool.total_bytes() - as_cupy(output).nbytes


def as_cupy(result: Any) -> Any:
    """Any library's array, or a script's list of CuPy's."""
    return cupy.stack(result) if isinstance(result, list) else cupy.from_dlpack(result)


def release_memory() -> None:
    gc.collect()
    cupy.fft.config.get_plan_cache().clear()
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
