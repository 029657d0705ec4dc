"""A lookup layer as an `Op`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cuconv._base.spec import Array, ArraySpec
from cuconv._base.symbolic import fixed
from cuconv._interop.adapter import transforming
from cuconv._interop.arrays import as_array
from cuconv._interop.exchange import exchange, fetched
from cuconv._layers.buckets import in_layer_buckets
from cuconv._layers.problem import Options
from cuconv._lut import host, planner
from cuconv._lut.algorithms.operands import Operands
from cuconv._lut.entries import raw_entries
from cuconv._lut.factor import Term
from cuconv._lut.geometry import Geometry
from cuconv._lut.problem import Problem, result_dtype, state_problem
from cuconv._lut.scales import as_scales, check_scales
from cuconv._planning.op import Op, Outputs, as_parameter, planned
from cuconv._planning.run import run
from cuconv._primitives.dense import laid_out
from cuconv._primitives.epilogue import Epilogue
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.program import ByValue


class LookupLayer(Op):
    """A `LookupTable` gives its op `entries` and `terms`. A raw table is an operand instead."""

    names = "x", "weight", "table", "bias", "inv_scale", "inv_scale"
    varying = (0,)

    def __init__(self, entries: Any = None, terms: Sequence[Term] = ()) -> None:
        super().__init__()
        self.entries, self.terms = entries, terms

    def __call__(
        self,
        arrays: tuple[Any, Any, Any, Any],
        options: Options,
        names: tuple[str, str] | None,
        inv_scale: Any,
        out: Any = None,
    ) -> Array:
        """The arrays are x, weight, table and bias. `options` are checked."""
        struct, by_channel, facts = as_scales(inv_scale)
        return run(self, (options, names, facts), (*arrays, by_channel, struct), out)

    def as_arrays(self, values: Sequence[Any]) -> list[Array]:
        x, _ = as_array("x", values[0])
        weight = as_parameter("weight", values[1], x.dtype)
        bias = as_parameter("bias", values[3], result_dtype(x.dtype))
        return [x, weight, values[2], bias, *values[4:]]

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        (settings, names, facts), (x, weight, table, bias, by_channel, _) = options, specs
        problem = state_problem(x, weight, bias, table or self.entries.spec, names, settings)
        layer = problem.layer
        check_scales(facts, by_channel, layer.x_dtype, layer.weight_dtype, weight.shape[0])
        return problem, (layer.result_like(x),)

    def host(self, problem: Problem, outputs: Any, *arrays: Any) -> Array:
        (x, weight, table, bias, by_channel, scales), y = arrays, outputs[0].empty()
        of_weight = scales.fields["weight"] if by_channel is None else by_channel
        entries = self.entries.host if table is None else table
        host.apply(problem, entries, (scales.fields["x"], of_weight), x, weight, bias, y)
        return y

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        x, weight, table, bias, by_channel, scales, y = buffers
        build.plan = "operands of a lookup layer"
        if not x.spec.size:  # Padding is looked up too.
            x = build.scratch(ArraySpec.dense(problem.layer.x_shape, x.spec.dtype))
            build.clear(x)
        if bias and bias.spec.dtype != y.spec.dtype:
            bias = laid_out(build, bias, dtype=y.spec.dtype)
        others = weight.spec.strides, Epilogue.of(bias)
        layer, rounded_x, rounded_y = in_layer_buckets(problem.layer, x.spec, y.spec)
        rounded = Geometry(replace(problem, layer=layer), rounded_x.strides, *others, rounded_y)
        geometry, terms = Geometry(problem, x.spec.strides, *others, y.spec), len(self.terms)
        plan = planned(planner, rounded, terms, build.limits).moved(geometry, build.limits)
        plan = plan or planned(planner, fixed(geometry), terms, build.limits)
        # A kernel that is told of no bias, or of one scale for all channels, never reads those.
        numbers = by_channel or weight, ByValue(scales)
        operands = Operands(
            x, weight, bias or weight, y, table or self.entries, self.terms, numbers
        )
        build.plan = str(plan)
        plan.bind(build, operands)


RAW_LOOKUP = LookupLayer()


def run_on_raw_table(x: Any, weight: Any, table: Any, bias: Any, settings: Any, out: Any) -> Array:
    """`settings` are the options, names and scales of `LookupLayer.__call__`."""

    def on_views(x: Any, weight: Any, table: Any, bias: Any, out: Any) -> Array:
        options, names, inv_scale = settings
        return RAW_LOOKUP((x, weight, raw_entries(table), bias), options, names, inv_scale, out)

    if transforming(x, weight, bias):
        return on_views(x, weight, fetched(table=table)[0][0], bias, out)
    names = "x", "weight", "table", "bias", "out"
    return exchange(on_views, list(zip(names, (x, weight, table, bias, out), strict=True)))
