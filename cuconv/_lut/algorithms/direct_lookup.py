"""The plan for lut/direct_lookup.cu, which takes any problem."""

from dataclasses import dataclass, field
from typing import ClassVar

from cuconv._lut.algorithms.operands import Operands, direct_layer, planes_of
from cuconv._lut.geometry import Geometry
from cuconv._planning.cost import Cost
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel


@dataclass(frozen=True)
class DirectPlan:
    launches: ClassVar[int] = 1
    geometry: Geometry = field(compare=False)

    def __str__(self) -> str:
        return "direct lookups, a thread an output"

    def cost(self, limits: Limits) -> Cost:
        geometry, layer = self.geometry, self.geometry.problem.layer
        each = geometry.outputs / limits.sm_count
        depth = geometry.taps * layer.in_channels
        scaling = layer.x_dtype.kind not in "iu"
        work = {
            "lut direct outputs": each,
            "lut direct taps": each * geometry.taps,
            "lut direct products": each * depth,
            "lut direct scaling": each * depth * scaling,
        }
        return Cost((work, {"lut direct latency": depth + geometry.taps}), {"lut launch": 1})

    def moved(self, geometry: Geometry, limits: Limits) -> "DirectPlan":
        """The same plan for a layer of other lengths."""
        return DirectPlan(geometry)

    def bind(self, build: Builder, operands: Operands) -> None:
        geometry, problem, layer = self.geometry, self.geometry.problem, self.geometry.problem.layer
        dtypes = layer.x_dtype, layer.weight_dtype, layer.dtype, problem.entry_dtype
        index = "unsigned" if geometry.outputs < 2**32 else "cuconv::index_t"
        kernel = Kernel.instance("lut/direct_lookup.cu", *dtypes, index, len(geometry.axes))
        planes = planes_of(build, problem, operands.table, x_picks=False)
        taps, fields = direct_layer(geometry)
        arguments = *operands[:4], planes, taps, *operands.scales, fields
        build.launch(kernel, Grid.of_items(geometry.outputs), *arguments)
