"""Launcher of the GEMM plans: it packs the weights, and then runs the layer."""

from collections.abc import Callable

import numpy as np

from cuconv._core.device import Array, Device, Grid
from cuconv._core.gemm import SLICE_WORDS, resident_blocks
from cuconv._core.launch import Launch
from cuconv._core.sources import Kernel, template
from cuconv._layers.gpu import structs
from cuconv._layers.gpu.tables import make_tables
from cuconv._layers.plan.gemm import GemmPlan

_BYTE = np.dtype(np.uint8)


def prepare_gemm(device: Device, plan: GemmPlan) -> Callable[[Array, Array, Array, Array], None]:
    problem, tile = plan.geometry.problem, plan.tile
    slices = plan.packed_slices
    packed_shape = (slices * plan.slice_bytes,)
    tables = make_tables(plan)
    label = str(plan), packed_shape[0] + sum(table.nbytes for table in tables)
    phases, boxes, terms, sources = (device.upload(t.view(_BYTE), wait=True) for t in tables)

    packer = Kernel.instance(
        "layers/pack_weights.cu",
        problem.weight_dtype,
        tile.columns,
        plan.channel_run,
        plan.multiply.is_tf32,
    )
    grid = Grid(slices, tile.columns * SLICE_WORDS)
    pack = Launch(device, packer, grid, (structs.packing(plan),), *label)
    grid = Grid(plan.blocks, tile.threads, plan.shared_bytes)
    multiply = Launch(device, _kernel(device, plan), grid, (structs.tiled_layer(plan),), *label)

    def run(x: Array, weight: Array, bias: Array, y: Array) -> None:
        packed = device.empty(packed_shape, _BYTE)
        pack(weight, packed, sources)
        multiply(x, packed, bias, y, phases, boxes, terms)

    return run


def _kernel(device: Device, plan: GemmPlan) -> Kernel:
    problem, halo = plan.geometry.problem, plan.halo
    copy = (
        halo.cell_words,
        halo.run,
        halo.cells_each,
        plan.kept_items,
        halo.asynchronous,
        plan.has_filler,
    )
    blocks = resident_blocks(plan.multiply, plan.tile, plan.shared_bytes, device.limits)
    return Kernel.instance(
        "layers/implicit_gemm.cu" if plan.taps else "layers/resident_phases.cu",
        plan.multiply.spelling(plan.tile, plan.slices_of(max(plan.boxes))),
        problem.dtype,
        template("HaloCopy", *copy, problem.boundary.spelling),
        len(plan.outputs),
        plan.channel_run,
        max(blocks - plan.paired, 1),
        plan.stages if plan.taps else plan.paired,
    )
