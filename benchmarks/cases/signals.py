"""A problem by its shapes, as the planner sees it. Needs no GPU."""

from typing import NamedTuple

import numpy as np

from cuconv._base.spec import ArraySpec
from cuconv._signal.geometry import Geometry
from cuconv._signal.op import geometry_of
from cuconv._signal.problem import Function, Problem, state_problem


class Case(NamedTuple):
    """`convolve(x, h, mode, axes=axes)` on contiguous arrays, or with `max_lag` `correlate`."""

    dtype: str
    x_shape: tuple[int, ...]
    h_shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None
    mode: str = "same"
    max_lag: int | None = None

    @property
    def problem(self) -> Problem:
        in1, in2 = (
            ArraySpec(shape, np.dtype(self.dtype)) for shape in (self.x_shape, self.h_shape)
        )
        function = Function.CONVOLVE if self.max_lag is None else Function.CORRELATE
        return state_problem(
            in1, in2, True, function, self.mode, axes=self.axes, max_lag=self.max_lag
        )

    @property
    def specs(self) -> tuple[ArraySpec, ...]:
        """Of in1, in2 and y."""
        shapes = self.x_shape, self.h_shape, self.problem.shape
        return tuple(ArraySpec.dense(shape, np.dtype(self.dtype)) for shape in shapes)

    @property
    def geometry(self) -> Geometry:
        return geometry_of(self.problem, *self.specs)


# Filters of every size on one signal and one image: powers of two, their neighbours, and primes.
_TAPS = (
    *(1, 2, 3, 7, 16, 31, 48, 64, 97, 128, 251, 512, 769, 1024, 2039, 4096, 6007, 8192, 12289),
    *(2**14, 24571, 2**15, 2**16 + 1, 2**17 - 1, 2**18, 2**19 - 1, 786433, 2**20),
)
_SIDES = 1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 19, 23, 31, 32, 43, 53, 64, 79, 97, 128, 151, 199, 255
CURVES = {
    "1-D": [Case("float32", (2**24,), (taps,)) for taps in _TAPS],
    "2-D": [Case("float32", (4096, 4096), (side, side)) for side in _SIDES],
}
