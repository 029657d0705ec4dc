"""Finds a problem's plan by a search at the size of its bucket, whatever calls came before."""

from functools import lru_cache
from typing import Any

from cuconv._planning.buckets import bucket
from cuconv._planning.op import planned
from cuconv._runtime.device import Limits
from cuconv._signal import planner
from cuconv._signal.algorithms.memory import scratch_budget
from cuconv._signal.geometry import Geometry, SignalAxis
from cuconv._signal.problem import Problem

# Past these a rounded problem could meet a limit of the kernels that the true one does not.
_MOST_SAMPLES, _MOST_AXES = 2**28, 6
_ALIGNMENT = 4  # The elements of the widest vector that a tile stages.


def plan_for(problem: Problem, geometry: Geometry, limits: Limits) -> Any:
    needs = planner.Needs(problem.method, problem.dtype, problem.fft_dtype, problem.is_local)
    if geometry.samples <= _MOST_SAMPLES and len(geometry.batch + geometry.axes) <= _MOST_AXES:
        plan = planned(planner, needs, rounded := _rounded(geometry, False), limits)
        if isinstance(plan, planner.TilePlan | planner.LagPlan):  # These are cut to their taps.
            plan = planned(planner, needs, rounded := _rounded(geometry, True), limits)
        scratch = _scratch_bytes(plan, rounded) if plan.method == "fft" else 0
        if not scratch or scratch <= scratch_budget(geometry, needs.fft_dtype, limits):
            return plan
    return planned(planner, needs, geometry, limits)


def _rounded(geometry: Geometry, keeps_taps: bool) -> Geometry:
    """The bucket's own geometry. Its samples are aligned as the true ones are."""

    def rounded(axis: SignalAxis) -> SignalAxis:
        n, k, m, origin, x_stride, h_stride, y_stride = map(bucket, axis)
        if keeps_taps:
            k, origin = axis.k, axis.origin
        if axis.x_stride % _ALIGNMENT and not x_stride % _ALIGNMENT:
            x_stride += axis.x_stride & -axis.x_stride
        return SignalAxis(n, k, m, origin, x_stride, h_stride, y_stride)

    axes, batch = tuple(map(rounded, geometry.axes)), tuple(map(rounded, geometry.batch))
    dtypes = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype
    offset = geometry.x_offset % _ALIGNMENT
    return Geometry(axes, batch, *dtypes, offset, boundary=geometry.boundary)


@lru_cache(maxsize=1024)
def _scratch_bytes(plan: planner.TransformPlan, geometry: Geometry) -> int:
    return plan.scratch_bytes(geometry.partition(plan.partition))
