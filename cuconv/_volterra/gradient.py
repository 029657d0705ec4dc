"""The gradient of dense kernels: a sum for each distinct product, which its orderings share."""

from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np

from cuconv._base.integers import ceil_div
from cuconv._interop.arrays import aligned, as_array
from cuconv._planning.operands import Shape
from cuconv._primitives.gemm import choose_multiply, resident_blocks
from cuconv._primitives.long_sum import LongSum, Panel, check_count, choose_tile
from cuconv._primitives.shares import Axis, prepare_total
from cuconv._runtime.device import Array, Device, Grid, HostArray
from cuconv._runtime.launch import Launch
from cuconv._runtime.profile import stage
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor
from cuconv._volterra import host
from cuconv._volterra.problem import Problem, in_elements, pack_signals, state_problem
from cuconv._volterra.series import ONE, Codes, Series, Shapes, dense_series, lag_of

_HOST_OUTPUTS = 1024
_HOST_COLUMNS = 256  # With those, a step's products stay in the CPU's cache.
_FACTOR_INSTRUCTIONS = 2.5  # Of a warp, for one slice of one row.


def kernel_gradients(
    g: Array, x: Array, shapes: Shapes, band: int, axis: int, outputs: range
) -> tuple[Array | None, ...]:
    """`sum_n g[n] * conj(x[n - i] * x[n - j] * ...)` at each place of a kernel of each shape.

    `g` is at the times `outputs`, and has the dtype of the series' result. Both arrays have
    elements, and are in one place.
    """
    device, series = as_array("x", x)[1], dense_series(shapes, band)
    problem = state_problem(x.shape, x.dtype, axis, outputs, g.dtype.kind == "c", bool(device))
    # A last zero stands for the products outside the band.
    size = (len(series.columns) * len(series.lasts) + 1,)
    if device is None:
        sums = np.zeros(size, problem.sum_dtype)
        _sum_on_host(problem, series, x, g, sums[:-1].reshape(len(series.columns), -1))
        return _spread(sums, None, shapes, band)
    with device.make_current():
        x, g, sums = aligned(device, x), aligned(device, g), device.zeros(size, problem.sum_dtype)
        prepared_step(device, problem, series, x.strides, g.strides)(sums, x, g)
        return _spread(sums, device, shapes, band)


def _spread(sums: Array, device: Device | None, shapes: Shapes, band: int) -> tuple[Array, ...]:
    pairs = zip(shapes, _places(device, shapes, band), strict=True)
    return tuple(None if shape is None else sums[places].reshape(shape) for shape, places in pairs)


@lru_cache(maxsize=16)
def _places(device: Device | None, shapes: Shapes, band: int) -> list[Array | None]:
    """For each element of each kernel, its product's place among the sums."""
    series = dense_series(shapes, band)
    (column, last), factors = series.terms(), series.factors()
    orders, outside = (factors != ONE).sum(axis=1), len(series.columns) * len(series.lasts)

    def places(shape: Shape) -> Array:
        # Ascending lags have an ordering inside a kernel if each is below its ascending extent.
        table, (terms,) = np.full(sorted(shape), outside), np.nonzero(orders == len(shape))
        lags = lag_of(factors[terms, : len(shape)]).T[::-1]
        if table.size:
            table[tuple(lags) or None] = column[terms] * len(series.lasts) + last[terms]
        found = table[tuple(np.sort(np.indices(shape, np.int32), axis=0))].reshape(-1)
        return device.upload(found, wait=True) if device else found

    return [None if shape is None else places(shape) for shape in shapes]


def _sum_on_host(
    problem: Problem, series: Series, x: HostArray, g: HostArray, sums: HostArray
) -> None:
    x, g = host.as_batch(x, problem.axis), host.as_batch(g, problem.axis)
    sizes = x.shape[:-1], len(problem.outputs), _HOST_OUTPUTS, sum(series.span)
    with stage(None, "host_gradient", "matrix products, on the CPU"), np.errstate(all="ignore"):
        for members, outputs in host.blocks(*sizes):
            window = slice(outputs.start, outputs.stop)
            values = host.Factors(x[members], problem.outputs[window], series.span, sums.dtype)
            right = values[series.lasts] * g[members][:, window].astype(sums.dtype).conj().ravel()
            for first in range(0, len(sums), _HOST_COLUMNS):
                some = slice(first, first + _HOST_COLUMNS)
                left = reduce(np.multiply, (values[level] for level in series.columns[some].T))
                sums[some] += (left @ right.T).conj()


@lru_cache(maxsize=64)
def prepared_step(
    device: Device, problem: Problem, series: Series, x_strides: Shape, g_strides: Shape
) -> Callable[[Array, Array, Array], None]:
    """The result is called with room for [column][last] of the series, x and g."""
    total, limits = problem.sum_dtype, device.limits
    multiply = choose_multiply(total, total, total, False, limits)
    (rows, width), columns = series.columns.shape, len(series.lasts)
    tile = choose_tile(
        multiply, rows, columns, (width * _FACTOR_INSTRUCTIONS, _FACTOR_INSTRUCTIONS)
    )
    panel = Panel(total, tile.rows + tile.columns)
    signal_steps = ceil_div(len(problem.outputs), panel.depth)
    check_count(problem.members * signal_steps, "steps")
    check_count(rows * columns, "products")
    blocks = resident_blocks(multiply, tile, 2 * panel.bytes, limits)
    plan = LongSum(tile, 1, rows, columns, problem.members * signal_steps)
    plan = plan.in_waves(blocks * limits.multiprocessors, total)

    strides = in_elements(x_strides, problem.x_dtype), in_elements(g_strides, problem.dtype)
    rank, signals = pack_signals(problem, series.span, *strides)
    types = problem.x_dtype, problem.dtype, multiply.spelling(tile, 4)
    kernel = Kernel.instance("volterra/gradient/series_gradient.cu", *types, rank, width, blocks)
    grid = Grid(plan.blocks, tile.threads, 2 * panel.bytes)
    label = f"long sum, {multiply}, {plan}", plan.scratch_bytes(total)
    constants = plan.struct, signals, by_value(DIVISOR, *divisor(signal_steps))
    axes = Axis(rows, plan.row_stride, columns), Axis(columns, 1, 1)
    launch = Launch(device, kernel, grid, constants, *label)
    run = prepare_total(device, plan, launch, (total, total), axes, label)
    tables = [
        device.upload(_filled_up(codes, multiple), wait=True)
        for codes, multiple in ((series.columns, tile.rows), (series.lasts[:, None], tile.columns))
    ]
    return lambda sums, x, g: run(sums, x, g, *tables)


def _filled_up(codes: Codes, multiple: int) -> Codes:
    return np.pad(codes, ((0, -len(codes) % multiple), (0, 0)), constant_values=ONE)
