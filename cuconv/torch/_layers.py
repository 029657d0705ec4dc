"""`conv_nd` and `conv_transpose_nd`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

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
from cuconv.torch._epilogue import apart, arrays_of
from cuconv.torch._extension import extend, fold
from cuconv.torch._operator import Gradients, Operator, is_eager, records_graph

# `padding` is a name such as "same", or None for `before` and `after`.
PLACEMENT = "int[] stride, str? padding, int[] before, int[] after, int[] dilation, int groups"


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
    if is_eager(operands):
        settings = stride, padding, 0, dilation, groups, padding_mode, precision, activation
        return _eager(_CONV, operands, checked_options(False, *settings), residual)
    placement = as_placement(stride, padding, dilation, groups)
    options = *placement, [0], padding_mode, precision
    return apart(lambda plain: _CONV.dispatch(plain, *options), operands, activation, residual)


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
    if is_eager(operands):
        settings = stride, padding, output_padding, dilation, groups, "zeros", precision, activation
        return _eager(_CONV_TRANSPOSE, operands, checked_options(True, *settings), residual)
    placement = as_placement(stride, as_list("padding", padding), dilation, groups)
    options = *placement, as_list("output_padding", output_padding), "zeros", precision
    return apart(
        lambda plain: _CONV_TRANSPOSE.dispatch(plain, *options), operands, activation, residual
    )


def _eager(operator: Operator, operands: list[Tensor], options: Options, residual: Any) -> Tensor:
    if not options.activation and residual is None:
        return operator.eager(operands, options)
    if not records_graph(operands):
        y: Tensor = run(LAYER, options, arrays_of(operands, residual))
        return y
    plain, activation = options._replace(activation=IDENTITY), options.activation
    return apart(lambda others: operator.eager(others, plain), operands, activation, residual)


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
    return checked_options(transposed, *sizes, from_list(dilation), groups, padding_mode, precision)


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
    first, padded, extensions = problem.channel_axis + 1, x, []
    axes = zip(problem.sweeps, weight.shape[2:], problem.placements, strict=True)
    for axis, (sweep, taps, (stride, dilation, before)) in enumerate(axes, first):
        after = max((sweep.m - 1) * stride + (taps - 1) * dilation + 1 - before - sweep.n, 0)
        extensions.append((axis, before, after, problem.boundary))
        padded = extend(padded, *extensions[-1])
    plain = options._replace(padding=0, padding_mode="zeros")
    dx, dw, db = gradient.gradients(g, padded, weight, plain, wanted)
    if dx is None:
        return None, dw, db
    for extension in extensions:
        dx = fold(dx, *extension)
    return gradient_like(x, (x, weight)).copy_(dx), dw, db


def _read(transposed: bool, *options: Any) -> tuple[Options]:
    return (options_of(transposed, *options),)


def _forward(operands: Sequence[Tensor], options: Options) -> Tensor:
    y: Tensor = run(LAYER, options, arrays_of(operands))
    return y


def _fake(transposed: bool, operands: Sequence[Tensor], *options: Any) -> Tensor:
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


_CONV, _CONV_TRANSPOSE = (
    Operator(
        name,
        f"{PLACEMENT}, int[] output_padding, str padding_mode, str precision",
        _forward,
        partial(_fake, transposed),
        _backward,
        gradient_like,
        partial(_read, transposed),
    )
    for name, transposed in [("conv_nd", False), ("conv_transpose_nd", True)]
)
