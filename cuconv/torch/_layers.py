"""`conv_nd` and `conv_transpose_nd`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from cuconv._base.checks import COUNT_LIMIT, PerAxis, as_count, as_integers
from cuconv._interop.torch_tensors import tensor_dtype
from cuconv._layers import gradient
from cuconv._layers.op import LAYER
from cuconv._layers.problem import (
    Options,
    axis_order,
    checked_options,
    outline,
    result_dtype,
    state_problem,
)
from cuconv._planning.run import run
from cuconv._primitives.activation import IDENTITY
from cuconv.torch._arguments import as_list, as_operands, autocast, from_list, tensor_spec
from cuconv.torch._derivatives import (
    Call,
    Differentiable,
    Gradients,
    MappedAxes,
    needs_derivatives,
    unchanged,
)
from cuconv.torch._epilogue import apart, arrays_of
from cuconv.torch._extension import extend, fold
from cuconv.torch._operator import Operator, is_eager

# `padding` is a name such as "same", or None for `before` and `after`.
PLACEMENT = "int[] stride, str? padding, int[] before, int[] after, int[] dilation, int groups"
SCHEMA = f"{PLACEMENT}, int[] output_padding, str padding_mode, str precision"
# This precision follows PyTorch's own setting at the time of the call, in a compiled graph too.
AS_PYTORCH = "pytorch"

Settings: TypeAlias = tuple[Any, ...]  # The fields of `Options` up to `padding_mode`, unchecked.


def conv_nd(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: str | int | Sequence[PerAxis] = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_mode: str = "zeros",
    precision: str = "fp32",
    activation: str | tuple[str, float] | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`cuconv.conv_nd`, with gradients for `x`, `weight`, `bias` and `residual`.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import conv_nd
    >>> weight = torch.zeros(1, 1, 2, requires_grad=True)
    >>> conv_nd(torch.tensor([[1.0, 2.0, 4.0]]), weight, padding="causal").sum().backward()
    >>> weight.grad
    tensor([[[3., 7.]]])
    """
    operands = autocast(as_operands("conv_nd", x, weight, bias, residual))
    settings = False, stride, padding, 0, dilation, groups, padding_mode
    return layer(operands, settings, precision, activation, residual)


def conv_transpose_nd(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    precision: str = "fp32",
    activation: str | tuple[str, float] | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`cuconv.conv_transpose_nd`, with gradients for `x`, `weight`, `bias` and `residual`.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import conv_transpose_nd
    >>> x = torch.ones(1, 2, requires_grad=True)
    >>> conv_transpose_nd(x, torch.tensor([[[0.5, 1.0, 0.5]]]), stride=2).sum().backward()
    >>> x.grad
    tensor([[2., 2.]])
    """
    operands = autocast(as_operands("conv_transpose_nd", x, weight, bias, residual))
    settings = True, stride, padding, output_padding, dilation, groups, "zeros"
    return layer(operands, settings, precision, activation, residual)


def layer(
    operands: list[Tensor],
    settings: Settings,
    precision: str,
    activation: Any = None,
    residual: Any = None,
) -> Tensor:
    """Any residual is the last of the operands."""
    if is_eager(operands):
        return eager(
            operands, checked_options(*settings, resolved(precision), activation), residual
        )
    operator, options = _CONV_TRANSPOSE if settings[0] else _CONV, as_schema(settings, precision)
    return apart(lambda plain: operator.dispatch(plain, *options), operands, activation, residual)


def eager(operands: list[Tensor], options: Options, residual: Any) -> Tensor:
    if not needs_derivatives(operands):
        y: Tensor = run(LAYER, options, arrays_of(operands, residual))
        return y
    if residual is None and options.activation == IDENTITY:
        return Call(_LAYERS, (options,)).recorded(operands)
    plain, activation = options._replace(activation=IDENTITY), options.activation
    return apart(lambda others: _LAYERS(others, plain), operands, activation, residual)


def resolved(precision: str) -> str:
    if precision != AS_PYTORCH:
        return precision
    return "tf32" if torch._C._get_fp32_precision_getter("cuda", "conv") == "tf32" else "fp32"


def as_schema(settings: Settings, precision: str) -> tuple[Any, ...]:
    """The options in `SCHEMA`."""
    transposed, stride, padding, output_padding, dilation, groups, padding_mode = settings
    padding = as_list("padding", padding) if transposed else padding
    placement = as_placement(stride, padding, dilation, groups)
    return *placement, as_list("output_padding", output_padding), padding_mode, precision


def as_placement(stride: Any, padding: Any, dilation: Any, groups: Any) -> tuple[Any, ...]:
    """The options in `PLACEMENT`."""
    name, pairs = (padding, [[0]]) if isinstance(padding, str) else (None, _pairs(padding))
    before, after = [pair[0] for pair in pairs], [pair[-1] for pair in pairs]
    groups = groups if isinstance(groups, int) else as_count("groups", groups)
    return as_list("stride", stride), name, before, after, as_list("dilation", dilation), groups


def _pairs(padding: Any) -> list[list[int]]:
    if not isinstance(padding, int | tuple | list):
        padding = as_integers("padding", padding, -COUNT_LIMIT, depth=2)
    items = [padding] if isinstance(padding, int) else padding
    if any(isinstance(item, tuple | list) and len(item) != 2 for item in items):
        raise ValueError(f"an item of padding must be an int or (before, after); got {padding}.")
    return [as_list("padding", item) for item in items]


def options_of(
    transposed: bool,
    stride: list[int],
    padding: str | None,
    before: list[int],
    after: list[int],
    dilation: list[int],
    groups: int,
    output_padding: list[int],
    padding_mode: str,
    precision: str,
) -> Options:
    pads = from_list(before) if before == after else tuple(zip(before, after, strict=True))
    sizes = from_list(stride), pads if padding is None else padding, from_list(output_padding)
    others = from_list(dilation), groups, padding_mode, resolved(precision)
    return checked_options(transposed, *sizes, *others)


def empty_like_layer(like: Tensor, rank: int, shape: Any, dtype: torch.dtype) -> Tensor:
    """Channels-last if `like` is, in a layer with so many spatial axes."""
    order = axis_order(tuple(like.shape), like.stride(), rank, len(shape))
    return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)


def gradient_like(operand: Tensor, operands: Sequence[Tensor]) -> Tensor:
    return empty_like_layer(operand, operands[1].ndim - 2, operand.shape, operand.dtype)


def layer_gradients(
    g: Tensor, x: Tensor, weight: Tensor, wanted: Sequence[bool], options: Options
) -> list[Tensor | None]:
    """The gradients by x, weight and bias. `options` are checked."""
    dx = dw = db = None
    flags = wanted[0], wanted[1], len(wanted) > 2 and wanted[2]
    if g.is_complex():
        x, weight = x.conj(), weight.conj()
    if flags[0] or flags[1]:
        find = gradient.gradients if options.padding_mode == "zeros" else _through_extension
        dx, dw, db = find(g, x, weight, options, flags)
    if flags[2] and db is None:
        db = g.sum([axis for axis in range(g.ndim) if axis != g.ndim - weight.ndim + 1])
    return [dx, dw, db]


def _through_extension(
    g: Tensor, x: Tensor, weight: Tensor, options: Options, wanted: gradient.Wanted
) -> gradient.Gradients:
    """The gradients of a layer without padding, on a padded copy of x."""
    problem = state_problem(tensor_spec(x), tensor_spec(weight), None, options)
    padded, extensions = x, list(gradient.extensions_of(problem))
    for extension in extensions:
        padded = extend(padded, *extension, problem.boundary)
    plain = options._replace(padding=0, padding_mode="zeros")
    dx, dw, db = gradient.gradients(g, padded, weight, plain, wanted)
    if dx is None:
        return None, dw, db
    for extension in extensions:
        dx = fold(dx, *extension, problem.boundary)
    return gradient_like(x, (x, weight)).copy_(dx), dw, db


def _read(transposed: bool, *options: Any) -> tuple[Options]:
    return (options_of(transposed, *options),)


def _forward(operands: Sequence[Tensor], options: Options) -> Tensor:
    y: Tensor = run(LAYER, options, arrays_of(operands))
    return y


def fake_layer(transposed: bool, operands: Sequence[Tensor], *options: Any) -> Tensor:
    x, weight, bias = (*map(tensor_spec, operands), None)[:3]
    assert x is not None
    assert weight is not None
    shape = outline(x, weight, bias, options_of(transposed, *options)).shape
    dtype = tensor_dtype(result_dtype(x.dtype))
    return empty_like_layer(operands[0], operands[1].ndim - 2, shape, dtype)


def _backward(
    g: Tensor, operands: Sequence[Tensor], wanted: Sequence[bool], options: Options
) -> Gradients:
    return layer_gradients(g, operands[0], operands[1], wanted, options)


def _batched(call: Call, operands: Sequence[Tensor], axes: MappedAxes) -> Tensor | None:
    """If vmap runs over x alone, its axis joins the batch."""
    (x, *others), (axis, *other_axes) = operands, axes
    if axis is None or any(each is not None for each in other_axes):
        return None
    if (x := x.movedim(axis, 0)).ndim == others[0].ndim:
        return call([x, *others])
    if x.ndim != others[0].ndim + 1:
        return None
    return torch.unflatten(call([x.flatten(0, 1), *others]), 0, x.shape[:2])


_LAYERS = Differentiable(_forward, _backward, unchanged, _batched)
_CONV, _CONV_TRANSPOSE = (
    Operator(
        name,
        SCHEMA,
        _LAYERS,
        partial(fake_layer, transposed),
        gradient_like,
        partial(_read, transposed),
        can_be_captured=True,
    )
    for name, transposed in [("conv_nd", False), ("conv_transpose_nd", True)]
)
