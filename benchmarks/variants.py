"""Times chosen plans on a problem, where a public call would take only the planner's choice."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cupy

from benchmarks.timing import seconds_per_call
from cuconv._core.cupy_device import card
from cuconv._core.device import Array
from cuconv._signal import gpu
from cuconv._signal.geometry import Geometry, contiguous_strides, lay_out
from cuconv._signal.plan import Plan
from cuconv._signal.problem import Function, Problem, state_problem


class Case(NamedTuple):
    """`convolve(x, h, mode, axes=axes)` on contiguous arrays."""

    dtype: str
    x_shape: tuple[int, ...]
    h_shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None
    mode: str = "same"

    @property
    def problem(self) -> Problem:
        dtype = cupy.dtype(self.dtype)
        operands = self.x_shape, dtype, self.h_shape, dtype
        options = self.mode, "auto", self.axes, "fill", 0, True
        return state_problem(Function.CONVOLVE, *operands, *options)

    @property
    def geometry(self) -> Geometry:
        problem = self.problem
        shapes = *problem.operands(self.x_shape, self.h_shape), problem.shape
        return lay_out(problem, *(contiguous_strides(s, problem.dtype.itemsize) for s in shapes))


def compile_all(trials: Iterable[tuple[Case, Plan]]) -> None:
    """Fill the kernel cache from many threads. NVRTC runs without the interpreter's lock."""

    def prepare(trial: tuple[Case, Plan]) -> None:
        case, plan = trial
        with cupy.cuda.Device(0) as device:
            device.synchronize()  # Gives a new thread its context.
            gpu.prepare(card(0), plan, case.geometry)

    with ThreadPoolExecutor() as pool:
        list(pool.map(prepare, trials))


def time_plan(case: Case, plan: Plan, in1: Array, in2: Array, y: Array, burst: float) -> float:
    steps = gpu.prepare(card(0), plan, case.geometry)
    x, h = case.problem.operands(in1, in2)

    def run() -> None:
        for step in steps:
            step(x, h, y)

    return seconds_per_call(run, rounds=3, burst=burst)
