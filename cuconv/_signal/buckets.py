"""Finds a problem's plan by a search at the size of its bucket, whatever calls came before."""

from dataclasses import replace
from typing import Any

from cuconv._base.dtypes import transform_dtype
from cuconv._base.symbolic import decided
from cuconv._planning.buckets import bucket
from cuconv._planning.op import planned
from cuconv._runtime.device import Limits
from cuconv._signal import planner
from cuconv._signal.algorithms.memory import least_budget, scratch_budget
from cuconv._signal.geometry import Geometry, SignalAxis
from cuconv._signal.problem import Channel, Problem

# Past these a rounded problem could meet a limit of the kernels that the true one does not.
_MOST_SAMPLES, _MOST_AXES = 2**28, 6
_ALIGNMENT = 4  # The elements of the widest vector that a tile stages.
_UNCUT = 2**62  # With this as a partition's side, the plans of many buckets are equal.


def plan_for(problem: Problem, geometry: Geometry, limits: Limits) -> Any:
    """Most plans have local accuracy anyway, and then nothing asks whether it is promised."""
    needs = planner.Needs(problem.method, problem.dtype, problem.fft_dtype, False)
    plan, channel = _plan(needs, geometry, limits), problem.channel
    if not plan.is_local and channel and decided(Channel.is_summed_by_scipy, channel):
        return _plan(needs._replace(is_local=True), geometry, limits)
    return plan


def local_plan(geometry: Geometry, limits: Limits, method: str = "auto") -> Any:
    """The plan for floats that another family has laid out, where SciPy or PyTorch sum directly."""
    needs = planner.Needs(method, geometry.y_dtype, transform_dtype(geometry.y_dtype), True)
    return _plan(needs, geometry, limits)


def _plan(needs: planner.Needs, geometry: Geometry, limits: Limits) -> Any:
    geometry = replace(geometry, fill=0)  # No plan depends on it, and a NaN would key no cache.
    if geometry.samples <= _MOST_SAMPLES and len(geometry.batch + geometry.axes) <= _MOST_AXES:
        plan, scratch = decided(_search, needs, _rounded(geometry, False), limits)
        if plan.is_cut_to_taps:
            plan, scratch = decided(_search, needs, _rounded(geometry, True), limits)
        if not scratch or decided(_allows, scratch, needs, geometry, limits):
            return plan
    return planned(planner, needs, geometry, limits)


def _search(needs: planner.Needs, geometry: Geometry, limits: Limits) -> tuple[Any, int]:
    """The plan, and its scratch if a smaller problem might not be allowed that much."""
    plan = planned(planner, needs, geometry, limits)
    scratch = plan.scratch_bytes(geometry.partition(plan.partition))
    sides = zip(plan.partition, geometry.shape, strict=True)
    partition = tuple(_UNCUT if side >= whole > 1 else side for side, whole in sides)
    return replace(plan, partition=partition), scratch * (scratch > least_budget(limits))


def _allows(scratch: int, needs: planner.Needs, geometry: Geometry, limits: Limits) -> bool:
    return scratch <= scratch_budget(geometry, needs.fft_dtype, limits)


def _rounded(geometry: Geometry, keeps_taps: bool) -> Geometry:
    """The bucket's own geometry. Plans that are cut to the taps need the true alignment too."""

    def rounded(axis: SignalAxis) -> SignalAxis:
        n, k, m, origin, x_stride, h_stride, y_stride = map(bucket, axis)
        if keeps_taps:
            k, origin = axis.k, axis.origin
            x_stride += (axis.x_stride - x_stride) % _ALIGNMENT
        return SignalAxis(n, k, m, origin, x_stride, h_stride, y_stride)

    axes, batch = tuple(map(rounded, geometry.axes)), tuple(map(rounded, geometry.batch))
    dtypes = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype
    offset = geometry.x_offset % _ALIGNMENT * keeps_taps
    return Geometry(axes, batch, *dtypes, offset, boundary=geometry.boundary)
