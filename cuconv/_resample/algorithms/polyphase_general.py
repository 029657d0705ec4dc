"""Launches of resample/polyphase_general.cu, which takes any problem."""

from functools import cache

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, real_dtype
from cuconv._base.spec import ArraySpec, with_length
from cuconv._resample.algorithms.rows import Rows
from cuconv._resample.problem import Problem
from cuconv._runtime.builder import Builder
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel


def bind_general(build: Builder, rows: Rows) -> None:
    kernel = Kernel.instance("resample/polyphase_general.cu", *rows.dtypes)
    build.launch(kernel, Grid.of_items(rows.y.spec.size), *rows.arguments)


def pick(build: Builder, problem: Problem, x: Buffer, y: Buffer) -> None:
    """`y[i] = gain * x[shift + i * down]` along rows, which is a resampling by one tap."""
    one = _one(real_dtype(y.spec.dtype))
    bind_general(build, Rows.of(build, problem._replace(up=1, axis=1, bank=()), x, one, y))


@cache
def _one(dtype: DType) -> Table:
    return Table.of(np.ones(1, dtype))


def zero_padded(build: Builder, rows: Rows) -> Rows:
    """The same with no other extension than zeros. Any other is copied into the rows."""
    problem = rows.problem
    if problem.is_zero_padded:
        return rows
    first, count = problem.reach(rows.taps.shape[1])
    x = build.scratch(ArraySpec.dense(with_length(rows.x.spec.shape, 1, count), problem.dtype))
    pick(build, problem._replace(down=1, outputs=count, shift=first, gain=1), rows.x, x)
    shift = problem.shift - first * problem.up
    return rows._replace(
        problem=problem._replace(shift=shift, extension=Boundary.CONSTANT, fill=0), x=x
    )
