"""Takes a sparse layer's arrays, states its problem, and hands it to the GPU or the host."""

from functools import partial
from typing import Any

from cuconv._core.checks import as_count, check_choice
from cuconv._core.device import Array
from cuconv._core.dtypes import PRECISIONS, DType
from cuconv._core.operands import Operands
from cuconv._sparse import cpu, gpu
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
    operands = Operands(("features", "weights"), x, weights, bias, out, _same, links.device)
    (x_shape, dtype), weights_form, bias_form = operands.forms
    check_rows(x_shape, links.inputs)
    options = links.kernel_shape(weights_form[0]), bool(flip), method, precision
    problem = state_problem(x_shape[1], dtype, weights_form, bias_form, *options)
    return operands.compute(
        (links.outputs, problem.out_channels),
        problem.dtype,
        partial(cpu.apply, problem, links.neighbors),
        partial(gpu.apply, problem, links.tables_on, streams),
    )


def _same(dtype: DType) -> DType:
    return dtype
