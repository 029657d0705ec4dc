"""Takes a sparse layer's arrays, states its problem, and hands it to the GPU or the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cuconv._base.checks import as_count, check_choice
from cuconv._base.dtypes import PRECISIONS, DType
from cuconv._base.integers import contiguous_strides
from cuconv._interop.arrays import check_size
from cuconv._planning.operands import TOO_LARGE_REMEDY, Operands
from cuconv._planning.plain import PlainCalls, Signature
from cuconv._runtime.device import Array, Device
from cuconv._sparse import gpu, host
from cuconv._sparse.links import Links
from cuconv._sparse.problem import METHODS, check_rows, state_problem


def run(
    x: Any,
    weights: Any,
    bias: Any,
    links: Links,
    flip: bool,
    method: str,
    parallel: int,
    precision: str,
    out: Any,
) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    check_choice("method", method, METHODS)
    check_choice("precision", precision, PRECISIONS)
    streams = as_count("parallel", parallel)
    options = links.kernel_shape, bool(flip), method, precision
    arrays = (x, weights) if bias is None else (x, weights, bias)
    if out is None and (y := _run_plain(options, arrays, links, streams)) is not None:
        return y
    operands = Operands(("features", "weights"), x, weights, bias, out, _same, links.device)
    (x_shape, dtype), weights_form, bias_form = operands.forms
    check_rows(x_shape, links.inputs)
    problem = state_problem(x_shape[1], dtype, weights_form, bias_form, *options)
    return operands.compute(
        (links.outputs, problem.out_channels),
        problem.dtype,
        partial(host.apply, problem, links.neighbors),
        partial(gpu.apply, problem, links.tables_on, streams),
    )


def _prepare_plain(
    device: Device, options: Any, x: Signature, weights: Signature, bias: Signature | None = None
) -> Callable[..., Array] | None:
    """One function for all clouds. It leaves an empty or a mismatched one to the general way."""
    if len(x.shape) != 1 or 0 in weights.shape:
        return None
    problem = state_problem(*x.shape, x.dtype, weights.form, bias.form if bias else None, *options)
    channels, dtype = problem.out_channels, problem.dtype
    y_layout = contiguous_strides((1, channels), dtype.itemsize), 0
    layouts = x.layout, weights.strides, bias.strides[0] if bias else None, y_layout

    def call(links: Links, streams: int, x: Array, weights: Array, bias: Array = None) -> Array:
        if not (len(x) == links.inputs > 0 and links.outputs and links.device in (device, None)):
            return None
        shape = links.outputs, channels
        check_size(shape, dtype, device, remedy=TOO_LARGE_REMEDY)
        tables, y = links.tables_on(device), device.empty(shape, dtype)
        step = gpu.prepared_step(device, problem, tables.census, *layouts)
        step(tables, streams, x, weights, weights if bias is None else bias, y)
        return y

    return call


_run_plain = PlainCalls(_prepare_plain, any_rows=True)


def _same(dtype: DType) -> DType:
    return dtype
