"""A layer by its shapes, as the planner sees it. Needs no GPU."""

import math
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.spec import ArraySpec, Shape
from cuconv._layers.geometry import Geometry, lay_out
from cuconv._layers.problem import Problem, checked_options, state_problem
from cuconv._primitives.epilogue import Epilogue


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
        settings = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        options = checked_options(self.transposed, *settings, "zeros", self.precision)
        return state_problem(self._spec(self.x_shape), self._spec(self.weight_shape), None, options)

    @property
    def specs(self) -> tuple[ArraySpec, ArraySpec, ArraySpec, ArraySpec]:
        """Of x, the weights, the bias and y."""
        shape, dtype = self.problem.shape, self.problem.dtype
        bias, y = ArraySpec.dense(shape[1:2], dtype), self._spec(shape, dtype)
        return self._spec(self.x_shape), self._spec(self.weight_shape), bias, y

    @property
    def products(self) -> int:
        """Multiply-adds, those with padding included."""
        positions = self.x_shape if self.transposed else self.problem.shape
        return math.prod(positions) // positions[1] * math.prod(self.weight_shape)

    @property
    def geometry(self) -> Geometry:
        x, weight, bias, y = self.specs
        return lay_out(self.problem, x, weight, Epilogue(bias.strides[0]), y)

    def _spec(self, shape: Shape, dtype: Any = None) -> ArraySpec:
        order = [0, *range(2, len(shape)), 1] if self.channels_last else []
        return ArraySpec.dense(shape, np.dtype(dtype or self.dtype), order)
