"""Launcher of the low-rank plan: it puts factors in the place of both operands, and multiplies."""

from functools import lru_cache, partial

import numpy as np

from cuconv._base.dtypes import BYTE
from cuconv._layers.gpu.gemm import halo_copy, prepare_operands
from cuconv._layers.gpu.structs import tiled_layer
from cuconv._lut.factor import Term
from cuconv._lut.gpu import structs
from cuconv._lut.gpu.call import Call, Step
from cuconv._lut.gpu.nan import flag_bytes, prepare_spreading
from cuconv._lut.planner import TABLE_SIDE, FactoredPlan
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._runtime.sources import Kernel, template


def prepare_factored(device: Device, plan: FactoredPlan) -> Step:
    gemm, cell = plan.gemm, plan.cell_channels
    geometry, cells = plan.geometry, plan.term_channels // cell
    of_x = structs.x_operand(geometry, cells)
    of_weights = structs.weight_operand(geometry, cells, 1)
    x_bytes, weight_bytes = (each.cells * cell * plan.terms for each in (of_x, of_weights))
    pack, tables, packed_bytes = prepare_operands(device, gemm, str(plan))
    label = str(plan), x_bytes + weight_bytes + packed_bytes
    encode_blocks = item_blocks(of_x.cells + of_weights.cells)
    flags_shape = (flag_bytes(encode_blocks),)
    spread = prepare_spreading(device, geometry, encode_blocks, label)
    encode = Launch(
        device,
        Kernel.instance("lut/encode_factors.cu", of_x.dtype, of_weights.dtype, of_x.rank, cell),
        Grid(encode_blocks, ITEM_THREADS),
        (np.int32(plan.terms), of_x.struct, of_weights.struct),
        *label,
    )
    chunks = gemm.chunks // plan.terms

    @lru_cache(maxsize=16)
    def multiplier(kinds: int) -> Launch:
        grid = Grid(gemm.blocks, gemm.tile.threads, gemm.shared_bytes)
        return Launch(device, gemm_kernel(device, plan, kinds), grid, (tiled_layer(gemm),), *label)

    def run(call: Call, y: Array) -> None:
        upload = partial(_upload, device, call.table.terms or [], chunks)
        factors, terms, kinds = call.table.derive(device, ("factors", chunks), upload)
        scales = call.channel_scales, call.scales
        encoded = device.empty((x_bytes + weight_bytes,), BYTE)
        flags = device.empty(flags_shape, BYTE)
        encode(call.x, call.weight, encoded, factors, flags, *scales)
        multiplier(kinds)(encoded, pack(encoded[x_bytes:]), call.bias, y, *tables, terms, *scales)
        spread(call, y, flags)

    return run


def gemm_kernel(device: Device, plan: FactoredPlan, kinds: int) -> Kernel:
    gemm = plan.gemm
    return Kernel.instance(
        "lut/factored_gemm.cu",
        *(template("GemmTile", *gemm.tile), kinds, gemm.geometry.problem.dtype, halo_copy(gemm)),
        *(len(gemm.outputs), gemm.channel_run, plan.resident_blocks(device.limits), gemm.stages),
    )


def _upload(device: Device, terms: list[Term], chunks: int) -> tuple[Array, Array, int]:
    """The factors of x and of the weights, each chunk's `Term`, and the kernel's kKinds."""
    factors = np.zeros((2, len(terms), 2 * TABLE_SIDE), BYTE)
    for index, (_, u, v) in enumerate(terms):
        factors[0, index, : len(v)], factors[1, index, : len(u)] = v % 256, u % 256
    kinds = [int(v.max() > 127) + 2 * int(u.max() > 127) for _, u, v in terms]
    by_term = np.column_stack([[term.scale for term in terms], kinds]).astype(np.int32)
    by_chunk = device.upload(by_term.repeat(chunks, axis=0))
    return device.upload(factors), by_chunk, sum(1 << kind for kind in set(kinds))
