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
from cuconv._primitives.epilogue import (
    Addends,
    Epilogue,
    check_residual,
    laid_out_as,
    without_products,
)
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._sparse import host, planner
from cuconv._sparse.algorithms.schedule import Schedule
from cuconv._sparse.geometry import Geometry, Rows
from cuconv._sparse.neighbor_map import NeighborMap
from cuconv._sparse.problem import METHODS, check_rows, state_problem

# No binding holds a map's tables, so those of one cloud serve the next.
_BINDINGS: OrderedDict[Any, Any] = OrderedDict()


class SparseLayer(Op):
    """The layers on one map. Their calls hold its tables, and so go when it does."""

    names, varying = ("features", "weights", "bias", "residual"), (0, 3)

    def __init__(self, neighbor_map: NeighborMap, origin: Origin) -> None:
        super().__init__(origin)
        self.map, self.bindings = neighbor_map, _BINDINGS
        self._transposed: SparseLayer | None = None
        self._original: weakref.ref[SparseLayer] | None = None  # A cycle would hold GPU memory.

    def __call__(self, settings: tuple[Any, ...], arrays: Sequence[Any], out: Any = None) -> Any:
        """The settings are flip, method, precision, the number of streams and the activation."""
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
        return [x, *(as_parameter(self.names[n], values[n], x.dtype) for n in (1, 2, 3))]

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        x, weights, bias, residual, inputs, outputs = specs
        kernel_shape, flip, method, precision, streams, activation = options
        check_choice("method", method, METHODS)
        check_choice("precision", precision, PRECISIONS)
        check_rows(x.shape, inputs)
        settings = kernel_shape, flip, method, precision
        problem = state_problem(int(x.shape[1]), x.dtype, weights, bias, *settings)
        y = ArraySpec.dense((outputs, problem.out_channels), problem.dtype)
        check_residual(residual, y)
        return (problem, streams, activation), (y,)

    def host(self, problem: Any, outputs: Any, *arrays: Any) -> Array:
        (x, weights, bias, residual), (layer, _, activation) = arrays, problem
        y = outputs[0].empty()
        host.apply(layer, activation, self.map.neighbors.host, x, weights, bias, residual, y)
        return y

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        (x, weights, bias, residual, y), (layer, streams, activation) = buffers, problem
        device, epilogue = build.device, Epilogue.of(bias, activation, residual)
        addends = Addends.of(bias, laid_out_as(build, residual, y), weights)
        if not x.spec.size:
            without_products(build, epilogue, 1, addends, y)
            return
        strides = weights.spec.steps, epilogue
        geometry = fixed(Geometry(layer, Rows.of(x.spec), Rows.of(y.spec), *strides))

        def schedule_of(op: SparseLayer) -> Schedule:
            return op.map.schedule_on(device)

        def plan_of(op: SparseLayer) -> Any:
            return search(planner, geometry, schedule_of(op).statistics, device.limits)

        plan = build.tape.expected(plan_of, build.tape.subject)
        build.plan = str(plan)
        plan.bind(build, schedule_of, streams, x, weights, addends, y)
