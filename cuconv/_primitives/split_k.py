"""Adds common/reduce_partials.cu to a program, which ends a split-K sum."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP
from cuconv._runtime.program import ITEM_THREADS, Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, uints

_GROUP_SIZES = 1, 4, 32  # A whole block reads well only where the splits lie side by side.
_MOST_EACH, _FEW_SPLITS = 4, 16


class ResultAxis(NamedTuple):
    """Strides count elements, in the partial sums and in the result."""

    extent: int
    source_stride: int
    target_stride: int


def partials_for(build: Builder, splits: int, stride: int, dtype: DType) -> Buffer:
    """Scratch for so many partial sums of `stride` elements each."""
    return build.scratch(ArraySpec.dense((splits, stride), dtype))


def reduce_partials(
    build: Builder,
    partials: Buffer,
    result: Buffer,
    axes: Iterable[ResultAxis],
    first: int = 0,
    dtype: DType | None = None,
    skip: Buffer | None = None,
) -> None:
    """The first axis of `partials` is that of the splits.

    The result begins at element `first`, and needs a `dtype` if its buffer is one of bytes. Nothing
    is done if `skip`, a bool on the GPU, is set.
    """
    splits, stride = partials.spec.shape[0], partials.spec.steps[0]
    dtypes = partials.spec.dtype, result.spec.dtype if dtype is None else dtype
    kept = sorted((a for a in axes if a.extent > 1), key=lambda a: a.source_stride)
    outputs = math.prod(axis.extent for axis in kept)
    # Thread groups shorten the chain of loads, until the GPU has all the threads that it can run.
    room = 2048 * build.limits.sm_count
    sizes = (*_GROUP_SIZES, ITEM_THREADS) if stride == 1 else _GROUP_SIZES
    group_threads = next(
        n for n in sizes[::-1] if n == 1 or (2 * n <= splits and n * outputs <= room)
    )
    if group_threads == 1:
        # Stores then cost as much as loads, so a warp takes in the result's short innermost axes.
        kept.sort(key=lambda a: not 0 < a.target_stride * a.extent <= WARP)
    fields = [
        Struct(source_stride=source, target_stride=target, extent=divisor(n))
        for n, source, target in kept or [ResultAxis(1, 0, 0)]
    ]
    # With few splits, the loads of one output are too few to keep memory busy.
    each = _MOST_EACH if splits < _FEW_SPLITS and outputs >= _MOST_EACH * room else 1
    kernel = Kernel.instance("common/reduce_partials.cu", *dtypes, len(fields), each)
    grid = Grid.of_items(ceil_div(outputs * group_threads, each))
    grid = grid._replace(shared_bytes=ITEM_THREADS * dtypes[0].itemsize)
    counts = uints(count=splits, outputs=outputs, log2_group_threads=group_threads.bit_length() - 1)
    layout = Struct(axes=fields, stride=stride, first_target=first, **counts)
    build.launch(kernel, grid, partials, result, skip, layout)
