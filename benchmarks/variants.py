"""Times chosen plans on a problem, where a public call would take only the planner's choice."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cupy

from benchmarks.data import random_array
from benchmarks.signal_cases import Case
from benchmarks.timing import queued_seconds, seconds_per_call
from cuconv._planning.cost import smooth_maximum
from cuconv._planning.workspace import Workspace
from cuconv._runtime.cupy_device import card
from cuconv._runtime.device import Array, Device
from cuconv._runtime.launch import HOST_LAUNCH_SECONDS
from cuconv._runtime.profile import profile
from cuconv._signal import gpu
from cuconv._signal.planner import Plan


def compile_all(preparations: Iterable[Callable[[Device], object]]) -> None:
    """Fill the kernel cache from many threads. NVRTC runs without the interpreter's lock."""

    def run(prepare: Callable[[Device], object]) -> None:
        with cupy.cuda.Device(0) as device, profile():  # A profile waits for each kernel.
            device.synchronize()  # Gives a new thread its context.
            prepare(card(0))

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, preparations))


def compile_plans(trials: Iterable[tuple[Case, list[Plan]]]) -> None:
    compile_all(
        partial(gpu.prepare, plan=plan, geometry=case.geometry)
        for case, plans in trials
        for plan in plans
    )


def time_plan(case: Case, plan: Plan, in1: Array, in2: Array, y: Array, burst: float) -> float:
    device = card(0)
    step, operands = gpu.prepare(device, plan, case.geometry), case.problem.operands(in1, in2)

    def call() -> None:
        step(*operands, y, Workspace(device))

    if plan.method == "direct":  # The host's drift would hide the differences between small ones.
        return smooth_maximum([queued_seconds(call), HOST_LAUNCH_SECONDS])
    return seconds_per_call(call, rounds=3, burst=burst)


def time_plans(case: Case, plans: list[Plan], burst: float = 1e-3) -> list[float]:
    in1, in2 = random_array(case.x_shape, case.dtype), random_array(case.h_shape, case.dtype, 1)
    y = cupy.empty(case.problem.shape, case.dtype)
    times = [time_plan(case, plan, in1, in2, y, burst) for plan in plans]
    if cupy.get_default_memory_pool().total_bytes() > card(0).limits.memory_bytes / 4:
        cupy.get_default_memory_pool().free_all_blocks()
    return times
