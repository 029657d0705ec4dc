"""The launches of a pipelined plan: repack what TMA cannot load, and run each partition."""

import math
from functools import partial

from cuconv._base.dtypes import FLOAT32
from cuconv._base.integers import ceil_div
from cuconv._base.spec import VECTOR_BYTES, Shape
from cuconv._layers.algorithms import pipeline_structs as structs
from cuconv._layers.algorithms.pipeline import GROUP_ROWS, PipelinePlan
from cuconv._layers.algorithms.sources import AXES, Source
from cuconv._primitives.epilogue import Addends
from cuconv._runtime.builder import Builder
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid, Mapped
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import Struct, divisors, ints
from cuconv._runtime.tensor_map import MAP_RANK, TensorMap

_WARPGROUP_THREADS = 128
_REPACK_THREADS, _REPACK_POSITIONS = 256, 128  # A block of repack.cu has these.


def bind_pipeline(
    build: Builder, plan: PipelinePlan, x: Buffer, weight: Buffer, addends: Addends, y: Buffer
) -> None:
    weights = plan.weights
    if plan.repacks_weights:
        whole, target = ((0,) * AXES, weights.shape), build.scratch(plan.weight_copy_bytes)
        weights, weight = _repack(build, plan, weights, whole, weight, target), target
    weight_layout, tap_steps = _weight_map(plan, weights)
    layer, host_tables, shared_bytes = structs.describe(plan, tap_steps)
    others = Mapped(weight, weight_layout), *addends, y, Table.of(host_tables), layer
    kernel, threads = _kernel(plan), (1 + plan.consumers.warpgroups) * _WARPGROUP_THREADS

    def bind_partitions(stream: int) -> None:
        held = build.scratch(plan.sample_copy_bytes) if plan.repacks_x else x
        for partition in plan.partitions[stream :: plan.streams]:
            source = (
                _repack(build, plan, plan.x, partition[2:], x, held) if plan.repacks_x else plan.x
            )
            samples = x if plan.gathers else Mapped(held, _sample_map(plan, source))
            grid = Grid(plan.blocks(partition), threads, shared_bytes)
            build.launch(kernel, grid, samples, *others, structs.partition(plan, partition))

    build.fork([partial(bind_partitions, stream) for stream in range(plan.streams)])


def _repack(
    build: Builder, plan: PipelinePlan, source: Source, box: tuple[Shape, Shape], *buffers: Buffer
) -> Source:
    """Copy a box of positions, given by its corner and shape, to the second buffer. Describe it."""
    corner, shape = box
    job = Struct(
        box=structs.sample_box(source, shape),
        **ints(corner=corner),
        **divisors(chunks=plan.chunks, groups=source.groups),
    )
    form = plan.row_bytes, plan.parts, source.channels_inner, source.boundary.spelling
    kernel = Kernel.instance("layers/repack.cu", source.dtype, *form)
    blocks = ceil_div(math.prod(shape), _REPACK_POSITIONS) * source.groups * plan.chunks
    shared_bytes = _REPACK_POSITIONS * (plan.row_bytes + VECTOR_BYTES) * (not source.channels_inner)
    build.launch(kernel, Grid(blocks, _REPACK_THREADS, shared_bytes), *buffers, job)
    return source.repacked(shape, plan.chunks * plan.parts * plan.chunk_channels)


def _sample_map(plan: PipelinePlan, x: Source) -> TensorMap:
    shape = (*x.shape, x.groups * x.channels)
    return _map(plan, x, shape, x.strides, plan.tiling.halo, (*plan.tiling.steps, 1))


def _weight_map(plan: PipelinePlan, weights: Source) -> tuple[TensorMap, Shape]:
    """One axis of the map reaches every tap. Also gives each layer axis's step along it."""
    (outs, *taps), (out_stride, *strides) = weights.shape, weights.strides
    strides = [stride * (n > 1) for n, stride in zip(taps, strides, strict=True)]
    unit = math.gcd(*strides) or 1
    steps = [stride // unit for stride in strides]
    last = sum((n - 1) * step for n, step in zip(taps, steps, strict=True))
    shape = 1, weights.groups, outs, last + 1, weights.channels
    pitches = 0, weights.group_stride, out_stride, unit
    return _map(plan, weights, shape, pitches, (1, 1, GROUP_ROWS, 1), (1,) * MAP_RANK), (0, *steps)


def _map(
    plan: PipelinePlan,
    source: Source,
    shape: Shape,
    strides: Shape,
    box: Shape,
    steps: Shape,
) -> TensorMap:
    size = source.dtype.itemsize
    strides = tuple(step * size * (n > 1) for step, n in zip(strides, shape[:-1], strict=True))
    rounded = source.dtype == FLOAT32 and plan.parts == 1
    box = (*box, plan.chunk_channels)
    return TensorMap(source.dtype, source.offset * size, shape, strides, box, steps, rounded)


def _kernel(plan: PipelinePlan) -> Kernel:
    shape = plan.row_bytes, plan.tiling.columns // 8
    if plan.parts > 1:
        products = template("pipeline::SplitProducts", *shape, plan.keeps_cross_products)
    else:
        products = template("pipeline::WholeProducts", plan.x.dtype, *shape)
    halos = template("pipeline::MappedHalos", products)
    if plan.gathers:
        loads = plan.x.boundary.spelling, plan.loads_in_flight
        halos = template("pipeline::GatheredHalos", products, *loads)
    block = (
        plan.consumers.warpgroups,
        plan.loader_registers,
        f"cuconv::pipeline::Store::{plan.store}",
        plan.geometry.epilogue.output_op,
    )
    kernel = Kernel.instance("layers/pipelined_gemm.cu", products, halos, *block)
    return kernel._replace(architecture="90a")
