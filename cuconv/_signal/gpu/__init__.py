"""Turns a problem into launches, once for each layout, and runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from cuconv._base.integers import contiguous_strides
from cuconv._interop.arrays import aligned, fill_out
from cuconv._planning.workspace import Step, Workspace
from cuconv._runtime.device import Array, Device
from cuconv._runtime.launch import Launch
from cuconv._signal import planner
from cuconv._signal.geometry import Geometry, lay_out
from cuconv._signal.gpu.cufft import prepare_cufft
from cuconv._signal.gpu.direct import prepare_general, prepare_lags, prepare_line, prepare_tile
from cuconv._signal.gpu.limbs import prepare_limbs
from cuconv._signal.gpu.overlap_save import prepare_overlap_save
from cuconv._signal.gpu.passes import prepare_passes
from cuconv._signal.problem import Problem


def convolve(device: Device, problem: Problem, x: Array, h: Array, out: Array | None) -> Array:
    """The result of `problem`, in `out` if given. The arrays are on `device`, the current one."""
    y = device.empty(problem.shape, problem.dtype) if out is None else out
    if not y.size:
        return y
    x, h = aligned(device, x), aligned(device, h)

    def fill(target: Array) -> None:
        step = prepared_step(device, problem, x.strides, h.strides, target.strides)
        step(x, h, target, Workspace(device))

    if out is None:
        fill(y)
    else:
        fill_out(device, out, (x, h), fill)
    return y


@lru_cache(maxsize=512)
def prepared_step(
    device: Device,
    problem: Problem,
    x_strides: tuple[int, ...],
    h_strides: tuple[int, ...],
    y_strides: tuple[int, ...],
) -> Step:
    """Plan and compile a problem whose arrays have these strides."""
    geometry = lay_out(problem, x_strides, h_strides, y_strides)
    return prepare(device, planner.choose(problem, geometry, device.limits), geometry)


@dataclass(frozen=True)
class OneLaunch:
    """A step with no use for a workspace, which a plain call then need not make."""

    launch: Launch

    def __call__(self, x: Array, h: Array, y: Array, workspace: Workspace) -> None:
        self.launch(x, h, y)


def prepare(device: Device, plan: planner.Plan, geometry: Geometry) -> Step:
    slabs = [_PREPARE[type(plan)](device, plan, slab) for slab in geometry.slabs(plan.slab)]
    if len(slabs) == 1 and isinstance(slabs[0], Launch):
        return OneLaunch(slabs[0])

    def run(x: Array, h: Array, y: Array, workspace: Workspace) -> None:
        workspace.forget_taps()
        for slab in slabs:
            if isinstance(slab, Launch):
                slab(x, h, y)
            else:
                slab(x, h, y, workspace)

    return run


_PREPARE: dict[type, Callable[[Device, Any, Geometry], Launch | Step]] = {
    planner.GeneralPlan: prepare_general,
    planner.LinePlan: prepare_line,
    planner.TilePlan: prepare_tile,
    planner.LagPlan: prepare_lags,
    planner.OverlapSavePlan: prepare_overlap_save,
    planner.PassPlan: prepare_passes,
    planner.CufftPlan: prepare_cufft,
    planner.LimbPlan: partial(prepare_limbs, prepare=prepare),
}


def chosen_method(device: Device, problem: Problem, x: Array, h: Array) -> str:
    """Whether `convolve` would take a direct plan or a transform."""
    if 0 in problem.shape:
        return "direct"
    x, h = aligned(device, x), aligned(device, h)
    y_strides = contiguous_strides(problem.shape, problem.dtype.itemsize)
    geometry = lay_out(problem, x.strides, h.strides, y_strides)
    return planner.choose(problem, geometry, device.limits).method
