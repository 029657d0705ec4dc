"""Launcher of the GEMM plans: it packs the weights, and then runs the layer."""

from collections.abc import Callable

from cuconv._core.device import Array, Device, Grid
from cuconv._core.dtypes import BYTE
from cuconv._core.gemm import resident_blocks
from cuconv._core.launch import Launch
from cuconv._core.packing import Weights, prepare_packing
from cuconv._core.sources import Kernel, template
from cuconv._layers.gpu import structs
from cuconv._layers.gpu.tables import make_tables
from cuconv._layers.plan.gemm import GemmPlan


def prepare_gemm(device: Device, plan: GemmPlan) -> Callable[[Array, Array, Array, Array], None]:
    geometry, problem, tile = plan.geometry, plan.geometry.problem, plan.tile
    tables = make_tables(plan)
    label = str(plan), plan.packed_slices * plan.slice_bytes + sum(each.nbytes for each in tables)
    phases, boxes, terms = (device.upload(each.view(BYTE), wait=True) for each in tables[:3])

    channels = problem.groups, problem.out_channels, problem.in_channels
    weights = Weights(*channels, geometry.weight_channel_strides)
    shape = plan.multiply, tile, plan.channel_run, plan.chunk_channels
    pack = prepare_packing(device, weights, *shape, tables.sources, label)
    grid = Grid(plan.blocks, tile.threads, plan.shared_bytes)
    multiply = Launch(device, _kernel(device, plan), grid, (structs.tiled_layer(plan),), *label)

    def run(x: Array, weight: Array, bias: Array, y: Array) -> None:
        multiply(x, pack(weight), bias, y, phases, boxes, terms)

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
