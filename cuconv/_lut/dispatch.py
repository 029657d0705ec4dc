"""Takes a lookup layer's arrays, states its problem, and hands it to the GPU or the host."""

from typing import Any

import numpy as np

from cuconv._core.arrays import (
    aligned,
    as_array,
    as_out,
    as_parameter,
    check_out,
    check_size,
    common_device,
    move,
)
from cuconv._core.device import Array
from cuconv._layers.problem import Options, is_channels_last
from cuconv._lut import cpu, gpu
from cuconv._lut.encoding import as_names
from cuconv._lut.problem import as_scales, state_problem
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
    x, x_device = as_array("x", x)
    weight, weight_device = as_parameter("weight", weight, x.dtype)
    table, names = _table_and_names(table, encoding)
    device = common_device(common_device(x_device, weight_device), table.device)
    bias_form = bias_device = target = None
    if bias is not None:
        bias, bias_device = as_array("bias", bias)
        bias_form = bias.shape, bias.dtype
        device = common_device(device, bias_device)
    if out is not None:
        target, device = as_out(out, device)

    forms = (x.shape, x.dtype), (weight.shape, weight.dtype), bias_form
    table_form = table.entries.shape, table.entries.dtype
    problem = state_problem(*forms, table_form, names, options.checked())
    layer = problem.layer
    scales = as_scales(inv_scale, layer)
    if target is not None:
        check_out(target, layer.shape, layer.dtype)
    check_size(layer.shape, layer.dtype, device, remedy="Check padding, or split the batch")
    rank = len(layer.sweeps)
    channels_last = is_channels_last(x.shape, x.strides, rank)
    if 0 in x.shape[-rank:]:
        shape = *x.shape[:-rank], *(sweep.n for sweep in layer.sweeps)
        x, x_device = np.zeros(shape, x.dtype), None

    if device is None:
        y = layer.allocate(np.empty, channels_last)
        bias = None if bias is None else bias.astype(layer.dtype)
        cpu.apply(problem, x, weight, table.entries, bias, scales, y)
        if out is None:
            return y
        out[...] = y
        return out

    with device.make_current():
        y = layer.allocate(device.empty, channels_last) if out is None else target
        if 0 not in layer.shape:
            x, weight = move(x, x_device, device), move(weight, weight_device, device)
            if bias is not None and bias.dtype != layer.dtype:
                bias = (aligned(device, bias) if bias_device else bias).astype(layer.dtype)
            if bias is not None:
                bias = move(bias, bias_device, device)
            arrays = x, weight, table, bias, scales, y
            gpu.apply(device, problem, *arrays, may_overlap=out is not None)
    return y if out is None else out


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
