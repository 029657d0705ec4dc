"""What `volterra_convolve` and a `Model` share: x and `out`, and the way to the GPU or the host."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cuconv._interop.arrays import (
    as_array,
    as_out,
    check_out,
    check_size,
    common_device,
    fill_out,
    readable,
)
from cuconv._runtime.device import Array, Device
from cuconv._volterra.problem import Problem, as_axis, output_bounds, state_problem


class Call(NamedTuple):
    """A checked call. It runs on `device`, or on the host."""

    problem: Problem
    x: Array
    x_device: Device | None
    device: Device | None
    out: Any
    target: Array | None  # `out` as an array.

    def finish_on_host(self, y: NDArray[Any]) -> Array:
        if self.out is None:
            return y
        self.out[...] = y
        return self.out

    def run_on_gpu(self, fill: Callable[[Array, Array], None]) -> Array:
        """Call `fill(x, y)`, on the current device."""
        device, problem = self.device, self.problem
        assert device is not None
        y = device.empty(problem.shape, problem.dtype) if self.target is None else self.target
        if y.size:
            x = readable(self.x, self.x_device, device)
            if self.target is None:
                fill(x, y)
            else:
                fill_out(device, y, (x,), lambda target: fill(x, target))
        return y if self.out is None else self.out


def check_call(
    x: Any,
    mode: str,
    modes: Collection[str],
    axis: Any,
    out: Any,
    span: tuple[int, int],
    is_complex: bool,
    device: Device | None,
) -> Call:
    """For a series with this `span`, whose coefficients are on `device` or the host."""
    x, x_device = as_array("x", x)
    device = common_device(x_device, device)
    target = None
    if out is not None:
        target, device = as_out(out, device)
    axis = as_axis(axis, x.shape)
    outputs = range(*output_bounds(mode, modes, x.shape[axis], span))
    problem = state_problem(x.shape, x.dtype, axis, outputs, is_complex, device is not None)
    if target is not None:
        check_out(target, problem.shape, problem.dtype)
    check_size(problem.shape, problem.dtype, device)
    return Call(problem, x, x_device, device, out, target)
