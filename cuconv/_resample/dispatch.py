"""Hands a checked resampling to the GPU or the host."""

from cuconv._interop.arrays import check_size
from cuconv._resample import gpu, host
from cuconv._resample.problem import Problem, check_positions
from cuconv._runtime.device import Array, Device


def check_result(problem: Problem, x_shape: tuple[int, ...], device: Device | None) -> None:
    check_size(problem.shape(x_shape), problem.dtype, device, remedy="Check up and axis")
    check_positions(problem)


def run(device: Device | None, problem: Problem, x: Array, h: Array) -> Array:
    """The arrays are `readable` on `device`, which is the current one."""
    return host.resample(problem, x, h) if device is None else gpu.resample(device, problem, x, h)
