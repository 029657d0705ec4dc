"""Fills the structs of image/windows.cuh, and launches the kernels that take them."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.integers import ceil_div
from cuconv._base.spec import Shape
from cuconv._base.symbolic import smaller
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, TemplateArgument
from cuconv._runtime.structs import Struct, ints
from cuconv._signal.sums import Sums

_ITEMS_EACH = 8
FILTER_GRID = Grid(1, 1024, 512)  # This is the launch of image/block_total.cuh, for one filter.


class WindowAxis(NamedTuple):
    m: int
    n: int
    k: int = 1
    origin: int = 0
    x_stride: int = 0
    h_stride: int = 0
    h_step: int = 0


class Windows(NamedTuple):
    axes: Sequence[WindowAxis]
    h_offset: int = 0
    boundary: Boundary = Boundary.ZERO


def windows_of(sums: Sums, shape: Shape) -> Windows:
    """Those of the outputs of this shape. h has the rank of x."""
    x, h, axes, h_offset = sums.x.spec, sums.h.spec, [], 0
    for axis, (m, n, k) in enumerate(zip(shape, x.shape, h.shape, strict=True)):
        x_stride, h_stride = x.steps[axis], h.steps[axis]
        if axis not in sums.origins:
            axes.append(WindowAxis(m, m, 1, 0, x_stride * (n > 1), 0, h_stride * (k > 1)))
            continue
        if not sums.correlates:
            h_offset, h_stride = h_offset + (k - 1) * h_stride, -h_stride
        axes.append(WindowAxis(m, n, k, sums.origins[axis], x_stride, h_stride))
    return Windows(axes, h_offset, sums.boundary)


def elements_of(x: Buffer) -> Windows:
    """Windows of one sample each."""
    return Windows(
        [
            WindowAxis(n, n, x_stride=step)
            for n, step in zip(x.spec.shape, x.spec.steps, strict=True)
        ]
    )


def launch_over(
    build: Builder,
    kernel: Sequence[TemplateArgument],
    windows: Windows,
    *arguments: Any,
    most_blocks: int | None = None,
    items_each: int = _ITEMS_EACH,
) -> None:
    """`kernel` has a path and the template arguments but for the last, which is the rank."""
    axes = [axis for axis in windows.axes if axis.m > 1 or axis.k > 1 or axis.origin] or [
        WindowAxis(1, 1)
    ]
    items = math.prod(axis.m for axis in axes)
    struct = Struct(
        axes=[Struct(**axis._asdict()) for axis in axes],
        items=items,
        h_offset=windows.h_offset,
        **ints(boundary=windows.boundary),
    )
    grid = Grid.of_items(ceil_div(items, items_each))
    if most_blocks:
        grid = grid._replace(blocks=smaller(grid.blocks, most_blocks))
    build.launch(Kernel.instance(str(kernel[0]), *kernel[1:], len(axes)), grid, *arguments, struct)


def batch_first(rank: int, axes: Collection[int]) -> list[int]:
    """An order in which each member of the batch is one stretch of memory."""
    return sorted(range(rank), key=lambda axis: axis in axes)
