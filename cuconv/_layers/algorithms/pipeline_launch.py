"""The launches of a pipelined plan: repack what TMA cannot load, and run each partition."""

import math
from functools import partial

from cuconv._base.dtypes import FLOAT32
from cuconv._base.spec import Shape
from cuconv._layers.algorithms import pipeline_structs as structs
from cuconv._layers.algorithms.pipeline import GROUP_ROWS, PipelinePlan
from cuconv._layers.algorithms.repacking import SCALE_BYTES, Form, Repacking, least_element
from cuconv._layers.algorithms.sources import Source
from cuconv._primitives.epilogue import Addends
from cuconv._runtime.builder import Builder
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid, Mapped
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.tensor_map import MAP_RANK, TensorMap

_WARPGROUP_THREADS = 128


def bind_pipeline(
    build: Builder, plan: PipelinePlan, x: Buffer, weight: Buffer, addends: Addends, y: Buffer
) -> None:
    weights, weight_scale = plan.weights, None
    if plan.repacks_weights:
        repacking = plan.weight_repacking
        key, sizes = (repacking, plan.parts, plan.tries_halves), (repacking.nbytes, SCALE_BYTES)
        weight, weight_scale = build.derived(weight, key, sizes, partial(_pack_weights, plan))
        weights = repacking.copy_as(weights.dtype)
    weight_layout, tap_steps = _weight_map(plan, weights)
    layer, host_tables, shared_bytes = structs.describe(plan, tap_steps)
    others = Mapped(weight, weight_layout), *addends, y, Table.of(host_tables)
    kernel, threads = _kernel(plan), (1 + plan.consumers.warpgroups) * _WARPGROUP_THREADS

    def bind_partitions(stream: int) -> None:
        held = build.scratch(plan.sample_copy_bytes) if plan.repacks_x else x
        source, scale = plan.x, build.scratch(SCALE_BYTES) if plan.tries_halves else None
        for partition in plan.partitions[stream :: plan.streams]:
            if plan.repacks_x:
                pitch = plan.position_bytes // plan.x.groups
                box = Repacking(plan.x, *partition[2:], plan.row_bytes, pitch)
                if scale:
                    least = least_element(_least_terms(plan))
                    box.write_halves(build, x, held, scale, weight_scale, least, True)
                if not plan.may_gather:
                    box.write(build, Form.same_width(plan.x.dtype, plan.parts), x, held, scale)
                source = box.copy_as(plan.x.dtype)
            x_map = None if plan.gathers else Mapped(held, _sample_map(plan, source))
            grid = Grid(plan.blocks(partition), threads, shared_bytes)
            tasks = structs.partition(plan, partition)
            build.launch(kernel, grid, x_map, x, *others, scale, layer, tasks)

    build.fork([partial(bind_partitions, stream) for stream in range(plan.streams)])


def _pack_weights(
    plan: PipelinePlan, build: Builder, weight: Buffer, copy: Buffer, scale: Buffer
) -> None:
    repacking = plan.weight_repacking
    repacking.write(build, Form.same_width(plan.weights.dtype, plan.parts), weight, copy)
    if plan.tries_halves:
        halves = copy.part(plan.group_bytes, repacking.nbytes - plan.group_bytes)
        terms = _least_terms(plan)
        least = least_element(terms, least_element(terms))
        repacking.write_halves(build, weight, halves, scale, None, least, False)


def _least_terms(plan: PipelinePlan) -> int:
    """The products in the shortest of the layer's sums."""
    taps = (min(len(phase.taps) for phase in axis.phases) for axis in plan.tiling.axes)
    return plan.x.channels * math.prod(taps)


def _sample_map(plan: PipelinePlan, x: Source) -> TensorMap:
    shape, box = (*x.shape, x.groups * x.channels), (*plan.tiling.halo, plan.chunk_channels)
    return _map(plan, x, shape, x.strides, box, (*plan.tiling.steps, 1))


def _weight_map(plan: PipelinePlan, weights: Source) -> tuple[TensorMap, Shape]:
    """One axis of the map reaches every tap. Also gives each layer axis's step along it."""
    box = 1, 1, GROUP_ROWS, 1, plan.chunk_channels
    if plan.reads_weights_by_terms:
        weights, box = weights.swapped, (1, 1, plan.chunk_channels, 1, GROUP_ROWS)
    (rows, *taps), (row_stride, *strides) = weights.shape, weights.strides
    strides = [stride * (n > 1) for n, stride in zip(taps, strides, strict=True)]
    unit = math.gcd(*strides) or 1
    steps = [stride // unit for stride in strides]
    last = sum((n - 1) * step for n, step in zip(taps, steps, strict=True))
    shape = 1, weights.groups, rows, last + 1, weights.channels
    pitches = 0, weights.group_stride, row_stride, unit
    return _map(plan, weights, shape, pitches, box, (1,) * MAP_RANK), (0, *steps)


def _map(
    plan: PipelinePlan, source: Source, shape: Shape, strides: Shape, box: Shape, steps: Shape
) -> TensorMap:
    size = source.dtype.itemsize
    strides = tuple(step * size * (n > 1) for step, n in zip(strides, shape[:-1], strict=True))
    rounded = source.dtype == FLOAT32 and plan.parts == 1
    return TensorMap(source.dtype, source.offset * size, shape, strides, box, steps, rounded)


def _kernel(plan: PipelinePlan) -> Kernel:
    shape = plan.row_bytes, plan.tiling.columns // 8
    if plan.parts > 1:
        ways = plan.keeps_cross_products, plan.tries_halves
        products = template("pipeline::SplitProducts", *shape, *ways)
    else:
        by_terms = plan.reads_weights_by_terms
        products = template("pipeline::WholeProducts", plan.x.dtype, *shape, by_terms)
    halos = template("pipeline::MappedHalos", products)
    if plan.may_gather:
        loads = plan.x.boundary.spelling, plan.loads_in_flight
        gathered = template("pipeline::GatheredHalos", products, *loads)
        halos = (
            gathered
            if plan.gathers
            else template("pipeline::MappedOrGatheredHalos", halos, gathered)
        )
    block = (
        plan.consumers.warpgroups,
        plan.loader_registers,
        f"cuconv::pipeline::Store::{plan.store}",
        plan.geometry.epilogue.output_op,
    )
    kernel = Kernel.instance("layers/pipelined_gemm.cu", products, halos, *block)
    return kernel._replace(architecture="90a", starts_early=True)
