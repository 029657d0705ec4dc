"""Takes a lookup layer's arrays, states its problem, and hands it to the GPU or the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cuconv._interop.arrays import check_size
from cuconv._layers.problem import Options, is_channels_last
from cuconv._lut import gpu, host
from cuconv._lut.problem import result_dtype, state_problem
from cuconv._lut.table import Table
from cuconv._planning.operands import TOO_LARGE_REMEDY, Operands
from cuconv._planning.plain import PlainCalls, Signature
from cuconv._runtime.device import Array, Device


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
    arrays = (x, weight) if bias is None else (x, weight, bias)
    if out is None and (y := run_plain(arrays, table, options, names, inv_scale)) is not None:
        return y
    operands = Operands(("x", "weight"), x, weight, bias, out, result_dtype, table.device)
    problem = state_problem(*operands.forms, table.form, names, options)
    layer, scales = problem.layer, problem.scales(inv_scale)
    return operands.compute(
        layer.shape,
        layer.dtype,
        partial(host.apply, problem, table.entries, scales),
        partial(gpu.apply, problem, table, scales),
        layer.allocator_like(operands.x),
    )


def run_plain(
    arrays: Any, table: Table, options: Options, names: tuple[str, str] | None, inv_scale: Any
) -> Array | None:
    """The same for a plain call, or else None. `options` are checked."""
    settings = table.form, table.device, len(table.terms or ()), names, options
    return _plain_calls(settings, arrays, table, inv_scale)


@PlainCalls
def _plain_calls(
    device: Device, settings: Any, x: Signature, weight: Signature, bias: Signature | None = None
) -> Callable[..., Array] | None:
    table_form, table_device, terms, names, options = settings
    forms = x.form, weight.form, bias.form if bias else None
    problem = state_problem(*forms, table_form, names, options)
    layer = problem.layer
    check_size(layer.shape, layer.dtype, device, remedy=TOO_LARGE_REMEDY)
    needs_copy = table_device not in (None, device) or (bias and bias.dtype != layer.dtype)
    if needs_copy or 0 in x.shape + layer.shape:
        return None
    channels_last = is_channels_last(x.shape, x.strides, len(layer.sweeps))
    strides = x.strides, weight.strides, bias.strides[0] if bias else None
    layouts = *strides, (layer.strides(channels_last), 0)
    allocate = layer.allocator(device, channels_last)

    def call(table: Table, inv_scale: Any, x: Array, weight: Array, bias: Array = None) -> Array:
        arguments = gpu.describe_call(device, x, weight, bias, table, problem.scales(inv_scale))
        y = allocate()
        gpu.prepared_step(device, problem, terms, *layouts)(arguments, y)
        return y

    return call
