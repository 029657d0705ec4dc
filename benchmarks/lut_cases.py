"""A lookup layer as the benchmarks and the planner see it. Needs no GPU."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.layer_cases import Layer
from cuconv._base.integers import contiguous_strides
from cuconv._layers.geometry import Layout
from cuconv._layers.problem import Options
from cuconv._lut.geometry import Geometry
from cuconv._lut.problem import state_problem


class LutLayer(NamedTuple):
    """A channels-first forward `layer` with no bias. Without `terms`, its table is random."""

    layer: Layer
    terms: int = 0
    encoding: str = "twos_complement"
    entry_dtype: str = "int16"

    def __str__(self) -> str:
        table = f"table of rank {self.terms}" if self.terms else f"random {self.entry_dtype} table"
        signs = ", sign-magnitude" * (self.encoding == "sign_magnitude")
        return f"{self.layer.dtype} {self.layer}, {table}{signs}"

    @property
    def inv_scale(self) -> float | None:
        return 1000 if self.layer.dtype.startswith("float") else None

    def table(self) -> NDArray[Any]:
        rng, held = np.random.default_rng(0), np.iinfo(self.entry_dtype)
        if not self.terms:
            return rng.integers(held.min, held.max, (256, 256), held.dtype, endpoint=True)
        # Both operands lose their lowest bit. That is the circuit mul8s_1L2H of EvoApproxLib.
        even = np.arange(256).astype(np.int8).astype(np.int64) & ~1
        noise = rng.integers(-8, 8, (2, 256, self.terms - 1))
        return np.array(np.outer(even, even) + noise[0] @ noise[1].T, held.dtype)

    @property
    def geometry(self) -> Geometry:
        layer, dtype = self.layer, np.dtype(self.layer.dtype)
        settings = layer.stride, layer.padding, 0, layer.dilation, layer.groups
        problem = state_problem(
            *((layer.x_shape, dtype), (layer.weight_shape, dtype), None),
            ((256, 256), np.dtype(self.entry_dtype)),
            (self.encoding, self.encoding),
            Options(False, *settings, "zeros", "fp32"),
        )
        x, weight = (
            contiguous_strides(shape, dtype.itemsize)
            for shape in (layer.x_shape, layer.weight_shape)
        )
        y = contiguous_strides(problem.layer.shape, problem.layer.dtype.itemsize)
        return Geometry(problem, x, weight, None, Layout(y, 0))
