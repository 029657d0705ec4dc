"""Times chosen plans on a problem, where a public call would take only the planner's choice."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy

from benchmarks.cases.data import random_array
from benchmarks.timing import queued_seconds, seconds_per_call
from benchmarks.tuning.families import Tuned, TunedSignal
from cuconv._base.spec import Array
from cuconv._planning.cost import HOST_LAUNCH_SECONDS, smooth_maximum
from cuconv._runtime.builder import Builder
from cuconv._runtime.cupy_device import gpu_device
from cuconv._runtime.executable import Executable
from cuconv._runtime.program import Program


def program_of(problem: Tuned, plan: Any) -> Program:
    build = Builder(gpu_device(0), problem.specs)
    problem.bind(build, plan, *build.operands)
    return build.program()


def compile_all(trials: Iterable[tuple[Tuned, list[Any]]]) -> None:
    """As many kernels at a time as there are cores. NVRTC runs without the interpreter's lock."""
    programs = (program_of(problem, plan) for problem, plans in trials for plan in plans)
    kernels = {launch.kernel for program in programs for launch in program.launches()}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda kernel: gpu_device(0).compile(kernel)(), kernels))


def as_call(program: Program, arrays: Sequence[Array]) -> Callable[[], None]:
    device = gpu_device(0)
    executable = Executable(device, program)
    tables = [table_of(None).on(device, device.stream()) for table_of in executable.given_tables]
    addresses = [array.data.ptr for array in arrays] + [table.address for table in tables]
    return lambda: executable.run([*addresses], device.stream())


def time_plans(problem: Tuned, plans: list[Any], burst: float = 1e-3) -> list[float]:
    """The operands are dense, so random numbers in any order fill them."""
    arrays = [random_array(s.shape, s.dtype.name, seed) for seed, s in enumerate(problem.specs)]
    least = HOST_LAUNCH_SECONDS * isinstance(problem, TunedSignal)
    times = []
    for plan in plans:
        call = as_call(program_of(problem, plan), arrays)
        if problem.is_timed_on_host(plan):
            times.append(seconds_per_call(call, rounds=3, burst=burst))
        else:
            times.append(smooth_maximum([queued_seconds(call), least]))
    if cupy.get_default_memory_pool().total_bytes() > gpu_device(0).limits.memory_bytes / 4:
        cupy.get_default_memory_pool().free_all_blocks()
    return times
