"""Plans for layers/gradient/im2col_gradient.cu, which needs Hopper."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import FLOAT32, is_half
from cuconv._base.integers import ceil_div, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._base.symbolic import decided
from cuconv._layers.algorithms import gradient_gemm, sources
from cuconv._layers.algorithms.pipeline import SLOT_BARRIER_BYTES, suits
from cuconv._layers.algorithms.repacking import (
    BFLOAT_PAIR,
    HALF_PAIR,
    SCALE_BYTES,
    Form,
    Repacking,
    fits_flag,
    least_element,
)
from cuconv._layers.algorithms.sources import Source
from cuconv._layers.geometry import Geometry, LayerAxis, pointwise_axis
from cuconv._planning.buckets import bucket
from cuconv._primitives.gemm import Tile
from cuconv._primitives.split_k import reduce_partials
from cuconv._primitives.wgrad_gemm import WgradGemm
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid, Mapped
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, ints, uints
from cuconv._runtime.tensor_map import IM2COL_REACH, MAX_BOX_STEP, TensorMap

_THREADS = 384
_STEP_POSITIONS = 64
_MAX_SLOTS = 8
_PART = np.dtype("float16")  # To a map, all 16-bit floats are alike.
# These are each tile's runs of 128 rows, and its fragments of 8 columns.
_WHOLE_TILES = (1, 32), (1, 16), (2, 16), (3, 16), (1, 8), (2, 8), (3, 8), (1, 4), (3, 4)
_SPLIT_TILES = (1, 16), (1, 8), (1, 4)

# Seconds on one SM for a product and for a byte from the L2 cache, and on the whole GPU for a byte
# of memory, a partial sum and a launch (ResNet-50's and a 3-D U-Net's layers, H200).
_PRODUCT, _CACHED_BYTE, _BYTE, _PARTIAL_SUM, _LAUNCH = 3.2e-13, 1.1e-11, 3e-13, 5.6e-12, 2.5e-6
# Likewise for a product of gradient_gemm.py, by the layer's precision.
_STAGED_PRODUCT = {"16-bit": 1.4e-12, "tf32": 2.7e-12, "fp32": 2.7e-12}


class Operand(NamedTuple):
    """x or g over the spatial `axes`. Without a `form` the TMA reads it where it lies."""

    source: Source
    axes: tuple[LayerAxis, ...]
    row_bytes: int
    form: Form | None

    @property
    def box_channels(self) -> int:
        return self.row_bytes // _PART.itemsize

    @property
    def chunks(self) -> int:
        return ceil_div(self.source.channels, self.box_channels)

    @property
    def repacking(self) -> Repacking:
        parts = self.form.parts if self.form else 0
        return Repacking.whole(self.source, self.row_bytes, self.chunks * parts * self.row_bytes)

    @property
    def mapped(self) -> Source:
        return self.repacking.copy_as(_PART) if self.form else self.source

    @property
    def map(self) -> TensorMap:
        source, rank = self.mapped, len(self.axes)
        shape, strides = source.shape[-1 - rank :], source.strides[-1 - rank :]
        return TensorMap(
            _PART,
            source.offset * _PART.itemsize,
            (*shape, source.groups * source.channels),
            tuple(step * _PART.itemsize or VECTOR_BYTES for step in strides),
            (_STEP_POSITIONS, *[1] * rank, self.box_channels),
            (1, *(axis.stride for axis in self.axes), 1),
            False,
            *zip(*map(_bounds, self.axes), strict=True),
        )

    @property
    def struct(self) -> Struct:
        """`Im2colOperand` of the kernel."""
        axes = [
            Struct(
                taps=divisor(a.taps),
                **ints(step=a.stride, dilation=a.dilation, origin=a.phases[0].origin),
            )
            for a in self.axes
        ]
        channels = ints(group_channels=self.mapped.channels)
        return Struct(axes=axes, chunks=divisor(self.chunks), **channels)


def _bounds(axis: LayerAxis) -> tuple[int, int]:
    """`lower` and `upper` of an im2col map. They do not grow with the lengths."""
    origin = axis.phases[0].origin
    return int(origin), int(origin + (axis.m - 1) * axis.stride - (axis.n - 1))


class Im2colPlan(NamedTuple):
    geometry: Geometry
    x: Operand
    g: Operand
    sum: WgradGemm

    def __str__(self) -> str:
        products = "16-bit products" if self.parts == 1 else "three products of 16-bit parts"
        boxes = f"boxes of {self.x.box_channels} channels"
        return f"im2col weight-gradient GEMM, {products}, {self.sum}, {boxes}"

    @property
    def parts(self) -> int:
        return self.x.form.parts if self.x.form else 1

    @property
    def slot_bytes(self) -> int:
        tile = self.sum.tile
        return self.parts * (tile.rows + tile.columns) * _STEP_POSITIONS * _PART.itemsize

    def slots(self, limits: Limits) -> int:
        return min(limits.shared_bytes // (self.slot_bytes + SLOT_BARRIER_BYTES), _MAX_SLOTS)

    def bind(self, build: Builder, x: Buffer, g: Buffer, dw: Buffer, db: None) -> None:
        cut, slots, maps, scale = self.sum, self.slots(build.limits), [], None
        with build.temporaries():
            for operand, given in (self.x, x), (self.g, g):
                held = build.scratch(operand.repacking.nbytes) if operand.form else given
                if operand.form is HALF_PAIR:
                    scale, partner = build.scratch(SCALE_BYTES), scale
                    least = decided(_least_element, cut.steps)
                    operand.repacking.write_halves(build, given, held, scale, partner, least, True)
                elif operand.form:
                    operand.repacking.write(build, operand.form, given, held)
                maps.append(Mapped(held, operand.map))
            box_bytes = _STEP_POSITIONS * self.x.row_bytes
            ring = uints(first_slot=0, first_barrier=slots * self.slot_bytes, slots=slots)
            job = Struct(
                operands=[self.x.struct, self.g.struct],
                positions=[divisor(axis.m) for axis in self.x.axes],
                ring=Struct(**ring, **uints(box_bytes=box_bytes, box_pitch=box_bytes)),
            )
            partials = cut.partials(build, FLOAT32)
            grid = Grid(cut.blocks, _THREADS, slots * (self.slot_bytes + SLOT_BARRIER_BYTES))
            build.launch(self._kernel, grid, *maps, partials, scale, cut.struct, job)
            tap_rows = self.x.chunks * self.x.box_channels
            axes = gradient_gemm.weight_axes(self.geometry, cut, tap_rows)
            reduce_partials(build, partials, dw, axes)
            if scale:
                fallback = gradient_gemm.choose(self.geometry, build.limits)
                fallback.bind(build, x, g, dw, None, fits_flag(scale))

    @property
    def _kernel(self) -> Kernel:
        part = self.x.form.part if self.x.form else self.x.source.dtype
        shape = len(self.x.axes), self.x.row_bytes, self.sum.tile.down, self.sum.tile.across
        kernel = Kernel.instance("layers/gradient/im2col_gradient.cu", part, self.parts, *shape)
        return kernel._replace(architecture="90a", starts_early=True)


def _least_element(steps: int) -> float:
    """Both operands are large, so they get the same. Like lengths share a power of two of terms."""
    terms = _STEP_POSITIONS << (steps - 1).bit_length() >> 1 if steps > 1 else 1
    return least_element(terms, 2.0**-12 / math.sqrt(terms))


def plans(geometry: Geometry, limits: Limits) -> Iterator[Im2colPlan]:
    """Each has one split a step, until `in_waves` cuts it."""
    problem = geometry.problem
    if not (limits.has_warpgroups and suits(geometry)):
        return
    x, axes = sources.sample_source(geometry)
    rank = len(geometry.axes) - (len(geometry.axes) > 1 and geometry.axes[0].is_pointwise)
    if rank not in IM2COL_REACH or not all(_is_reachable(a, rank) for a in axes[-rank:]):
        return
    g = sources.result_source(geometry, axes)
    sides = (x, axes[-rank:]), (g, tuple(pointwise_axis(axis.m) for axis in axes[-rank:]))
    steps = ceil_div(math.prod(g.shape), _STEP_POSITIONS)
    for row_bytes in 128, 64:
        left, right = (Operand(*side, row_bytes, _form(side[0], problem.tf32)) for side in sides)
        if left.repacking.nbytes + right.repacking.nbytes > sources.COPY_BYTES:
            continue
        rows = math.prod(axis.taps for axis in axes) * round_up(x.channels, left.box_channels)
        for down, across in _WHOLE_TILES if is_half(x.dtype) else _SPLIT_TILES:
            if (tile := Tile(8, 1, down, across)).columns >= left.box_channels:
                whole = WgradGemm(tile, problem.groups, rows, g.channels, steps)
                yield Im2colPlan(geometry, left, right, whole)


def _is_reachable(axis: LayerAxis, rank: int) -> bool:
    reach = IM2COL_REACH[rank]
    return (
        axis.stride <= MAX_BOX_STEP
        and (axis.taps - 1) * axis.dilation < reach
        and all(-reach <= 2 * bound < reach for bound in _bounds(axis))
    )


def _form(source: Source, tf32: bool) -> Form | None:
    if source.dtype == FLOAT32:
        return BFLOAT_PAIR if tf32 else HALF_PAIR
    return None if source.is_mappable else Form.same_width(source.dtype)


class _Work(NamedTuple):
    """What the choice among plans depends on, with the lengths in buckets."""

    sum: WgradGemm
    parts: int
    slot_bytes: int
    row_bytes: int
    copied_bytes: int
    launches: int

    @classmethod
    def of(cls, plan: Im2colPlan) -> "_Work":
        copies = [each for each in (plan.x, plan.g) if each.form]
        copied = sum(bucket(math.prod(e.source.shape)) * e.repacking.group_bytes for e in copies)
        launches = len(copies) + 4 * (plan.x.form is HALF_PAIR)
        whole = plan.sum._replace(steps=bucket(plan.sum.steps))
        sizes = plan.slot_bytes, plan.x.row_bytes, 2 * copied * whole.items
        return cls(whole, plan.parts, *sizes, launches)

    def seconds(self, limits: Limits) -> float:
        cut = self.sum.in_waves(limits.sm_count, FLOAT32)
        products = cut.tile.rows * cut.tile.columns * _STEP_POSITIONS * (2 * self.parts - 1)
        loading = self.slot_bytes * _CACHED_BYTE * math.sqrt(128 / self.row_bytes)
        steps = ceil_div(cut.blocks, limits.sm_count) * cut.split_steps
        others = self.copied_bytes * _BYTE + self.launches * _LAUNCH
        others += cut.splits * cut.split_stride * _PARTIAL_SUM
        return steps * max(products * _PRODUCT, loading) + others


def choose(geometry: Geometry, limits: Limits) -> Im2colPlan | None:
    """The quickest plan, unless a GEMM that stages the operands as they lie is quicker."""
    problem, offered = geometry.problem, list(plans(geometry, limits))
    kind = "16-bit" if is_half(problem.dtype) else "tf32" if problem.tf32 else "fp32"
    staged = math.prod(problem.weight_shape) * _STEP_POSITIONS * _STAGED_PRODUCT[kind]
    index = decided(_quickest, tuple(map(_Work.of, offered)), staged, limits) if offered else None
    return None if index is None else cut(offered[index], limits)


def cut(plan: Im2colPlan, limits: Limits) -> Im2colPlan:
    return plan._replace(sum=plan.sum.in_waves(limits.sm_count, FLOAT32))


def _quickest(works: tuple[_Work, ...], staged_step: float, limits: Limits) -> int | None:
    seconds = [each.seconds(limits) for each in works]
    staged = works[0].sum.steps * staged_step / limits.sm_count + 2 * _LAUNCH
    return seconds.index(min(seconds)) if min(seconds) < staged else None
