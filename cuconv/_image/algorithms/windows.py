"""Fills the structs of image/windows.cuh, and puts arrays in the form that those kernels need."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape
from cuconv._base.symbolic import smaller
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel, TemplateArgument
from cuconv._runtime.strided_copy import copy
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


def is_laid_out(spec: ArraySpec, order: Sequence[int] = ()) -> bool:
    """Whether the array is dense, in C's order or in this one."""
    wanted = ArraySpec.dense(spec.shape, spec.dtype, order)
    strides = zip(spec.shape, spec.strides, wanted.strides, strict=True)
    return all(n == 1 or given == dense for n, given, dense in strides)


def laid_out(build: Builder, x: Buffer, order: Sequence[int] = ()) -> Buffer:
    """x as a dense array, which is a copy if it has to be."""
    spec = ArraySpec.dense(x.spec.shape, x.spec.dtype, order)
    if is_laid_out(x.spec, order):
        return x.viewed(spec._replace(misalignment=x.spec.misalignment))
    copy(build, x, dense := build.scratch(spec))
    return dense


@contextmanager
def dense_target(
    build: Builder, y: Buffer, dtype: DType | None = None, name: str | None = None
) -> Iterator[Buffer]:
    """An array in C's order and of this dtype, whose values end up in y. Scratch has the `name`."""
    if is_laid_out(y.spec) and (dtype or y.spec.dtype) == y.spec.dtype:
        yield y
        return
    yield (dense := build.scratch(ArraySpec.dense(y.spec.shape, dtype or y.spec.dtype), name))
    copy(build, dense, y)
