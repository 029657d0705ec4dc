"""Takes a lookup layer's arrays, states its problem, and hands it to the GPU or the host."""

from functools import partial
from typing import Any

from cuconv._core.device import Array
from cuconv._core.operands import Operands
from cuconv._layers.problem import Options
from cuconv._lut import cpu, gpu
from cuconv._lut.encoding import as_names
from cuconv._lut.problem import as_scales, result_dtype, state_problem
from cuconv._lut.table import LookupTable, Table, as_table


def run(
    x: Any,
    weight: Any,
    table: Any,
    bias: Any,
    options: Options,
    encoding: Any,
    inv_scale: Any,
    out: Any,
) -> Array:
    """Do what the public function does. Every check comes before any launch."""
    table, names = _table_and_names(table, encoding)
    operands = Operands(("x", "weight"), x, weight, bias, out, result_dtype, table.device)
    table_form = table.entries.shape, table.entries.dtype
    problem = state_problem(*operands.forms, table_form, names, options.checked())
    layer, scales = problem.layer, as_scales(inv_scale, problem.layer)
    return operands.compute(
        layer.shape,
        layer.dtype,
        partial(cpu.apply, problem, table.entries, scales),
        partial(gpu.apply, problem, table, scales),
        layer.allocator_like(operands.x),
    )


def _table_and_names(table: Any, encoding: Any) -> tuple[Table, tuple[str, str] | None]:
    names = None if encoding is None else as_names(encoding)
    if not isinstance(table, LookupTable):
        return as_table(table), names
    if names not in (None, table._names):
        raise ValueError(
            f"encoding={encoding!r} differs from that of {table!r}. Leave encoding out, or make "
            "another LookupTable."
        )
    return table._table, table._names
