"""A problem by its shapes, as the planner sees it. Needs no GPU."""

from typing import NamedTuple

import numpy as np

from cuconv._core.integers import contiguous_strides
from cuconv._signal.geometry import Geometry, lay_out
from cuconv._signal.problem import Function, Problem, state_problem


class Case(NamedTuple):
    """`convolve(x, h, mode, axes=axes)` on contiguous arrays."""

    dtype: str
    x_shape: tuple[int, ...]
    h_shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None
    mode: str = "same"

    @property
    def problem(self) -> Problem:
        dtype = np.dtype(self.dtype)
        operands = self.x_shape, dtype, self.h_shape, dtype
        options = self.mode, "auto", self.axes, "fill", 0, True
        return state_problem(Function.CONVOLVE, *operands, *options)

    @property
    def geometry(self) -> Geometry:
        problem = self.problem
        shapes = *problem.operands(self.x_shape, self.h_shape), problem.shape
        return lay_out(problem, *(contiguous_strides(s, problem.dtype.itemsize) for s in shapes))
