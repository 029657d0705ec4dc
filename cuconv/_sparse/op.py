"""A sparse layer as an `Op`."""

import weakref
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from cuconv._base.checks import check_choice
from cuconv._base.dtypes import PRECISIONS
from cuconv._base.spec import Array, ArraySpec
from cuconv._base.symbolic import fixed
from cuconv._interop.adapter import Origin
from cuconv._interop.arrays import as_array
from cuconv._planning.op import Op, Outputs, as_parameter, search
from cuconv._planning.run import run
from cuconv._primitives.epilogue import Epilogue
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.strided_copy import copy
from cuconv._sparse import host, planner
from cuconv._sparse.algorithms.schedule import Schedule
from cuconv._sparse.geometry import Geometry, Rows
from cuconv._sparse.neighbor_map import NeighborMap
from cuconv._sparse.problem import METHODS, check_rows, state_problem

# No binding holds a map's tables, so those of one cloud serve the next.
_BINDINGS: OrderedDict[Any, Any] = OrderedDict()


class SparseLayer(Op):
    """The layers on one map. Their calls hold its tables, and so go when it does."""

    names, varying = ("features", "weights", "bias"), (0,)

    def __init__(self, neighbor_map: NeighborMap, origin: Origin) -> None:
        super().__init__(origin)
        self.map, self.bindings = neighbor_map, _BINDINGS
        self._transposed: SparseLayer | None = None
        self._original: weakref.ref[SparseLayer] | None = None  # A cycle would hold GPU memory.

    def __call__(self, settings: tuple[Any, ...], arrays: Sequence[Any], out: Any = None) -> Any:
        """The settings are flip, method, precision and the number of streams."""
        made = self.map
        return run(self, (made.kernel_shape, *settings), arrays, out, (made.inputs, made.outputs))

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
        x, weights, bias, inputs, outputs = specs
        kernel_shape, flip, method, precision, streams = options
        check_choice("method", method, METHODS)
        check_choice("precision", precision, PRECISIONS)
        check_rows(x.shape, inputs)
        settings = kernel_shape, flip, method, precision
        problem = state_problem(int(x.shape[1]), x.dtype, weights, bias, *settings)
        y = ArraySpec.dense((outputs, problem.out_channels), problem.dtype)
        return (problem, streams), (y,)

    def host(self, problem: Any, outputs: Any, *arrays: Any) -> Array:
        (x, weights, bias), y = arrays, outputs[0].empty()
        host.apply(problem[0], self.map.neighbors.host, x, weights, bias, y)
        return y

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        (x, weights, bias, y), (layer, streams), device = buffers, problem, build.device
        readable = bias or weights  # A kernel that is told of no bias never reads this argument.
        if x.spec.size:
            strides = weights.spec.steps, Epilogue.of(bias)
            geometry = fixed(Geometry(layer, Rows.of(x.spec), Rows.of(y.spec), *strides))

            def schedule_of(op: SparseLayer) -> Schedule:
                return op.map.schedule_on(device)

            def plan_of(op: SparseLayer) -> Any:
                return search(planner, geometry, schedule_of(op).statistics, device.limits)

            plan = build.tape.expected(plan_of, build.tape.subject)
            build.plan = str(plan)
            plan.bind(build, schedule_of, streams, x, weights, readable, y)
        else:
            build.plan = "outputs that no tap reaches"
            rows = ArraySpec(y.spec.shape, y.spec.dtype, (0, bias.spec.strides[0] if bias else 0))
            copy(build, readable.viewed(rows), y, has_source=bool(bias))
