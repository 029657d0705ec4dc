"""A layer by its shapes, as the planner sees it. Needs no GPU."""

import math
from typing import Any, NamedTuple

import numpy as np

from cuconv._layers.geometry import Geometry, Layout, lay_out
from cuconv._layers.problem import (
    Problem,
    checked_options,
    dense_strides,
    result_dtype,
    state_problem,
)
from cuconv._planning.operands import Shape


class Layer(NamedTuple):
    """`conv_nd` or `conv_transpose_nd` with a bias, on dense arrays that have a batch axis."""

    x_shape: Shape
    weight_shape: Shape
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1
    transposed: bool = False
    output_padding: Any = 0
    dtype: str = "float32"
    precision: str = "fp32"
    channels_last: bool = False

    def __str__(self) -> str:
        shapes = " by ".join("x".join(map(str, shape)) for shape in self[:2])
        notes = [f"{name} {getattr(self, name)}" for name in ("stride", "dilation", "groups")]
        notes = [note for note in notes if not note.endswith(" 1")]
        return ", ".join(["transposed " * self.transposed + shapes, *notes])

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that PyTorch's function takes too."""
        names = ["stride", "padding", "dilation", "groups"] + ["output_padding"] * self.transposed
        return {name: getattr(self, name) for name in names}

    @property
    def problem(self) -> Problem:
        dtype = np.dtype(self.dtype)
        settings = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        options = checked_options(self.transposed, *settings, "zeros", self.precision)
        outs = self.weight_shape[1] * self.groups if self.transposed else self.weight_shape[0]
        bias = (outs,), result_dtype(dtype)
        return state_problem((self.x_shape, dtype), (self.weight_shape, dtype), bias, options)

    @property
    def products(self) -> int:
        """Multiply-adds, those with padding included."""
        positions = self.x_shape if self.transposed else self.problem.shape
        return math.prod(positions) // positions[1] * math.prod(self.weight_shape)

    @property
    def geometry(self) -> Geometry:
        problem = self.problem
        x_size, y_size = problem.x_dtype.itemsize, problem.dtype.itemsize
        x = Layout(self._strides(self.x_shape, x_size), 0)
        y = Layout(self._strides(problem.shape, y_size), 0)
        weight = Layout(self._strides(self.weight_shape, x_size), 0)
        return lay_out(problem, x, weight, y_size, y)

    def _strides(self, shape: Shape, itemsize: int) -> Shape:
        return dense_strides(shape, itemsize, 1, self.channels_last)
