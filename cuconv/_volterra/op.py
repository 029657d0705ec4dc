"""A series as an `Op`: with dense kernels as operands, or with a model's own coefficients."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cuconv._base.dtypes import FLOAT64
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._interop.adapter import Origin
from cuconv._planning.op import Op, Outputs, planned
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device, Limits
from cuconv._runtime.memory import Table
from cuconv._volterra import host, planner
from cuconv._volterra.algorithms.pack_series import pack_series
from cuconv._volterra.kernels import MAX_ORDER, check_kernels
from cuconv._volterra.packing import arrange, symmetrise
from cuconv._volterra.precision import coefficients_need_double
from cuconv._volterra.problem import Problem, state_call
from cuconv._volterra.series import ONE, Kind, Series, kind_of, lag_of, listed_series

MODES = ("full", "same", "valid", "causal")
MODEL_MODES = ("causal", "valid", "full")


def _plan_for(problem: Problem, series: Series, limits: Limits) -> planner.Plan:
    plan: planner.Plan = planned(planner, problem.rounded(), series, limits)
    return replace(plan, problem=problem)


class _DenseSeries(Op):
    names = "x", *(f"kernels[{order}]" for order in range(MAX_ORDER + 1))
    remedy, varying = "Check mode and axis, or split it", (0,)

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        (mode, band, axis), on_gpu = options, device is not None
        dense = check_kernels(specs[1:], band, on_gpu)
        problem = state_call(
            specs[0], mode, MODES, axis, (dense.memory - 1, 0), dense.is_complex, on_gpu
        )
        return (problem, dense), (ArraySpec.dense(problem.shape, problem.dtype),)

    def host(self, problem: Any, outputs: Outputs, *arrays: Any) -> HostArray:
        (signals, dense), (x, *kernels) = problem, arrays
        coefficients = symmetrise(dense.series, kernels, np.result_type(signals.sum_dtype, FLOAT64))
        return host.evaluate(signals, dense.series, coefficients, x)

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        (signals, dense), (x, *kernels, y) = problem, buffers
        plan = _plan_for(signals, dense.series, build.limits)
        build.plan = str(plan)
        plan.bind(build, x, pack_series(build, plan, kernels, dense.band), y)


DENSE_SERIES = _DenseSeries()


class ModelSeries(Op):
    """`sums` has a coefficient for each of the series' terms."""

    names, remedy, varying, kept_calls = ("x",), _DenseSeries.remedy, (0,), 128

    def __init__(self, series: Series, sums: HostArray, origin: Origin) -> None:
        super().__init__(origin)
        self.series, self._sums = series, Table.of(sums)

    @cached_property
    def needs_double(self) -> bool:
        """`fit` sets this if its own signal shows the need."""
        return coefficients_need_double(self.series.factors(), self._sums.host)

    @cached_property
    def derivatives(self) -> list[tuple[Kind, int, "ModelSeries"]]:
        """Each distinct factor's kind and lag, and the series' derivative by that factor."""
        factors, found = self.series.factors(), []
        for code in np.setdiff1d(factors, ONE).tolist():
            terms, places = np.nonzero(factors == code)
            others = factors[terms]
            others[np.arange(len(terms)), places] = ONE
            series, which = listed_series(np.sort(others, axis=1)[:, ::-1])
            sums = np.zeros(series.size, self._sums.spec.dtype)
            np.add.at(sums, which, self._sums.host[terms])
            derivative = ModelSeries(series, sums, self._origin)
            derivative.needs_double = self.needs_double
            found.append((Kind(kind_of(code)), lag_of(code), derivative))
        return found

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        (mode, axis), is_complex = options, self._sums.spec.dtype.kind == "c"
        problem = state_call(
            specs[0], mode, MODEL_MODES, axis, self.series.span, is_complex, device is not None
        )
        if problem.sum_dtype.char in "fF" and self.needs_double:
            problem = problem._replace(in_double=True)
        return problem, (ArraySpec.dense(problem.shape, problem.dtype),)

    def host(self, problem: Problem, outputs: Outputs, *arrays: Any) -> HostArray:
        return host.evaluate(problem, self.series, self._sums.host, arrays[0])

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        plan = _plan_for(problem, self.series, build.limits)
        arrangement, dtype, build.plan = plan.arrangement, problem.sum_dtype, str(plan)

        def pack() -> Table:
            return Table.of(arrange(arrangement.size, arrangement.slots(), self._sums.host, dtype))

        # One copy on the GPU serves signals of every length.
        plan.bind(build, buffers[0], self._sums.derived((arrangement, dtype), pack), buffers[1])
