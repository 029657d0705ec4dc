"""Hands a checked resampling to the GPU or the host."""

from cuconv._core.arrays import check_size
from cuconv._core.device import Array, Device
from cuconv._resample import cpu, gpu
from cuconv._resample.problem import Problem, check_positions


def check_result(problem: Problem, x_shape: tuple[int, ...], device: Device | None) -> None:
    check_size(problem.shape(x_shape), problem.dtype, device, remedy="Check up and axis")
    check_positions(problem)


def run(device: Device | None, problem: Problem, x: Array, h: Array) -> Array:
    """The arrays are `readable` on `device`, which is the current one."""
    return cpu.resample(problem, x, h) if device is None else gpu.resample(device, problem, x, h)
