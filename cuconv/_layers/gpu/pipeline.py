"""Launcher of the pipelined plan: it repacks what cannot be mapped, and runs each slab."""

import math
from collections.abc import Callable

from cuconv._core.device import Array, Device, Grid
from cuconv._core.dtypes import BYTE, FLOAT32
from cuconv._core.launch import Launch
from cuconv._core.sources import Kernel, template
from cuconv._core.tensor_map import MAP_RANK, TensorMap
from cuconv._layers.gpu import pipeline_structs as structs
from cuconv._layers.gpu.repack import prepare_repacking
from cuconv._layers.plan.pipeline import GROUP_ROWS, PipelinePlan
from cuconv._layers.plan.sources import Source

_GROUP_THREADS = 128


def prepare_pipeline(
    device: Device, plan: PipelinePlan
) -> Callable[[Array, Array, Array, Array], None]:
    channels = plan.chunks * plan.parts * plan.chunk_channels  # Of a group, in a copy.
    weight_bytes = plan.weight_copy_bytes
    x_bytes = max(math.prod(slab.shape) for slab in plan.slabs) * plan.position_bytes
    x_bytes *= plan.repacks_x
    label = str(plan), weight_bytes + x_bytes + plan.table_bytes

    weights, repack_weights = plan.weights, None
    if plan.repacks_weights:
        everything = tuple(map(range, weights.shape))
        repack_weights = prepare_repacking(device, plan, weights, everything, label)
        weights = weights.repacked(weights.shape, channels)
    tap_stride = math.gcd(*(s for s, n in zip(weights.strides[1:], weights.shape[1:]) if n > 1))
    map_weights = device.bind_map(_weight_map(plan, weights, tap_stride))
    tap_steps = [stride // (tap_stride or 1) for stride in weights.strides[1:]]
    layer, host_tables, shared_bytes = structs.describe(plan, (0, *tap_steps))
    tables = device.upload(host_tables, wait=True)

    slabs = []
    threads = (1 + plan.crew.warp_groups) * _GROUP_THREADS
    for slab in plan.slabs:
        samples, repack = plan.x, None
        if plan.repacks_x:
            repack = prepare_repacking(device, plan, samples, slab.samples, label)
            samples = samples.repacked(slab.shape, channels)
        grid = Grid(plan.blocks(slab), threads, shared_bytes)
        multiply = Launch(device, _kernel(plan), grid, (layer, structs.slab(plan, slab)), *label)
        map_samples = None if plan.gathers else device.bind_map(_sample_map(plan, samples))
        slabs.append((repack, map_samples, multiply))

    def run(x: Array, weight: Array, bias: Array, y: Array) -> None:
        samples = device.empty((x_bytes,), BYTE) if x_bytes else x
        weights = device.empty((weight_bytes,), BYTE) if weight_bytes else weight
        if repack_weights:
            repack_weights(weight, weights)
        for repack, map_samples, multiply in slabs:
            if repack:
                repack(x, samples)
            multiply(
                map_samples(samples) if map_samples else x, map_weights(weights), bias, y, tables
            )

    return run


def _sample_map(plan: PipelinePlan, x: Source) -> TensorMap:
    shape = (*x.shape, x.groups * x.channels)
    return _map(plan, x, shape, x.strides, plan.tiling.halo, (*plan.tiling.steps, 1))


def _weight_map(plan: PipelinePlan, weights: Source, tap_stride: int) -> TensorMap:
    """One axis, of `tap_stride` elements, reaches every tap."""
    (outs, *taps), (out_stride, *strides) = weights.shape, weights.strides
    last_tap = sum((n - 1) * stride for n, stride in zip(taps, strides, strict=True))
    shape = 1, weights.groups, outs, last_tap // (tap_stride or 1) + 1, weights.channels
    steps = 0, weights.group_stride, out_stride, tap_stride
    return _map(plan, weights, shape, steps, (1, 1, GROUP_ROWS, 1), (1,) * MAP_RANK)


def _map(
    plan: PipelinePlan,
    source: Source,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    box: tuple[int, ...],
    steps: tuple[int, ...],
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
