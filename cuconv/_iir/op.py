"""The recursive filters as one `Op`."""

from typing import Any

from cuconv._iir import host
from cuconv._iir.algorithms.passes import bind_forward, bind_gust, bind_padded
from cuconv._iir.problem import Problem
from cuconv._planning.op import Op, Outputs
from cuconv._primitives.dense import laid_out
from cuconv._primitives.rows import as_rows
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.strided_copy import copy


class _Filtering(Op):
    """The options are a function that states the problem, and its last arguments.

    The third array is never read. It is there if the coefficients were on a GPU, to run there.
    """

    names, varying = ("x", "zi", "the filter"), (0, 1)
    remedy = "Split x, and carry the state"

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        (state, *arguments), (x, zi, _) = options, specs
        problem = state(x, zi, device is not None, *arguments)
        return problem, problem.outputs(x)

    def host(self, problem: Problem, outputs: Outputs, *arrays: Any) -> Any:
        return host.apply_filter(problem, *arrays[:2])

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        x, zi, _, y, *zf = buffers
        zi = zi and zi.viewed(zi.spec.broadcast(zf[0].spec.shape))
        if not x.spec.size:
            copy(build, zi, zf[0])
            return
        x, y = (as_rows(build, each, problem.axis) for each in (x, y))
        if problem.method != "forward":
            (bind_padded if problem.method == "pad" else bind_gust)(build, problem, x, y)
        elif zi and problem.cascade.order:
            bind_forward(build, problem, x, y, (laid_out(build, zi, dtype=problem.dtype), zf[0]))
        else:
            bind_forward(build, problem, x, y)


FILTERING = _Filtering()
