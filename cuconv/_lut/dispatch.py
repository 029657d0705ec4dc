"""Takes a lookup layer's arrays, states its problem, and hands it to the GPU or the host."""

from functools import partial
from typing import Any

from cuconv._core.device import Array
from cuconv._core.operands import Operands
from cuconv._layers.problem import Options
from cuconv._lut import cpu, gpu
from cuconv._lut.problem import as_scales, result_dtype, state_problem
from cuconv._lut.table import Table


def run(
    x: Any,
    weight: Any,
    table: Table,
    bias: Any,
    options: Options,
    names: tuple[str, str] | None,
    inv_scale: Any,
    out: Any,
) -> Array:
    """Do what the public function does. Every check comes before any launch."""
    operands = Operands(("x", "weight"), x, weight, bias, out, result_dtype, table.device)
    table_form = table.entries.shape, table.entries.dtype
    problem = state_problem(*operands.forms, table_form, names, options.checked())
    layer = problem.layer
    channels = layer.groups * layer.out_channels
    scales = as_scales(inv_scale, layer.x_dtype, layer.weight_dtype, channels)
    return operands.compute(
        layer.shape,
        layer.dtype,
        partial(cpu.apply, problem, table.entries, scales),
        partial(gpu.apply, problem, table, scales),
        layer.allocator_like(operands.x),
    )
