"""The gradient of dense kernels: a sum for each distinct product, which its orderings share."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np

from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array, ArraySpec, HostArray, Shape
from cuconv._planning.op import Op, Outputs
from cuconv._planning.run import run
from cuconv._primitives.gemm import choose_policy, resident_blocks
from cuconv._primitives.split_k import ResultAxis, reduce_partials
from cuconv._primitives.wgrad_gemm import Panel, WgradGemm, check_count, choose_tile
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._runtime.profile import stage
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import divisor
from cuconv._volterra import host
from cuconv._volterra.problem import Problem, pack_signals, state_problem
from cuconv._volterra.series import ONE, Codes, Series, Shapes, dense_series, lag_of

_HOST_OUTPUTS = 1024
_HOST_COLUMNS = 256  # A step's products then stay in the CPU's cache.
_FACTOR_INSTRUCTIONS = 2.5  # A warp needs this many for one k-step of one row.


def kernel_gradients(
    g: Array, x: Array, shapes: Shapes, band: int, axis: int, outputs: range
) -> tuple[Array | None, ...]:
    """`sum_n g[n] * conj(x[n - i] * x[n - j] * ...)` at each place of a kernel of each shape.

    `g` is at the times `outputs`, and has the dtype of the series' result. Both arrays have
    elements, and are in one place.
    """
    if not shapes:
        return ()
    found = run(
        _KERNEL_GRADIENTS, (shapes, band, axis), (g, x), sizes=(outputs.start, outputs.stop)
    )
    return found if len(shapes) > 1 else (found,)


class _KernelGradients(Op):
    names, varying, kept_calls = ("g", "x"), (0, 1), 64

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        (shapes, band, axis), (g, x), times = options, specs[:2], specs[2:]
        problem = state_problem(x.shape, x.dtype, axis, times, g.dtype.kind == "c", bool(device))
        results = (None if n is None else ArraySpec.dense(n, problem.sum_dtype) for n in shapes)
        return (problem, shapes, band), tuple(results)

    def host(self, problem: Any, outputs: Outputs, *arrays: HostArray) -> Any:
        (signals, shapes, band), (g, x) = problem, arrays
        series = dense_series(shapes, band)
        sums = np.zeros(_sum_count(series), signals.sum_dtype)
        _sum_on_host(signals, series, x, g, sums[:-1].reshape(len(series.columns), -1))
        pairs = zip(shapes, _places(shapes, band), strict=True)
        found = [None if n is None else sums[places.host].reshape(n) for n, places in pairs]
        return tuple(found) if len(found) > 1 else found[0]

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        (signals, shapes, band), (g, x, *results) = problem, buffers
        series = dense_series(shapes, band)
        sums = build.scratch(ArraySpec.dense((_sum_count(series),), signals.sum_dtype))
        build.clear(sums)
        _bind_sums(build, signals, series, x, g, sums)
        kernel = Kernel.instance("volterra/gradient/spread_sums.cu", signals.sum_dtype)
        for result, places in zip(results, _places(shapes, band), strict=True):
            if result:
                count = result.spec.size
                build.launch(kernel, Grid.of_items(count), sums, places, result, count)


_KERNEL_GRADIENTS = _KernelGradients()


def _sum_count(series: Series) -> int:
    """The sums are [column][last]. A last zero stands for the products outside the band."""
    return len(series.columns) * len(series.lasts) + 1


@lru_cache(maxsize=16)
def _places(shapes: Shapes, band: int) -> list[Any]:
    """A table for each kernel, with the place among the sums of each element's product."""
    series = dense_series(shapes, band)
    (column, last), factors = series.terms(), series.factors()
    orders, outside = (factors != ONE).sum(axis=1), len(series.columns) * len(series.lasts)

    def places(shape: Shape) -> Table:
        # Ascending lags have an ordering inside a kernel if each is below its ascending extent.
        table, (terms,) = np.full(sorted(shape), outside), np.nonzero(orders == len(shape))
        lags = lag_of(factors[terms, : len(shape)]).T[::-1]
        if table.size:
            table[tuple(lags) or None] = column[terms] * len(series.lasts) + last[terms]
        found = table[tuple(np.sort(np.indices(shape, np.int32), axis=0))].reshape(-1)
        return Table.of(found.astype(np.int64))

    return [None if shape is None else places(shape) for shape in shapes]


def _sum_on_host(
    problem: Problem, series: Series, x: HostArray, g: HostArray, sums: HostArray
) -> None:
    x, g = host.as_batch(x, problem.axis), host.as_batch(g, problem.axis)
    sizes = x.shape[:-1], problem.outputs, _HOST_OUTPUTS, sum(series.span)
    with stage(None, "host_gradient", "matrix products, on the CPU"), np.errstate(all="ignore"):
        for members, outputs in host.blocks(*sizes):
            window = slice(outputs.start, outputs.stop)
            values = host.Factors(x[members], problem.times[window], series.span, sums.dtype)
            right = values[series.lasts] * g[members][:, window].astype(sums.dtype).conj().ravel()
            for first in range(0, len(sums), _HOST_COLUMNS):
                some = slice(first, first + _HOST_COLUMNS)
                left = reduce(np.multiply, (values[level] for level in series.columns[some].T))
                sums[some] += (left @ right.T).conj()


def _bind_sums(
    build: Builder, problem: Problem, series: Series, x: Buffer, g: Buffer, sums: Buffer
) -> None:
    total, limits = problem.sum_dtype, build.limits
    policy = choose_policy(total, total, total, False, limits)
    (rows, width), columns = series.columns.shape, len(series.lasts)
    staging = width * _FACTOR_INSTRUCTIONS, _FACTOR_INSTRUCTIONS
    tile = choose_tile(policy, rows, columns, staging, limits)
    panel = Panel(total, tile.rows + tile.columns)
    signal_steps = ceil_div(problem.outputs, panel.depth)
    check_count(problem.members * signal_steps, "steps")
    check_count(rows * columns, "products")
    blocks = resident_blocks(policy, tile, 2 * panel.bytes, limits)
    plan = WgradGemm(tile, 1, rows, columns, problem.members * signal_steps)
    plan = plan.in_waves(blocks * limits.sm_count, total)

    rank, signals = pack_signals(problem, series.span, x.spec.steps, g.spec.steps)
    types = problem.x_dtype, problem.dtype, policy.spelling(tile, 4)
    kernel = Kernel.instance("volterra/gradient/series_gradient.cu", *types, rank, width, blocks)
    grid = Grid(plan.blocks, tile.threads, 2 * panel.bytes)
    build.plan, partials = f"weight-gradient GEMM, {policy}, {plan}", plan.partials(build, total)
    tables = _filled_up(series.columns, tile.rows), _filled_up(series.lasts[:, None], tile.columns)
    build.launch(kernel, grid, x, g, *tables, partials, plan.struct, signals, divisor(signal_steps))
    reduce_partials(
        build,
        partials,
        sums,
        [ResultAxis(rows, plan.row_stride, columns), ResultAxis(columns, 1, 1)],
    )


def _filled_up(codes: Codes, multiple: int) -> Table:
    return Table.of(np.pad(codes, ((0, -len(codes) % multiple), (0, 0)), constant_values=ONE))
