"""`lut_conv`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cuconv._base.checks import PerAxis
from cuconv._interop.arrays import check_plain
from cuconv._interop.handles import target_of
from cuconv._interop.torch_tensors import TORCH, numpy_dtype, tensor_dtype
from cuconv._layers.problem import Options, checked_options, outline
from cuconv._lut.encoding import Encoding, product_dtype
from cuconv._lut.op import LookupLayer, run_on_raw_table
from cuconv._lut.problem import as_layer, result_dtype
from cuconv._lut.scales import as_pair
from cuconv._lut.table import LookupTable, names_for
from cuconv.torch._arguments import as_operands, tensor_spec
from cuconv.torch._derivatives import Differentiable, Gradients
from cuconv.torch._layers import (
    PLACEMENT,
    as_placement,
    empty_like_layer,
    gradient_like,
    layer_gradients,
    options_of,
)
from cuconv.torch._operator import Operator, is_eager


def lut_conv(
    x: Tensor,
    weight: Tensor,
    table: Any,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: str | int | Sequence[PerAxis] = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    encoding: str | tuple[str, str] | None = None,
    inv_scale: Any = None,
) -> Tensor:
    """`cuconv.lut_conv`, with straight-through gradients for `x`, `weight` and `bias`.

    They are those of `conv_nd` at the dequantised operands, and zero where an operand was clamped.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import lut_conv
    >>> table = torch.tensor([[0, 0, 0, 0], [0, 1, 2, 3], [0, 2, 4, 6], [0, 3, 6, 7]])
    >>> x = torch.tensor([[0.5, 1.4, 9.0]], requires_grad=True)
    >>> y = lut_conv(x, torch.tensor([[[1.4]]]), table, encoding="unsigned", inv_scale=2)
    >>> y.sum().backward()
    >>> y.tolist(), x.grad.tolist()
    ([[0.75, 1.75, 1.75]], [[1.5, 1.5, 0.0]])
    """
    operands, names = as_operands("lut_conv", x, weight, bias), names_for(table, encoding)
    scales, is_analysed = _as_scales(inv_scale), isinstance(table, LookupTable)
    if isinstance(table, Tensor):
        TORCH.check_constant("table", table)
    elif not is_analysed:
        check_plain("table", table)
        table = torch.as_tensor(np.array(table), device="cpu")
    if is_eager(operands):
        options = _options(stride, padding, dilation, groups)
        return LOOKUPS(operands, table._op if is_analysed else table, options, names, scales)

    x_scale, of_weight = scales or (None, None)
    of_weights = (None, of_weight) if isinstance(of_weight, Tensor) else (of_weight, None)
    given = torch.from_numpy(table._handle) if is_analysed else table
    coding = is_analysed, *(names or (None, None)), x_scale, *of_weights
    placement = as_placement(stride, padding, dilation, groups)
    return _LOOKUP.dispatch(operands, given, *coding, *placement)


def run_layer(layer: Any, x: Tensor, weight: Tensor, *placement: Any) -> Tensor:
    """`lut_conv` for a converted module, whose arguments have been checked as far as they can."""
    table, operands = layer.table, as_operands("lut_conv", x, weight, layer.bias)
    if not is_eager(operands):
        return lut_conv(x, weight, table, layer.bias, *placement, inv_scale=layer.inv_scale)
    options = _known_options(*placement)
    return LOOKUPS(operands, table._op, options, table._names, _as_scales(layer.inv_scale))


def _options(stride: Any, padding: Any, dilation: Any, groups: Any) -> Options:
    return checked_options(False, stride, padding, 0, dilation, groups, "zeros", "fp32")


_known_options = lru_cache(maxsize=256)(_options)


def _as_scales(inv_scale: Any) -> tuple[float, float | Tensor] | None:
    """The scale of x; and that of the weights, or one for each output channel."""
    if inv_scale is None:
        return None
    x, weight = as_pair(inv_scale)
    _check_constant(x)
    _check_constant(weight)
    if isinstance(weight, int | float):
        return float(x), float(weight)
    if not isinstance(weight, Tensor):
        weight = torch.tensor(weight, dtype=torch.float64, device="cpu")
    return float(x), weight


def _check_constant(scale: Any) -> None:
    if isinstance(scale, Tensor):
        TORCH.check_constant("inv_scale", scale)
    elif isinstance(scale, list | tuple):
        for each in scale:
            _check_constant(each)


def _layer_options(*placement: Any) -> Options:
    options: tuple[Any, ...] = *placement, [0], "zeros", "fp32"
    return options_of(False, *options)


def _read(
    table: Tensor,
    is_analysed: bool,
    x_encoding: str | None,
    weight_encoding: str | None,
    x_scale: float | None,
    weight_scale: float | None,
    channel_scales: Tensor | None,
    *placement: Any,
) -> tuple[Any, ...]:
    of_weight = weight_scale if channel_scales is None else channel_scales
    return (
        target_of(int(table)) if is_analysed else table,
        _layer_options(*placement),
        None if x_encoding is None else (x_encoding, weight_encoding),
        None if x_scale is None else (x_scale, of_weight),
    )


def _forward(operands: Sequence[Tensor], table: LookupLayer | Tensor, *options: Any) -> Tensor:
    x, weight, bias = (*operands, None)[:3]
    if isinstance(table, LookupLayer):
        y: Tensor = table((x, weight, None, bias), *options)
    elif operands[0].is_cpu and not table.is_cpu:
        raise ValueError(f"table is on {table.device}, but x is on the CPU. Move one of them.")
    else:
        y = run_on_raw_table(x, weight, table, bias, options, None)
    return y


def _fake(operands: Sequence[Tensor], *options: Any) -> Tensor:
    (x, weight, *bias), settings = operands, _layer_options(*options[7:])
    specs = tensor_spec(x), tensor_spec(weight), tensor_spec(bias[0]) if bias else None
    shape = outline(*as_layer(*specs), settings).shape
    dtype = tensor_dtype(result_dtype(numpy_dtype(x.dtype)))
    return empty_like_layer(x, weight.ndim - 2, shape, dtype)


def _backward(
    g: Tensor,
    operands: Sequence[Tensor],
    wanted: Sequence[bool],
    table: LookupLayer | Tensor,
    options: Options,
    names: tuple[str, str],
    scales: tuple[float, float | Tensor],
) -> Gradients:
    side = len(table.entries if isinstance(table, LookupLayer) else table)
    x, weight = operands[:2]
    of_x, of_weight = scales
    if isinstance(of_weight, Tensor):
        of_weight = of_weight.to(weight.device).reshape(-1, *[1] * (weight.ndim - 1))
    x_values, x_clamped = _dequantised(x, Encoding(names[0], side), of_x)
    weight_values, weight_clamped = _dequantised(weight, Encoding(names[1], side), of_weight)
    dtype = torch.promote_types(x.dtype, weight.dtype)
    values = (
        gradient_like(like, operands).to(dtype).copy_(each)
        for like, each in ((x, x_values), (weight, weight_values))
    )
    dx, dw, db = layer_gradients(g.to(dtype), next(values), next(values), wanted, options)
    for gradient, clamped in (dx, x_clamped), (dw, weight_clamped):
        if gradient is not None:
            gradient.masked_fill_(clamped, 0)
    return dx, dw, db


def _dequantised(operand: Tensor, encoding: Encoding, scale: Any) -> tuple[Tensor, Tensor]:
    """The values that the table saw, and where those were clamped. See `Encoding.quantise`."""
    dtype = tensor_dtype(product_dtype(numpy_dtype(operand.dtype)))
    scale = scale.to(dtype) if isinstance(scale, Tensor) else scale
    steps = (operand.to(dtype) * scale).nan_to_num_(nan=torch.nan)
    steps = steps.trunc() + (2 * steps.frac()).trunc_()
    clamped = (steps < encoding.least) | (steps > encoding.greatest)
    return steps.clamp(encoding.least, encoding.greatest) / scale, clamped


LOOKUPS = Differentiable(_forward, _backward)
_LOOKUP = Operator(
    "lut_conv",
    "Tensor table, bool is_analysed, str? x_encoding, str? weight_encoding, float? x_scale, "
    f"float? weight_scale, Tensor? channel_scales, {PLACEMENT}",
    LOOKUPS,
    _fake,
    gradient_like,
    _read,
)
