"""A sparse layer as the planner sees it, with no arrays. Needs no GPU."""

from typing import NamedTuple

import numpy as np

from cuconv._base.integers import contiguous_strides
from cuconv._sparse.geometry import Geometry, lay_out
from cuconv._sparse.problem import state_problem


class SparseLayer(NamedTuple):
    """Contiguous arrays and no bias, on a cloud of benchmarks/clouds.py."""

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

    @property
    def geometry(self) -> Geometry:
        dtype, shape = np.dtype(self.dtype), self.weight_shape
        forms = self.ins, dtype, (shape, dtype), None, shape[:3]
        problem = state_problem(*forms, False, "auto", self.precision)
        x, weights, y = (
            contiguous_strides(each, dtype.itemsize)
            for each in ((1, self.ins), shape, (1, self.outs))
        )
        return lay_out(problem, (x, 0), weights, None, (y, 0))
