"""A sparse layer as an `Op`."""

import weakref
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from cuconv._base.checks import check_choice
from cuconv._base.dtypes import PRECISIONS
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.adapter import Origin
from cuconv._interop.arrays import as_array
from cuconv._planning.op import Choice, Op, Outputs, as_parameter, planned
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.strided_copy import copy
from cuconv._sparse import host, planner
from cuconv._sparse.geometry import Geometry, Rows
from cuconv._sparse.neighbor_map import NeighborMap
from cuconv._sparse.problem import METHODS, check_rows, state_problem

# No executable holds a map's tables, so those of one cloud serve the next.
_EXECUTABLES: OrderedDict[Any, Any] = OrderedDict()


class SparseLayer(Op):
    """The layers on one map. Their calls hold its tables, and so go when it does."""

    names, varying = ("features", "weights", "bias"), (0, 3)

    def __init__(self, neighbor_map: NeighborMap, origin: Origin) -> None:
        super().__init__(origin)
        self.map, self.executables = neighbor_map, _EXECUTABLES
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

    def choose(self, problem: Any, device: Device, *specs: Any) -> Choice:
        (x, weights, bias, y), (layer, streams) = specs, problem
        if not x.size:
            return Choice(None)
        schedule = self.map.schedule_on(device)
        geometry = Geometry(layer, Rows.of(x), Rows.of(y), weights.steps, bias and bias.strides[0])
        plan = planned(planner, geometry, schedule.statistics, device.limits)
        return Choice((plan, streams), *plan.operands(device, schedule))

    def bind(self, build: Builder, config: Any, *operands: Any) -> None:
        x, weights, bias, y, *rest = operands
        readable = bias or weights  # A kernel that is told of no bias never reads this argument.
        if config:
            plan, streams = config
            plan.bind(build, streams, x, weights, readable, y, *rest)
        else:
            build.plan = "outputs that no tap reaches"
            rows = ArraySpec(y.spec.shape, y.spec.dtype, (0, bias.spec.strides[0] if bias else 0))
            copy(build, readable.viewed(rows), y, has_source=bool(bias))
