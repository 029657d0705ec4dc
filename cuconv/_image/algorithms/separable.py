"""Lays a fused stage over its arrays, and launches image/separable_filter.cu."""

import math
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, is_exact
from cuconv._base.integers import ceil_div, power_of_two
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._base.symbolic import decided, one_step
from cuconv._image.algorithms import tiling
from cuconv._image.algorithms.combination import Combination
from cuconv._image.passes import Form, Pass, Symmetry
from cuconv._image.stages import Fused
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, ByValue, Grid
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import Struct, divisor, ints

MOST_CHANNELS = 4
_LONGEST_SIDE = 4096  # Longer ones have the same tiles.
_PLANES_PER_TAP = 3  # A block's halo of planes then adds at most a third to its work.


class ImageAxis(NamedTuple):
    n: int = 1
    x_stride: int = 0
    y_stride: int = 0

    def struct(self, tile: int, filtered: Pass | None = None) -> Struct:
        return Struct(
            n=self.n,
            first=filtered.first if filtered else 0,
            x_stride=self.x_stride,
            y_stride=self.y_stride,
            tiles=divisor(ceil_div(self.n, tile)),
            **ints(boundary=filtered.boundary if filtered else Boundary.EDGE),
        )


class Image(NamedTuple):
    """The arrays' axes by their part in a tile."""

    channels: ImageAxis
    columns: ImageAxis
    rows: ImageAxis
    planes: ImageAxis
    batch: list[ImageAxis]

    @classmethod
    def of(cls, stage: Fused, x: ArraySpec, y: ArraySpec) -> "Image":
        """Axes without a pass are merged, and take the parts that are left from the inside out."""
        axes = [ImageAxis(*each) for each in zip(y.shape, x.steps, y.steps, strict=True)]
        passes = stage.across, stage.down, stage.deep
        free: list[ImageAxis] = []
        for index, axis in enumerate(axes):
            if axis.n == 1 or any(each and each.axis == index for each in passes):
                continue
            if free and free[-1][1:] == (axis.n * axis.x_stride, axis.n * axis.y_stride):
                axis = axis._replace(n=axis.n * free.pop().n)
            free.append(axis)
        is_inside = not stage.across or (
            free and abs(free[-1].y_stride) < abs(axes[stage.across.axis].y_stride)
        )
        has_channels = len(free) > (not stage.across) and is_inside and free[-1].n <= MOST_CHANNELS
        channels = free.pop() if has_channels else ImageAxis()
        parts = [axes[p.axis] if p else free.pop() if free else ImageAxis() for p in passes]
        return cls(channels, parts[0], parts[1], parts[2], free[::-1])


def inner_axis(shape: tuple[int, ...]) -> int:
    """The axis along a tile's rows. It is the innermost, but for one of a few channels."""
    axes = [axis for axis, n in enumerate(shape) if n > 1] or [len(shape) - 1]
    return axes[-2] if len(axes) > 1 and shape[axes[-1]] <= MOST_CHANNELS else axes[-1]


@one_step
def _side(n: int) -> int:
    return power_of_two(min(n, _LONGEST_SIDE))


def _choose(
    stage: Fused, image: Image, dtype: DType, y: DType, limits: Limits
) -> tuple[Any, int, int]:
    """The tile, its shared bytes, and the blocks for an SM."""
    taps = [each.length if each else 1 for each in (stage.deep, stage.down, stage.across)]
    sides = _side(image.rows.n), _side(image.columns.n), int(image.channels.n)
    sizes = len(stage.downs), dtype.itemsize, (y if is_exact(y) else dtype).itemsize
    return decided(_tiled, tiling.Shapes._make((*sides, *taps, *sizes, bool(stage.across))), limits)


def _tiled(shapes: tiling.Shapes, limits: Limits) -> tuple[tiling.Tile | None, int, int]:
    tile = tiling.choose(shapes, limits)
    return (tile, tile.shared_bytes(shapes), tile.blocks(shapes)) if tile else (None, 0, 0)


def marches(stage: Fused, x: ArraySpec, y: ArraySpec, dtype: DType, limits: Limits) -> bool:
    """Whether the third axis is better fused than left to a launch of its own."""
    image = Image.of(stage, x, y)
    assert stage.deep
    is_deep = image.planes.n >= _PLANES_PER_TAP * (stage.deep.length - 1)
    return is_deep and _choose(stage, image, dtype, y.dtype, limits)[0] is not None


@one_step
def _planes_each(planes: int, halo: int, tiles: int, slots: int) -> int:
    """The cut of the planes that takes the fewest steps, if so many blocks run at a time."""
    cuts = (ceil_div(planes, parts) for parts in range(1, ceil_div(2 * slots, tiles) + 4))
    return min(cuts, key=lambda n: ceil_div(tiles * ceil_div(planes, n), slots) * (n + halo))


def reciprocal(size: int, dtype: DType, gain: float = 1) -> HostArray:
    """``1 / (size * gain)`` as `mean_of` in image/taps.cuh takes it."""
    exact = 1 / (size * Fraction(gain))
    high = dtype.type(exact)
    if Fraction(float(high)) >= exact:
        high = np.nextafter(high, dtype.type(0))
    return np.array([high, exact - Fraction(float(high))], dtype)


def bind(
    build: Builder,
    form: Form,
    stage: Fused,
    taps: list[Buffer],
    arrays: tuple[Buffer, Buffer],
    fill: float,
    combination: Combination,
) -> None:
    (x, y), dtype = arrays, form.sum_dtype
    image = Image.of(stage, x.spec, y.spec)
    tile, shared_bytes, blocks = _choose(stage, image, dtype, y.spec.dtype, build.limits)
    tiles = ceil_div(image.columns.n, tile.columns) * ceil_div(image.rows.n, tile.rows)
    tiles *= math.prod(axis.n for axis in image.batch)
    planes = 1
    if stage.deep:
        slots = blocks * build.limits.sm_count
        planes = _planes_each(image.planes.n, stage.deep.length - 1, tiles, slots)
    struct = Struct(
        columns=image.columns.struct(tile.columns, stage.across),
        rows=image.rows.struct(tile.rows, stage.down),
        others=[image.planes.struct(planes, stage.deep), *(each.struct(1) for each in image.batch)],
        x_channel_stride=image.channels.x_stride,
        y_channel_stride=image.channels.y_stride,
        **ints(planes=planes),
    )

    second = (stage.downs[1], stage.acrosses[1]) if len(stage.downs) > 1 else (None, None)
    passes = stage.deep, stage.downs[0], stage.acrosses[0], *second
    dtypes, counts = (x.spec.dtype, y.spec.dtype, dtype), (len(stage.downs), 1 + len(image.batch))
    types = [template("Tile", *tile), combination.spelling(y.spec.dtype, dtype)]
    types += [_spelling(each, dtype) for each in passes]
    instance = partial(Kernel.instance, "image/separable_filter.cu", *dtypes, *types, *counts)
    kernel = Kernel.capped(instance, blocks, blocks - 1) if blocks > 1 else instance(blocks)
    build.plan = f"separable, {tile}" + ", through the planes" * bool(stage.deep)
    grid = Grid(tiles * ceil_div(image.planes.n, planes), tile.threads, shared_bytes)
    filters = [_argument(each, taps, dtype) for each in passes]
    build.launch(kernel, grid, x, y, *filters, dtype.type(fill), _headroom(passes, dtype), struct)


def _spelling(filtered: Pass | None, dtype: DType) -> str:
    length, symmetry = (filtered.length, filtered.symmetry) if filtered else (1, Symmetry.IDENTITY)
    return template("Taps", dtype, length, f"cuconv::Symmetry::k{symmetry.name.title()}")


def _argument(filtered: Pass | None, taps: list[Buffer], dtype: DType) -> ByValue | Struct:
    if filtered and filtered.operand is not None:
        return ByValue(taps[filtered.operand])
    return Struct(values=reciprocal(filtered.length, dtype) if filtered else np.ones(1, dtype))


def _headroom(passes: tuple[Pass | None, ...], dtype: DType) -> Struct:
    """`Headroom` of the kernel. A sum of mirrored samples takes a bit, and its rounding another."""
    inverse = 2.0 ** (2 + max((each.headroom for each in passes if each), default=0))
    return Struct(gain=dtype.type(1 / inverse), inverse=dtype.type(inverse))
