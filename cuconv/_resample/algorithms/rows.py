"""The arguments that both resampling kernels take (resample/rows.cuh)."""

from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._primitives.rows import as_rows
from cuconv._resample.problem import Problem
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.program import Buffer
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
    x = as_rows(build, x, problem.axis)
    outer, n, inner = x.spec.shape
    rows = Struct(
        outer=outer,
        inner=inner,
        n=n,
        m=problem.outputs,
        shift=problem.shift,
        **dict(zip(("outer_stride", "stride", "inner_stride"), x.spec.steps, strict=True)),
        extension=np.int32(Boundary.ZERO if problem.is_zero_padded else problem.extension),
    )
    (taps,), (stride,) = h.spec.shape, h.spec.steps
    return Rows(
        *(outer, inner, problem.outputs, (x.spec.dtype, h.spec.dtype, y.spec.dtype)),
        (x, h, y, y.spec.dtype.type(problem.fill), rows),
        Struct(taps=taps, stride=stride, gain=problem.gain, up=problem.up, down=problem.down),
    )
