"""The convolution of two signals as an `Op`."""

from typing import Any

from cuconv._base.checks import as_axes
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._planning.op import Op, Outputs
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
    varying: tuple[int, ...] = 0, 1

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        """The options are those of `as_options`, or a problem that has been stated already.

        Any sizes stand in for `max_lag`: the first lag to keep and the end, along each axis.
        """
        problem, (in1, in2, *bounds) = options, specs
        if not isinstance(options, Problem):
            *settings, max_lag, whole, _ = options
            settings += tuple(zip(bounds[::2], bounds[1::2], strict=True)) or max_lag, whole
            problem = state_problem(in1, in2, device is not None, *settings)
        return problem, (ArraySpec.dense(problem.shape, problem.dtype),)

    def host(self, problem: Problem, outputs: Outputs, *arrays: HostArray) -> Any:
        in1, in2 = arrays
        y = host.convolve(problem, *problem.operands(in1, problem.placed(in2)))
        return y if y.ndim else y[()]

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        in1, in2, y = buffers
        geometry = geometry_of(problem, in1.spec, in2.spec, y.spec)
        x, h = problem.operands(in1, in2)
        bind_plan(build, plan_for(problem, geometry, build.limits), geometry, x, h, y)


CONVOLUTION = Convolution()


def geometry_of(problem: Problem, in1: ArraySpec, in2: ArraySpec, y: ArraySpec) -> Geometry:
    return lay_out(problem, *problem.operands(in1.strides, problem.placed_strides(in2)), y.strides)


def bind_plan(
    build: Builder, plan: planner.Plan, geometry: Geometry, x: Source, h: Source, y: Buffer
) -> None:
    build.plan = str(plan)
    for partition in geometry.partitions(plan.partition):
        plan.bind(build, partition, build.buffer(x), h, y)
