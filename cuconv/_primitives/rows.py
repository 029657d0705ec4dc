"""Views an array as rows along one axis."""

import itertools
import math

from cuconv._base.spec import ArraySpec
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.strided_copy import copy_bits
from cuconv._runtime.structs import Struct


def as_rows(build: Builder, x: Buffer, axis: int) -> Buffer:
    """x as `(outer, n, inner)`. It is a copy if the axes on either side do not lie as one."""
    if spec := _rows(x.spec, axis):
        return x.viewed(spec)
    copy_bits(build, x, dense := build.scratch(x.spec.copied()))
    return as_rows(build, dense, axis)


def struct_of(rows: Buffer) -> Struct:
    """`Rows` of common/rows.cuh."""
    outer, n, inner = rows.spec.shape
    strides = zip(("outer_stride", "stride", "inner_stride"), rows.spec.steps, strict=True)
    return Struct(count=outer * inner, inner=inner, n=n, **dict(strides))


def stretch(rows: Buffer, first: int, count: int, step: int = 1, axis: int = 1) -> Buffer:
    shape, strides = list(rows.spec.shape), list(rows.spec.strides)
    shape[axis], strides[axis] = count, step * strides[axis]
    return rows.shifted(first * rows.spec.strides[axis], tuple(shape), tuple(strides))


def _rows(x: ArraySpec, axis: int) -> ArraySpec | None:
    def joined(axes: list[tuple[int, int]], otherwise: int) -> int | None:
        axes = [(n, step) for n, step in axes if n > 1 and x.size]
        if all(outer == n * step for (_, outer), (n, step) in itertools.pairwise(axes)):
            return axes[-1][1] if axes else otherwise
        return None

    axes = list(zip(x.shape, x.strides, strict=True))
    n, stride = axes[axis]
    outer, inner = joined(axes[:axis], n * stride), joined(axes[axis + 1 :], stride)
    if outer is None or inner is None:
        return None
    shape = math.prod(x.shape[:axis]), n, math.prod(x.shape[axis + 1 :])
    return x._replace(shape=shape, strides=(outer, stride, inner))
