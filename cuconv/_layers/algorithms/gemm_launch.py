"""The launches of a GEMM plan: pack the weights, multiply, and add any split-K partials."""

import math

from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.gemm_structs import tiled_layer
from cuconv._layers.algorithms.gemm_tables import Tables, make_tables
from cuconv._primitives.epilogue import Addends, Epilogue, apply_epilogue
from cuconv._primitives.gemm import resident_blocks
from cuconv._primitives.packing import Packing, Weights
from cuconv._primitives.split_k import ResultAxis, partials_for, reduce_partials
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, template


def bind_gemm(
    build: Builder, plan: GemmPlan, x: Buffer, weight: Buffer, addends: Addends, y: Buffer
) -> None:
    problem, target = plan.geometry.problem, y
    if plan.splits > 1:
        target = partials_for(build, plan.splits, math.prod(problem.shape), plan.policy.sum)
    packed, tables = pack_weights(build, plan, weight)
    grid = Grid(plan.blocks, plan.tile.threads, plan.shared_bytes)
    arrays = x, packed, *addends, target, tables.phases, tables.boxes, tables.terms
    build.launch(_kernel(plan, build.limits), grid, *arrays, tiled_layer(plan, tables))
    if plan.splits > 1:
        written, given = plan.written, plan.geometry
        channels = problem.groups * problem.out_channels
        axes = [ResultAxis(channels, written.y_channel_stride, given.y_channel_stride)]
        for source, axis in zip(written.axes, given.axes, strict=True):
            axes.append(ResultAxis(source.m, source.y_stride, axis.y_stride))
        if not (rest := given.epilogue.after_bias):
            reduce_partials(build, target, y, axes)
            return
        # A result is rounded only once, so the totals wait in the place of the first split.
        sums = target.viewed(y.spec.dense_like(plan.policy.sum))
        reduce_partials(build, target, sums, [a._replace(target_stride=a[1]) for a in axes])
        apply_epilogue(build, rest, problem.channel_axis, sums, addends, y)


def pack_weights(build: Builder, plan: GemmPlan, weight: Buffer) -> tuple[Buffer, Tables]:
    """The packed weights, and the tables of phases, boxes and terms that go with them."""
    problem, tables = plan.geometry.problem, make_tables(plan)
    channels = problem.groups, problem.out_channels, problem.in_channels
    weights = Weights(*channels, plan.geometry.weight_channel_strides)
    shape = plan.policy, plan.tile, plan.channel_run, plan.chunk_channels
    return Packing(weights, *shape, tables.sources, plan.splits).pack(build, weight), tables


def halo_copy(plan: GemmPlan) -> str:
    """The plan's `HaloCopy`."""
    halo = plan.halo
    shape = halo.vector_words, halo.run, halo.vectors_each, plan.kept_items
    boundary = plan.geometry.problem.boundary.spelling
    return template("HaloCopy", *shape, halo.asynchronous, plan.has_filler, boundary)


def _kernel(plan: GemmPlan, limits: Limits) -> Kernel:
    blocks = resident_blocks(plan.policy, plan.tile, plan.shared_bytes, limits)
    return Kernel.instance(
        "layers/implicit_gemm.cu" if plan.taps else "layers/resident_phases.cu",
        plan.policy.spelling(plan.tile, plan.mma_steps_of(max(plan.boxes)), blocks),
        plan.geometry.problem.dtype,
        (plan.geometry.epilogue if plan.splits == 1 else Epilogue()).output_op,
        halo_copy(plan),
        len(plan.outputs),
        plan.channel_run,
        max(blocks - plan.paired, 1),
        *((plan.stages, plan.splits > 1) if plan.taps else (plan.paired,)),
    )._replace(architecture="90a" * plan.policy.on_warpgroups)
