"""Resampling as `Op`s, which differ only in how their options state the problem."""

from typing import Any

from cuconv._base.dtypes import real_dtype
from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._planning.op import Op, Outputs, planned
from cuconv._planning.run import run
from cuconv._resample import host, planner
from cuconv._resample.algorithms import convolution
from cuconv._resample.algorithms.polyphase_general import bind_general
from cuconv._resample.algorithms.polyphase_planes import planes_plan
from cuconv._resample.algorithms.rows import Rows
from cuconv._resample.design import designed
from cuconv._resample.problem import Problem, check_positions, state_poly, state_upfirdn
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import SECTOR_BYTES, Device, Limits


class Resampling(Op):
    """The options are a `Problem`, apart from its outputs and shift, which are the sizes."""

    names: tuple[str, ...] = "x", "h"
    remedy, varying = "Check up and axis", (0,)

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        x, _, outputs, shift = specs
        return _with_result(options._replace(outputs=outputs, shift=shift), x)

    def host(self, problem: Problem, outputs: Outputs, *arrays: Any) -> HostArray:
        x, h = arrays
        return host.resample(problem, x, designed(problem.design).host if h is None else h)

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        x, h, y = buffers
        rows = Rows.of(build, problem, x, designed(problem.design) if h is None else h, y)
        if convolution.gains(rows, build.limits):
            convolution.bind_convolution(build, rows)
        elif plan := _tile_plan(rows, build.limits) or planes_plan(rows):
            plan.bind(build, rows)
        else:
            build.plan = "polyphase, a thread an output"
            bind_general(build, rows)


def _tile_plan(rows: Rows, limits: Limits) -> planner.TilePlan | None:
    problem, (_, h_dtype, dtype) = rows.problem, rows.dtypes
    # Tiles read along a row. Where rows lie side by side, threads that span them read better.
    if rows.x.spec.shape[2] * dtype.itemsize > SECTOR_BYTES:
        return None
    tap_bytes = (dtype if h_dtype.kind == "c" else real_dtype(dtype)).itemsize
    sizes = rows.taps.shape[1], problem.up, problem.down, tap_bytes, dtype.itemsize
    plan: planner.TilePlan | None = planned(planner, planner.Filtering(*sizes), limits)
    is_filled = plan and 4 * ceil_div(problem.outputs, problem.period) >= plan.tile_cycles
    return plan if is_filled else None


class _Upfirdn(Resampling):
    """This op takes h first, as `upfirdn` does, since the first array decides the result's kind."""

    names, varying = ("h", "x"), (1,)

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        return _with_result(state_upfirdn(specs[0], specs[1], *options[:-1]), specs[1])

    def host(self, problem: Problem, outputs: Outputs, *arrays: Any) -> HostArray:
        return super().host(problem, outputs, *arrays[::-1])

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        super().bind(build, problem, buffers[1], buffers[0], buffers[2])


class _ResamplePoly(Resampling):
    names = "x", "window"

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        return _with_result(state_poly(specs[0], specs[1], *options[:-1]), specs[0])


def _with_result(problem: Problem, x: ArraySpec) -> tuple[Problem, Outputs]:
    check_positions(problem)
    return problem, (ArraySpec.dense(problem.shape(x.shape), problem.dtype),)


RESAMPLING, UPFIRDN, RESAMPLE_POLY = Resampling(), _Upfirdn(), _ResamplePoly()


def resample(problem: Problem, x: Array, h: Any) -> Array:
    options, sizes = problem._replace(outputs=0, shift=0), (problem.outputs, problem.shift)
    return run(RESAMPLING, options, (x, h), sizes=sizes)
