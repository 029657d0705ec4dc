"""A sparse layer as an `Op`."""

import weakref
from collections.abc import Sequence
from typing import Any

from cuconv._base.checks import check_choice
from cuconv._base.dtypes import PRECISIONS
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.adapter import Origin
from cuconv._interop.arrays import as_array
from cuconv._planning.op import Op, Outputs, as_parameter, planned
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.strided_copy import copy
from cuconv._sparse import host, planner
from cuconv._sparse.geometry import Geometry, Rows
from cuconv._sparse.neighbor_map import NeighborMap
from cuconv._sparse.problem import METHODS, check_rows, state_problem


class SparseLayer(Op):
    """The layers on one map. Their programs hold its tables, and so go when it does."""

    names = "features", "weights", "bias"

    def __init__(self, neighbor_map: NeighborMap, origin: Origin) -> None:
        super().__init__(origin)
        self.map = neighbor_map
        self._transposed: SparseLayer | None = None
        self._original: weakref.ref[SparseLayer] | None = None  # A cycle would hold GPU memory.

    def transposed(self) -> "SparseLayer":
        """The first call waits."""
        known = (self._original and self._original()) or self._transposed
        if known is None:
            known = self._transposed = SparseLayer(self.map.transposed(), self._origin)
            known._original = weakref.ref(self)
        return known

    def as_arrays(self, values: Sequence[Any]) -> list[Array]:
        x, _ = as_array("features", values[0])
        return [x, *(as_parameter(self.names[n], values[n], x.dtype) for n in (1, 2))]

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        """The options are flip, method, precision and the number of streams."""
        (x, weights, bias), (flip, method, precision, streams) = specs, options
        check_choice("method", method, METHODS)
        check_choice("precision", precision, PRECISIONS)
        check_rows(x.shape, self.map.inputs)
        settings = self.map.kernel_shape, flip, method, precision
        problem = state_problem(x.shape[1], x.dtype, weights, bias, *settings)
        y = ArraySpec.dense((self.map.outputs, problem.out_channels), problem.dtype)
        return (problem, streams), (y,)

    def host(self, problem: Any, outputs: Any, *arrays: Any) -> Array:
        (x, weights, bias), y = arrays, outputs[0].empty()
        host.apply(problem[0], self.map.neighbors.host, x, weights, bias, y)
        return y

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        (x, weights, bias, y), (layer, streams) = buffers, problem
        bias_stride = bias and bias.spec.strides[0]
        bias = bias or weights  # A kernel that is told of no bias never reads this argument.
        if not x.spec.size:
            build.plan = "outputs that no tap reaches"
            source = bias.viewed(ArraySpec(y.spec.shape, layer.dtype, (0, bias_stride or 0)))
            copy(build, source, y, has_source=bias_stride is not None)
            return
        schedule = self.map.schedule_on(build.device)
        geometry = Geometry(
            layer, Rows.of(x.spec), Rows.of(y.spec), weights.spec.steps, bias_stride
        )
        plan = planned(planner, geometry, schedule.statistics, build.limits)
        plan.bind(build, schedule, streams, x, weights, bias, y)
