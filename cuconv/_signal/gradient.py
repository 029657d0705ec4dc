"""Plans and launches signal/gradient/filter_gradient.cu, the gradient of a short filter's taps."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import DType, is_half, sum_dtype
from cuconv._base.integers import ceil_div, contiguous_strides, round_up
from cuconv._interop.arrays import aligned, as_array
from cuconv._planning.operands import Shape
from cuconv._primitives import shares
from cuconv._primitives.gemm import Tile, choose_multiply, resident_blocks
from cuconv._primitives.long_sum import LongSum, check_count
from cuconv._runtime.device import WARP, Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

_FINE_TAPS = 16
_OUTER_AXIS = struct(
    **dict.fromkeys(["x_stride", "g_stride", "samples", "origin"], np.int64),
    **dict.fromkeys(["outputs", "taps", "items"], DIVISOR),
)


class Axis(NamedTuple):
    """Strides count elements. Where the filter changes along a batch axis, that has `items`."""

    x_stride: int
    g_stride: int
    samples: int
    origin: int
    outputs: int
    taps: int
    items: int
    dh_stride: int


def filter_gradient(g: Array, x: Array, shape: Shape, firsts: tuple[int | None, ...]) -> Array:
    """`dh[j] = sum_i g[i] * x[i + first - j]`, for a filter of this shape and x zero outside.

    An axis without a first output is not convolved, and is summed if the filter is broadcast along
    it. The arrays have elements and one float dtype, and are on one card.
    """
    device = as_array("in1", x)[1]
    assert device is not None
    with device.make_current():
        x, g, dh = aligned(device, x), aligned(device, g), device.empty(shape, x.dtype)
        forms = x.shape, x.strides, g.shape, g.strides, shape
        prepared_step(device, x.dtype, *forms, firsts)(dh, x, g)
    return dh


@lru_cache(maxsize=256)
def prepared_step(
    device: Device,
    dtype: DType,
    x_shape: Shape,
    x_strides: Shape,
    g_shape: Shape,
    g_strides: Shape,
    shape: Shape,
    firsts: tuple[int | None, ...],
) -> Callable[[Array, Array, Array], None]:
    """The result is called with dh, x and g."""
    axes = []
    for n, x_stride, m, g_stride, k, dh_stride, first in zip(
        x_shape,
        x_strides,
        g_shape,
        g_strides,
        shape,
        contiguous_strides(shape),
        firsts,
        strict=True,
    ):
        strides = x_stride // dtype.itemsize * (n > 1), g_stride // dtype.itemsize
        if first is None:
            axes.append(Axis(*strides, m, 0, m if k == 1 else 1, 1, k, dh_stride))
        else:  # The kernel correlates, so it finds the taps from the last.
            axes.append(Axis(*strides, n, first - k + 1, m, k, 1, -dh_stride))
    flips = tuple(slice(None, None, 1 if first is None else -1) for first in firsts)
    run = _prepare(device, dtype, *_inner_and_outer(axes))
    return lambda dh, x, g: run(dh[flips], x, g)


def _inner_and_outer(axes: list[Axis]) -> tuple[Axis, list[Axis]]:
    """The inner axis has taps if any has, and lies closest together. The others start inmost."""
    spare = Axis(0, 0, 1, 0, 1, 1, 1, 0)
    axes = sorted([*reversed(axes), spare], key=lambda a: (a.outputs == 1, abs(a.g_stride)))
    inner = min((axis for axis in axes if axis.items == 1), key=lambda axis: axis.taps == 1)
    axes.remove(inner)
    return inner, [axis for axis in axes if axis is not spare] or [spare]


def _prepare(device: Device, dtype: DType, inner: Axis, outer: list[Axis]) -> Callable[..., None]:
    total, limits = sum_dtype(dtype), device.limits
    # TF32 holds every 16-bit float exactly.
    multiply = choose_multiply(total, total, total, is_half(dtype), limits)
    lines, coarse = math.prod(axis.taps for axis in outer), ceil_div(inner.taps, _FINE_TAPS)
    widest = 32 if total.itemsize < 16 else 16
    spread = min(1 << (coarse - 1).bit_length(), widest)
    line_columns = round_up(coarse, spread)
    tile = Tile(
        1, 1, 1, min(1 << (ceil_div(lines * line_columns, 8) - 1).bit_length(), widest // 8)
    )
    # Many lines are short, so that many warps still fit a multiprocessor.
    tile_lines = tile.columns // spread
    length = 256 if tile_lines <= 4 and total.itemsize == 4 else 128 if tile_lines <= 8 else 64
    pitch = (length // _FINE_TAPS + spread) * (_FINE_TAPS + 4)
    shared_bytes = 2 * (length + _FINE_TAPS + tile_lines * pitch) * total.itemsize

    row_steps = ceil_div(inner.outputs + _FINE_TAPS - 1, length)
    steps = row_steps * math.prod(axis.outputs for axis in outer)
    items = math.prod(axis.items for axis in outer)
    plan = LongSum(tile, items, _FINE_TAPS, lines * line_columns, steps)
    check_count(steps, "steps")
    check_count(plan.share_stride, "taps")
    blocks = resident_blocks(multiply, tile, shared_bytes, limits) * limits.multiprocessors
    plan = plan.in_waves(blocks, total)

    shape = multiply.spelling(tile, 4), len(outer), length, spread
    kernel = Kernel.instance("signal/gradient/filter_gradient.cu", dtype, *shape)
    label = f"long sum, {multiply}, {plan}", plan.scratch_bytes(total)
    constants = plan.struct, _correlation(inner, outer, row_steps, line_columns)
    launch = Launch(device, kernel, Grid(plan.blocks, WARP, shared_bytes), constants, *label)

    result = [shares.Axis(inner.taps, 1, inner.dh_stride)]
    tap_stride, item_stride = line_columns * _FINE_TAPS, plan.item_stride
    for axis in outer:
        result.append(shares.Axis(axis.taps, tap_stride, axis.dh_stride))
        result.append(shares.Axis(axis.items, item_stride, axis.dh_stride))
        tap_stride, item_stride = tap_stride * axis.taps, item_stride * axis.items
    return shares.prepare_total(device, plan, launch, (total, dtype), result, label)


def _correlation(inner: Axis, outer: list[Axis], row_steps: int, line_columns: int) -> Any:
    layout = struct(
        outer=(_OUTER_AXIS, (len(outer),)),
        **dict.fromkeys(["x_stride", "g_stride", "samples", "outputs", "origin"], np.int64),
        **dict.fromkeys(["row_steps", "line_columns"], DIVISOR),
    )
    return by_value(
        layout,
        [(*axis[:4], *map(divisor, axis[4:7])) for axis in outer],
        *(inner.x_stride, inner.g_stride, inner.samples, inner.outputs, inner.origin),
        *map(divisor, (row_steps, line_columns)),
    )
