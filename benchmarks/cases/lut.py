"""A lookup layer as the benchmarks and the planner see it. Needs no GPU."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.cases.layers import Layer
from cuconv._base.spec import ArraySpec
from cuconv._layers.problem import Options
from cuconv._lut.geometry import Geometry
from cuconv._lut.problem import result_dtype, state_problem
from cuconv._primitives.epilogue import Epilogue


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
    def specs(self) -> tuple[ArraySpec, ...]:
        """Of x, the weights and y."""
        x, weight, _, y = self.layer.specs
        return x, weight, ArraySpec.dense(y.shape, result_dtype(x.dtype))

    @property
    def geometry(self) -> Geometry:
        layer, (x, weight, y) = self.layer, self.specs
        options = Options(
            False, layer.stride, layer.padding, 0, layer.dilation, layer.groups, "zeros", "fp32"
        )
        table = ArraySpec((256, 256), np.dtype(self.entry_dtype))
        problem = state_problem(x, weight, None, table, (self.encoding, self.encoding), options)
        return Geometry(problem, x.strides, weight.strides, Epilogue(), y)
