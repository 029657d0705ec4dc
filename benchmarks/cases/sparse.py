"""A sparse layer as the planner sees it, with no arrays. Needs no GPU."""

from typing import NamedTuple

import numpy as np

from cuconv._base.spec import ArraySpec
from cuconv._primitives.epilogue import Epilogue
from cuconv._sparse.geometry import Geometry, Rows
from cuconv._sparse.problem import state_problem


class SparseLayer(NamedTuple):
    """Contiguous arrays and no bias, on a cloud of benchmarks/cases/clouds.py."""

    cloud: str
    ins: int
    outs: int
    dtype: str = "float16"
    size: int = 3
    stride: int = 1
    coarsening: int = 1
    transposed: bool = False
    precision: str = "fp32"

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return (*[self.size] * 3, self.ins, self.outs)

    def specs(self, inputs: int, outputs: int) -> tuple[ArraySpec, ...]:
        """Of x, the weights and y."""
        shapes = (inputs, self.ins), self.weight_shape, (outputs, self.outs)
        return tuple(ArraySpec.dense(shape, np.dtype(self.dtype)) for shape in shapes)

    @property
    def geometry(self) -> Geometry:
        x, weights, y = self.specs(1, 1)
        settings = weights.shape[:3], False, "auto", self.precision
        problem = state_problem(self.ins, x.dtype, weights, None, *settings)
        return Geometry(problem, Rows.of(x), Rows.of(y), weights.steps, Epilogue())
