"""The convolution of two signals as an `Op`."""

from typing import Any

from cuconv._base.checks import as_axes
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._planning.buckets import LARGEST_EXACT
from cuconv._planning.op import Choice, Op, Outputs
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Device
from cuconv._runtime.program import Buffer
from cuconv._signal import host, planner
from cuconv._signal.buckets import plan_for
from cuconv._signal.geometry import Geometry, lay_out
from cuconv._signal.problem import Channel, Function, Problem, as_fill, as_lags, state_problem


def as_options(
    function: Function,
    mode: str,
    method: str = "auto",
    axes: Any = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    max_lag: Any = None,
    whole: Channel | None = None,
) -> tuple[Any, ...]:
    """The options of `state_problem`, in a form that can key a cache."""
    if axes is not None:
        axes = (axes,) if type(axes) is int else as_axes(axes)
    if type(fillvalue) is not int:
        fillvalue = as_fill(fillvalue, boundary)
    if max_lag is not None:
        max_lag = as_lags(max_lag)
    # The type is there because a real dtype refuses a fill of 1 + 0j, although that equals 1.
    return function, mode, method, axes, boundary, fillvalue, max_lag, whole, type(fillvalue)


class Convolution(Op):
    names: tuple[str, ...] = "in1", "in2"
    remedy = "Check mode and axes, or split it"
    varying: tuple[int, ...] = 0, 1, 2

    def check(
        self, options: Any, device: Device | None, *specs: ArraySpec
    ) -> tuple[Problem, Outputs]:
        """The options are those of `as_options`, or a problem that has been stated already."""
        problem = options
        if not isinstance(options, Problem):
            problem = state_problem(specs[0], specs[1], device is not None, *options[:-1])
        return problem, (ArraySpec.dense(problem.shape, problem.dtype),)

    def host(self, problem: Problem, outputs: Outputs, *arrays: HostArray) -> Any:
        in1, in2 = arrays
        y = host.convolve(problem, *problem.operands(in1, problem.placed(in2)))
        return y if y.ndim else y[()]

    def choose(self, problem: Problem, device: Device, *specs: Any) -> Choice:
        """The config's geometry has None for each number that varies within a bucket."""
        geometry = geometry_of(problem, *specs)
        plan, numbers = plan_for(problem, geometry, device.limits), geometry.numbers
        sizes = [n for n in numbers if abs(n) > LARGEST_EXACT] if self.varying else []
        if sizes:
            geometry = geometry.with_numbers(
                [n if abs(n) <= LARGEST_EXACT else None for n in numbers]
            )
        return Choice((plan, geometry, problem.swapped), tuple(sizes))

    def bind(self, build: Builder, config: Any, *operands: Any) -> None:
        (plan, geometry, swapped), (in1, in2, y, *sizes) = config, operands
        numbers = [sizes.pop(0) if number is None else number for number in geometry.numbers]
        x, h = (in2, in1) if swapped else (in1, in2)
        bind_plan(build, plan, geometry.with_numbers(numbers), x, h, y)


CONVOLUTION = Convolution()


def geometry_of(problem: Problem, in1: ArraySpec, in2: ArraySpec, y: ArraySpec) -> Geometry:
    return lay_out(problem, *problem.operands(in1.strides, problem.placed_strides(in2)), y.strides)


def bind_plan(
    build: Builder, plan: planner.Plan, geometry: Geometry, x: Source, h: Source, y: Buffer
) -> None:
    build.plan = str(plan)
    for partition in geometry.partitions(plan.partition):
        plan.bind(build, partition, build.buffer(x), h, y)
