"""Plans for lut/factored_gemm.cu, which multiplies the factors of a low-rank table instead."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from cuconv._base.dtypes import BYTE, INT8
from cuconv._base.integers import ceil_div, contiguous_strides, round_up
from cuconv._base.spec import ArraySpec
from cuconv._layers import geometry as layers
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.gemm_launch import halo_copy, pack_weights
from cuconv._layers.algorithms.gemm_search import GemmSpace, policy_of
from cuconv._layers.algorithms.gemm_structs import tiled_layer
from cuconv._lut.algorithms.encoding import (
    copies_fit,
    encoder,
    nan_flags,
    spread_nan,
    weight_operand,
    x_operand,
)
from cuconv._lut.algorithms.operands import TABLE_SIDE, Operands
from cuconv._lut.geometry import Geometry
from cuconv._planning.cost import Cost
from cuconv._planning.descent import descend
from cuconv._primitives import gemm
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import REGISTER_FILE, Limits
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel, template

# Each sum is kept in 64 bits beside its 32, so a warp has room for eight fragments.
_FACTORED_TILES = (*(t for t in gemm.TILES if t.fragments <= 8), gemm.Tile(4, 2, 2, 4))


@dataclass(frozen=True)
class FactoredPlan:
    launches: ClassVar[int] = 3
    geometry: Geometry = field(compare=False)
    terms: int
    gemm: GemmPlan

    def __str__(self) -> str:
        form = f"{self.terms} term{'s' * (self.terms > 1)}"
        return f"low rank, {form}, {str(self.gemm).partition(', ')[2]}"

    @property
    def term_channels(self) -> int:
        return self.gemm.geometry.problem.in_channels // self.terms

    @property
    def vector_channels(self) -> int:
        return math.gcd(self.term_channels, 16)

    def resident_blocks(self, limits: Limits) -> int:
        tile, shared_bytes = self.gemm.tile, self.gemm.shared_bytes
        by_memory = gemm.resident_blocks(self.gemm.policy, tile, shared_bytes, limits)
        return min(by_memory, REGISTER_FILE // (tile.threads * (12 * tile.fragments + 72))) or 1

    def cost(self, limits: Limits) -> Cost:
        plan, vectors = self.gemm, sum(self.geometry.vectors(self.term_channels))
        bounds, serial = plan.cost(limits)
        warps = ceil_div(plan.blocks, limits.sm_count) * plan.tile.warps
        extra = {
            "lut scaling": warps * plan.most_steps * plan.tile.fragments,
            "lut factored k-steps": warps * plan.chunks * plan.mma_steps * plan.tile.fragments,
            "lut factored outputs": self.geometry.outputs,
            "lut launch": 1,
            "lut codes": vectors * self.term_channels,
            "lut factors": vectors * self.term_channels * self.terms,
        }
        return Cost(bounds, {**serial, **extra})

    def kernel(self, kinds: int, limits: Limits) -> Kernel:
        """`kinds` has a bit for each combination of signed and unsigned factors among the terms."""
        plan = self.gemm
        types = (
            template("GemmTile", *plan.tile),
            kinds,
            plan.geometry.problem.dtype,
            halo_copy(plan),
        )
        shape = len(plan.outputs), plan.channel_run, self.resident_blocks(limits), plan.stages
        return Kernel.instance("lut/factored_gemm.cu", *types, *shape)

    def moved(self, geometry: Geometry, limits: Limits) -> "FactoredPlan | None":
        """The same plan for a layer of other lengths, if it can run that."""
        inner = _inner_layer(geometry, self.term_channels, self.terms, limits)
        plan = inner and inner.has_axes_of(self.gemm.geometry) and self.gemm.moved(inner, limits)
        return FactoredPlan(geometry, self.terms, plan) if plan else None

    def bind(self, build: Builder, operands: Operands) -> None:
        geometry = self.geometry
        plan = self.gemm
        vector = self.vector_channels
        terms = operands.terms
        factors = np.zeros((2, len(terms), 2 * TABLE_SIDE), BYTE)
        for index, (_, u, v) in enumerate(terms):
            factors[0, index, : len(v)], factors[1, index, : len(u)] = v % 256, u % 256
        vectors = self.term_channels // vector
        of_x, of_weights = x_operand(geometry, vectors), weight_operand(geometry, vectors, 1)
        x_bytes, weight_bytes = (each.vectors * vector * self.terms for each in (of_x, of_weights))
        grid = Grid.of_items(of_x.vectors + of_weights.vectors)
        encoded, flags = build.scratch(x_bytes + weight_bytes), nan_flags(build, grid)
        arrays = *operands[:2], encoded, Table.of(factors), flags, *operands.scales
        constants = np.int32(self.terms), of_x.struct, of_weights.struct
        build.launch(encoder("lut/encode_factors.cu", geometry, vector), grid, *arrays, *constants)

        kinds = [int(v.max() > 127) + 2 * int(u.max() > 127) for _, u, v in terms]
        by_term = np.column_stack([[term.scale for term in terms], kinds]).astype(np.int32)
        by_chunk = Table.of(by_term.repeat(plan.chunks // self.terms, axis=0))
        packed, tables = pack_weights(build, plan, encoded.part(x_bytes, weight_bytes))
        kernel = self.kernel(sum(1 << kind for kind in set(kinds)), build.limits)
        grid = Grid(plan.blocks, plan.tile.threads, plan.shared_bytes)
        others = encoded, packed, operands.bias, operands.y, tables.boxes, tables.terms, by_chunk
        build.launch(kernel, grid, *others, *operands.scales, tiled_layer(plan, tables))
        spread_nan(build, geometry, operands, flags)


def factored_plans(geometry: Geometry, terms: int, limits: Limits) -> Iterator[FactoredPlan]:
    for space in _spaces(geometry, terms, limits):
        yield from (FactoredPlan(geometry, terms, plan) for plan in space.plans())


def best_factored_plans(geometry: Geometry, terms: int, limits: Limits) -> list[FactoredPlan]:
    """The one that a descent finds, if there is any."""

    def seconds(plan: GemmPlan) -> float:
        return FactoredPlan(geometry, terms, plan).cost(limits).seconds()

    plan = descend([space.descent(False) for space in _spaces(geometry, terms, limits)], seconds)
    return [FactoredPlan(geometry, terms, plan)] if plan else []


def _spaces(geometry: Geometry, terms: int, limits: Limits) -> Iterator[GemmSpace]:
    layer = geometry.problem.layer
    channels = round_up(layer.in_channels, 4 if layer.in_channels <= 8 else 16)
    channels = round_up(channels, 32) if channels > 16 else channels
    if inner := _inner_layer(geometry, channels, terms, limits):
        yield GemmSpace(inner, limits, policy_of(inner, limits), _FACTORED_TILES, channels // 4)


def _inner_layer(
    geometry: Geometry, channels: int, terms: int, limits: Limits
) -> layers.Geometry | None:
    """The layer that the GEMM sees, with no padding and both operands channels-last."""
    layer, vector = geometry.problem.layer, math.gcd(channels, 16)
    if not copies_fit(geometry, vector, 2 * vector * terms, limits):
        return None
    depth, padded, batched = channels * terms, geometry.padded_shape, layer.channel_axis
    sweeps = tuple(
        sweep._replace(n=n, phases=(sweep.phases[0]._replace(origin=0),))
        for sweep, n in zip(layer.sweeps, padded[1:], strict=True)
    )
    outs, _, *kernel = layer.weight_shape
    changes = {"sweeps": sweeps, "in_channels": depth, "weight_shape": (outs, depth, *kernel)}
    wide = replace(layer, x_dtype=INT8, weight_dtype=INT8, **changes)  # type: ignore[arg-type]
    member, *spatial, _ = contiguous_strides((*padded, layer.groups * depth))
    x = ArraySpec((), INT8, (*[member] * batched, 1, *spatial))
    *taps, out, _ = contiguous_strides((*kernel, outs, depth))
    weight = ArraySpec((), INT8, (out, 1, *taps))
    return layers.lay_out(wide, x, weight, geometry.epilogue, geometry.y)
