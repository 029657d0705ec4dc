"""The gradient of a sparse layer's weights."""

from typing import Any

from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._base.symbolic import fixed
from cuconv._planning.op import Op, Outputs
from cuconv._planning.run import run
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.program import Buffer
from cuconv._sparse import host
from cuconv._sparse.algorithms import tap_gradient
from cuconv._sparse.geometry import Rows
from cuconv._sparse.neighbor_map import NeighborMap


def weight_gradient(g: Array, x: Array, neighbor_map: NeighborMap, flip: bool, tf32: bool) -> Array:
    """The derivative of `sum(g * y)` as (taps, in, out). The arrays are in one place."""
    return run(_WEIGHT_GRADIENT, (flip, tf32), (g, x, neighbor_map.neighbors))


class _WeightGradient(Op):
    names, varying = ("g", "features", "kmap"), (0, 1, 2)

    def check(self, options: Any, device: Device | None, *specs: ArraySpec) -> tuple[Any, Outputs]:
        g, x, neighbors = specs
        return options, (ArraySpec.dense((neighbors.shape[0], x.shape[1], g.shape[1]), x.dtype),)

    def host(self, problem: Any, outputs: Outputs, *arrays: HostArray) -> HostArray:
        (g, x, neighbors), (flip, _) = arrays, problem
        return host.weight_gradient(g, x, neighbors[:: -1 if flip else 1])

    def bind(self, build: Builder, problem: Any, *buffers: Buffer) -> None:
        (g, x, neighbors, dw), (flip, tf32) = buffers, problem
        if x.spec.size and g.spec.size:
            rows = fixed((Rows.of(x.spec), Rows.of(g.spec), dw.spec.shape[0]))
            stretches = ceil_div(g.spec.shape[0], tap_gradient.STRETCH_ROWS)
            plan = tap_gradient.choose(*rows, stretches, tf32, build.limits)
            plan.bind(build, x, g, neighbors, dw.flipped([0] * flip))
        else:
            build.clear(dw)


_WEIGHT_GRADIENT = _WeightGradient()
