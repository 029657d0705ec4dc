"""Finds a layer's plan by a search at the size of its bucket, whatever calls came before."""

from dataclasses import replace
from typing import Any

from cuconv._base.dtypes import is_half
from cuconv._base.spec import ArraySpec
from cuconv._base.symbolic import decided, fixed
from cuconv._layers import planner
from cuconv._layers.geometry import lay_out
from cuconv._layers.problem import Problem
from cuconv._planning.buckets import in_buckets
from cuconv._planning.op import planned, search
from cuconv._primitives.activation import IDENTITY
from cuconv._primitives.epilogue import Epilogue
from cuconv._runtime.device import Limits


def plan_for(problem: Problem, layouts: tuple[Any, ...], limits: Limits) -> planner.Plan:
    """The layouts are the other arguments of `lay_out`."""
    (x, weight, epilogue, y), geometry = layouts, lay_out(problem, *layouts)
    # Sequences vary most in length. With coarse buckets a vocoder takes 45% less time for its
    # first hundred lengths, and its kernels 6% more (row N05, H200).
    rounded, x, y = in_layer_buckets(problem, x, y, is_coarse=len(problem.sweeps) == 1)
    # Layers share a search unless their epilogues differ in what a plan's cost depends on.
    has_residual = epilogue.has_residual and is_half(y.dtype)
    epilogue = Epilogue(0 if epilogue else None, IDENTITY, has_residual)
    plan = decided(_search, replace(rounded, activation=IDENTITY), (x, weight, epilogue, y), limits)
    if plan and plan.geometry.has_axes_of(geometry) and (plan := plan.moved(geometry, limits)):
        return plan
    exact: planner.Plan = planned(planner, fixed(geometry), limits)
    return exact


def in_layer_buckets(
    problem: Problem, x: ArraySpec, y: ArraySpec, is_coarse: bool = False
) -> tuple[Problem, ArraySpec, ArraySpec]:
    """The layer and its arrays with the batch and the spatial axes rounded up."""
    batch, lengths = range(problem.channel_axis), range(problem.channel_axis + 1, len(y.shape))
    x = in_buckets(x._replace(shape=problem.x_shape), batch, lengths, is_coarse)
    y = in_buckets(y._replace(shape=problem.shape), batch, lengths, is_coarse)
    return problem.over(x.shape, y.shape), x, y


def _search(problem: Problem, layouts: tuple[Any, ...], limits: Limits) -> planner.Plan | None:
    try:
        plan: planner.Plan = search(planner, lay_out(problem, *layouts), limits)
    except ValueError:  # The bucket is too large to launch, but the layer itself may not be.
        return None
    return plan
