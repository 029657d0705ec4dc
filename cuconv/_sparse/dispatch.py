"""Takes a sparse layer's arrays, states its problem, and hands it to the GPU or the host."""

from functools import partial
from typing import Any

from cuconv._core.checks import as_count, check_choice
from cuconv._core.device import Array
from cuconv._core.dtypes import PRECISIONS, DType
from cuconv._core.operands import Operands
from cuconv._sparse import cpu, gpu
from cuconv._sparse.kernel_map import KernelMap
from cuconv._sparse.problem import METHODS, check_rows, state_problem


def run(
    x: Any,
    weights: Any,
    kmap: KernelMap,
    bias: Any,
    flip: bool,
    method: str,
    parallel: int,
    precision: str,
    out: Any,
) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    if not isinstance(kmap, KernelMap):
        raise TypeError(
            f"kmap must be a KernelMap; got a {type(kmap).__name__}. "
            "Make one with sparse_kernel_map(coords, kernel_size)."
        )
    check_choice("method", method, METHODS)
    check_choice("precision", precision, PRECISIONS)
    streams = as_count("parallel", parallel)
    operands = Operands(("features", "weights"), x, weights, bias, out, _same, kmap._device)
    (x_shape, dtype), weights_form, bias_form = operands.forms
    check_rows(x_shape, kmap._inputs)
    options = kmap._kernel_shape(weights_form[0]), bool(flip), method, precision
    problem = state_problem(x_shape[1], dtype, weights_form, bias_form, *options)
    return operands.compute(
        (kmap._neighbors.shape[1], problem.out_channels),
        problem.dtype,
        partial(cpu.apply, problem, kmap._neighbors),
        partial(gpu.apply, problem, kmap._tables_on, streams),
    )


def _same(dtype: DType) -> DType:
    return dtype
