"""The arguments that both resampling kernels take (resample/rows.cuh)."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.spec import ArraySpec
from cuconv._resample.problem import Problem
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.program import Buffer
from cuconv._runtime.strided_copy import copy_bits
from cuconv._runtime.structs import Struct


class Rows(NamedTuple):
    """x as `outer` by `inner` rows, which each give so many `outputs`."""

    outer: int
    inner: int
    outputs: int
    dtypes: tuple[DType, DType, DType]  # These are the dtypes of x, h and y.
    arguments: tuple[Any, ...]  # x, h, y, the fill value and `Rows`.
    filter: Struct


def rows_of(build: Builder, problem: Problem, x: Buffer, h: Source, y: Buffer) -> Rows:
    shape, axis = x.spec.shape, problem.axis
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    if None in (strides := _strides(x.spec, axis)):
        x, given = build.scratch(x.spec.copied()), x
        copy_bits(build, given, x)
        strides = _strides(x.spec, axis)
    rows = Struct(
        outer=outer,
        inner=inner,
        n=shape[axis],
        m=problem.outputs,
        shift=problem.shift,
        **dict(zip(("outer_stride", "stride", "inner_stride"), strides, strict=True)),
        extension=np.int32(Boundary.ZERO if problem.is_zero_padded else problem.extension),
    )
    (taps,), (stride,) = h.spec.shape, h.spec.steps
    return Rows(
        *(outer, inner, problem.outputs, (x.spec.dtype, h.spec.dtype, y.spec.dtype)),
        (x, h, y, y.spec.dtype.type(problem.fill), rows),
        Struct(taps=taps, stride=stride, gain=problem.gain, up=problem.up, down=problem.down),
    )


def _strides(x: ArraySpec, axis: int) -> tuple[int | None, int, int | None]:
    """The strides before, along and after `axis`. Axes that do not lie as one give None."""

    def joined(axes: list[tuple[int, int]], otherwise: int) -> int | None:
        axes = [(n, step) for n, step in axes if n > 1 and x.size]
        if all(outer == n * step for (_, outer), (n, step) in itertools.pairwise(axes)):
            return axes[-1][1] if axes else otherwise
        return None

    axes = list(zip(x.shape, x.steps, strict=True))
    n, step = axes[axis]
    return joined(axes[:axis], n * step), step, joined(axes[axis + 1 :], step)
