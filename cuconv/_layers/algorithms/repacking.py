"""Adds layers/repack.cu to a program, and layers/find_range.cu before it for float16 parts."""

import math
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import VECTOR_BYTES, Shape
from cuconv._layers.algorithms.sources import AXES, Source
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, TemplateArgument, template
from cuconv._runtime.structs import Struct, divisor, divisors, ints, uint, uints

_THREADS, _POSITIONS = 256, 128  # A block has these.
_RANGE_BLOCKS, _RANGE_BYTES = 128, 8
SCALE_BYTES = _RANGE_BLOCKS * _RANGE_BYTES + VECTOR_BYTES  # `Scale` of layers/pipeline/scale.cuh.
_HEADROOM_BITS = 4  # Elements up to 32 times the greatest of a sample still fit.


class Form(NamedTuple):
    """A form of layers/pipeline/forms.cuh."""

    spelling: str
    part: TemplateArgument
    parts: int
    part_bytes: int

    @classmethod
    def same_width(cls, dtype: DType, parts: int = 1) -> "Form":
        return cls(template("pipeline::SameWidth", dtype, parts), dtype, parts, dtype.itemsize)


HALF_PAIR = Form("cuconv::pipeline::HalfPair", "cuconv::Half", 2, 2)
BFLOAT_PAIR = Form("cuconv::pipeline::BFloatPair", "cuconv::BFloat16", 2, 2)


def fits_flag(scale: Buffer) -> Buffer:
    return scale.part(_RANGE_BLOCKS * _RANGE_BYTES + 4, 1)


def least_element(terms: int, other_least: float = math.inf) -> float:
    """The least scaled magnitude whose float16 parts keep a sum within `terms * eps`.

    An element is off by up to 1.5 * 2^-35, which may take 3/8 of that bound in each operand. The
    product of two low parts, up to 2^-50 for small elements, is dropped and may take 1/8. So one
    operand is given the least magnitude of the other.
    """
    return max(2.0**-10, 2.0**-24 / other_least) / terms


def sample_box(source: Source, shape: Shape, steps: Shape = (1,) * AXES) -> Struct:
    """`SampleBox` of layers/pipeline/sample_box.cuh."""
    axes = zip(source.strides, source.shape, steps, shape, strict=True)
    return Struct(
        axes=[
            Struct(stride=s, **ints(n=n, step=step), samples=divisor(k)) for s, n, step, k in axes
        ],
        offset=source.offset,
        group_stride=source.group_stride,
        channel_stride=source.channel_stride,
        **uints(positions=math.prod(shape)),
        channels=np.int32(source.channels),
    )


class Repacking(NamedTuple):
    """A box of an operand, and its copy, which has `group_bytes` for each position and group."""

    source: Source
    corner: Shape
    shape: Shape
    row_bytes: int
    group_bytes: int

    @classmethod
    def whole(cls, source: Source, row_bytes: int, group_bytes: int) -> "Repacking":
        return cls(source, (0,) * AXES, source.shape, row_bytes, group_bytes)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.source.groups * self.group_bytes

    def copy_as(self, dtype: DType) -> Source:
        """The copy, for a map whose elements have this dtype."""
        source = self.source._replace(dtype=dtype)
        return source.repacked(self.shape, self.group_bytes // dtype.itemsize)

    def write(
        self,
        build: Builder,
        form: Form,
        operand: Buffer,
        copy: Buffer,
        scale: Buffer | None = None,
        headroom_bits: int = 0,
        least: float = 0,
    ) -> None:
        """The last two arguments are the `HalfLimits`."""
        source, channels = self.source, self.row_bytes // form.part_bytes
        job, tiles = self._tiled(channels)
        kernel = Kernel.instance("layers/repack.cu", form.spelling, self.row_bytes, *self._reading)
        pitch = channels * source.dtype.itemsize + VECTOR_BYTES
        grid = Grid(tiles, _THREADS, _POSITIONS * pitch * (not source.channels_inner))
        limits = Struct(**ints(headroom_bits=headroom_bits), least=np.float32(least))
        pitch = uint(self.group_bytes // VECTOR_BYTES)
        build.launch(kernel, grid, operand, copy, scale, job, limits, pitch)

    def write_halves(
        self,
        build: Builder,
        operand: Buffer,
        copy: Buffer,
        scale: Buffer,
        partner: Buffer | None,
        least: float,
        is_sampled: bool,
    ) -> None:
        """Fill `scale`, and write the float16 parts if they fit, with none below `least`."""
        channels = self.row_bytes // HALF_PAIR.part_bytes
        job, tiles = self._tiled(channels)
        # An odd step reaches every chunk of channels.
        step = tiles // (2 * _RANGE_BLOCKS) * 2 + 1 if is_sampled else 1
        kernel = Kernel.instance("layers/find_range.cu", channels, *self._reading)
        grid = Grid(_RANGE_BLOCKS, _THREADS, _THREADS * _RANGE_BYTES)
        build.launch(kernel, grid, operand, partner, scale, job, uint(tiles), uint(step))
        self.write(build, HALF_PAIR, operand, copy, scale, _HEADROOM_BITS * is_sampled, least)

    @property
    def _reading(self) -> tuple[bool, str]:
        return self.source.channels_inner, self.source.boundary.spelling

    def _tiled(self, chunk_channels: int) -> tuple[Struct, int]:
        """`TiledBox` of layers/pipeline/repack_tile.cuh, and the number of its tiles."""
        chunks, groups = ceil_div(self.source.channels, chunk_channels), self.source.groups
        job = Struct(
            box=sample_box(self.source, self.shape),
            **ints(corner=self.corner),
            **divisors(chunks=chunks, groups=groups),
        )
        return job, ceil_div(math.prod(self.shape), _POSITIONS) * groups * chunks
