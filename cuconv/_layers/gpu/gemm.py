"""Launcher of the GEMM plans: it packs the weights, and then runs the layer."""

import math
from collections.abc import Callable
from typing import NamedTuple

from cuconv._base.dtypes import BYTE
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.gpu import structs
from cuconv._layers.gpu.tables import make_tables
from cuconv._primitives.gemm import resident_blocks
from cuconv._primitives.packing import Weights, prepare_packing
from cuconv._primitives.shares import Axis, prepare_adding
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel, template


class Operands(NamedTuple):
    """What a kernel with the layers' loader needs, besides x."""

    pack: Callable[[Array], Array]
    tables: tuple[Array, ...]  # Phases, boxes and terms.
    scratch_bytes: int


def prepare_gemm(device: Device, plan: GemmPlan) -> Callable[[Array, Array, Array, Array], None]:
    pack, tables, scratch_bytes = prepare_operands(device, plan, str(plan))
    grid = Grid(plan.blocks, plan.tile.threads, plan.shared_bytes)
    constants = (structs.tiled_layer(plan),)
    multiply = Launch(device, _kernel(device, plan), grid, constants, str(plan), scratch_bytes)

    def run(x: Array, weight: Array, bias: Array, y: Array) -> None:
        multiply(x, pack(weight), bias, y, *tables)

    if plan.shares == 1:
        return run
    add, shape = _prepare_adding(device, plan, scratch_bytes), (plan.shares * plan.share_bytes,)

    def run_in_shares(x: Array, weight: Array, bias: Array, y: Array) -> None:
        sums = device.empty(shape, BYTE)
        run(x, weight, bias, sums)
        add(sums, y)

    return run_in_shares


def _prepare_adding(device: Device, plan: GemmPlan, scratch_bytes: int) -> Launch:
    source, target, problem = plan.written, plan.geometry, plan.geometry.problem
    channels = problem.groups * problem.out_channels
    axes = [Axis(channels, source.y_channel_stride, target.y_channel_stride)]
    axes += [
        Axis(a.m, a.y_stride, b.y_stride) for a, b in zip(source.axes, target.axes, strict=True)
    ]
    dtypes, label = (plan.multiply.sum, problem.dtype), (str(plan), scratch_bytes)
    return prepare_adding(device, dtypes, axes, plan.shares, math.prod(problem.shape), label)


def prepare_operands(device: Device, plan: GemmPlan, name: str) -> Operands:
    problem, tables = plan.geometry.problem, make_tables(plan)
    scratch_bytes = plan.packed_slices * plan.slice_bytes + sum(each.nbytes for each in tables)
    scratch_bytes += plan.shares * plan.share_bytes
    channels = problem.groups, problem.out_channels, problem.in_channels
    weights = Weights(*channels, plan.geometry.weight_channel_strides)
    shape = plan.multiply, plan.tile, plan.channel_run, plan.chunk_channels
    return Operands(
        prepare_packing(
            device, weights, *shape, tables.sources, (name, scratch_bytes), plan.shares
        ),
        tuple(device.upload(each.view(BYTE), wait=True) for each in tables[:3]),
        scratch_bytes,
    )


def halo_copy(plan: GemmPlan) -> str:
    """The plan's `HaloCopy`."""
    halo = plan.halo
    shape = halo.cell_words, halo.run, halo.cells_each, plan.kept_items
    boundary = plan.geometry.problem.boundary.spelling
    return template("HaloCopy", *shape, halo.asynchronous, plan.has_filler, boundary)


def _kernel(device: Device, plan: GemmPlan) -> Kernel:
    blocks = resident_blocks(plan.multiply, plan.tile, plan.shared_bytes, device.limits)
    return Kernel.instance(
        "layers/implicit_gemm.cu" if plan.taps else "layers/resident_phases.cu",
        plan.multiply.spelling(plan.tile, plan.slices_of(max(plan.boxes))),
        plan.geometry.problem.dtype,
        halo_copy(plan),
        len(plan.outputs),
        plan.channel_run,
        max(blocks - plan.paired, 1),
        *((plan.stages, plan.shares > 1) if plan.taps else (plan.paired,)),
    )._replace(architecture="90a" * plan.multiply.on_warp_groups)
