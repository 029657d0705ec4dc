"""Launcher of the pipelined plan: it repacks what cannot be mapped, and runs each slab."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from cuconv._base.dtypes import BYTE, FLOAT32
from cuconv._layers.algorithms.pipeline import GROUP_ROWS, PipelinePlan
from cuconv._layers.algorithms.sources import Source
from cuconv._layers.gpu import pipeline_structs as structs
from cuconv._layers.gpu.repack import prepare_repacking
from cuconv._planning.operands import Shape
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.tensor_map import MAP_RANK, TensorMap

_GROUP_THREADS = 128


class _Operand(NamedTuple):
    """How the kernel gets at x or the weights."""

    source: Source  # The operand, or its copy.
    repack: Launch | None


def prepare_pipeline(
    device: Device, plan: PipelinePlan
) -> Callable[[Array, Array, Array, Array], None]:
    x_bytes, weight_bytes = plan.sample_copy_bytes, plan.weight_copy_bytes
    lanes = plan.lanes
    label = str(plan), lanes * x_bytes + weight_bytes + plan.table_bytes

    def operand(source: Source, box: tuple[range, ...], is_copied: bool) -> _Operand:
        if not is_copied:
            return _Operand(source, None)
        channels = plan.chunks * plan.parts * plan.chunk_channels
        copy = source.repacked(tuple(map(len, box)), channels)
        return _Operand(copy, prepare_repacking(device, plan, source, box, label))

    every_weight = tuple(map(range, plan.weights.shape))
    weights, repack_weights = operand(plan.weights, every_weight, plan.repacks_weights)
    weight_layout, tap_steps = _weight_map(plan, weights)
    map_weights = device.bind_map(weight_layout)
    layer, host_tables, shared_bytes = structs.describe(plan, tap_steps)
    tables = device.upload(host_tables, wait=True)

    slabs = []
    for slab in plan.slabs:
        samples, repack = operand(plan.x, slab.samples, plan.repacks_x)
        grid = Grid(plan.blocks(slab), (1 + plan.crew.warp_groups) * _GROUP_THREADS, shared_bytes)
        multiply = Launch(device, _kernel(plan), grid, (layer, structs.slab(plan, slab)), *label)
        map_samples = None if plan.gathers else device.bind_map(_sample_map(plan, samples))
        slabs.append((repack, map_samples, multiply))

    def run_lane(lane: int, x: Array, samples: Array, *others: Any) -> None:
        for repack, map_samples, multiply in slabs[lane::lanes]:
            if repack:
                repack(x, samples)
            multiply(map_samples(samples) if map_samples else x, *others)

    def run(x: Array, weight: Array, bias: Array, y: Array) -> None:
        weights = device.empty((weight_bytes,), BYTE) if weight_bytes else weight
        copies = [device.empty((x_bytes,), BYTE) for _ in range(lanes)] if x_bytes else [x]
        if repack_weights:
            repack_weights(weight, weights)
        others = map_weights(weights), bias, y, tables
        if lanes == 1:
            run_lane(0, x, copies[0], *others)
        else:
            device.side_by_side([partial(run_lane, n, x, copies[n], *others) for n in range(lanes)])

    return run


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
        products = template("pipeline::SplitProducts", *shape)
    else:
        products = template("pipeline::WholeProducts", plan.x.dtype, *shape)
    halos = template("pipeline::MappedHalos", products)
    if plan.gathers:
        loads = plan.x.boundary.spelling, plan.loads_in_flight
        halos = template("pipeline::GatheredHalos", products, *loads)
    block = plan.crew.warp_groups, plan.loader_registers, f"cuconv::pipeline::Store::{plan.store}"
    kernel = Kernel.instance("layers/pipelined_gemm.cu", products, halos, *block)
    return kernel._replace(architecture="90a")
