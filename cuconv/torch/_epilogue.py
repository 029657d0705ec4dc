"""A layer's residual and activation as PyTorch's own operators.

An activation's derivative needs the sums, so a pass that records a graph keeps these apart from the
layer. So does a compiled one, since the compiler may fuse them with their neighbours.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cuconv._primitives.activation import Activation, as_activation
from cuconv._primitives.epilogue import check_residual
from cuconv.torch._arguments import tensor_spec


def apart(
    layer: Callable[[list[Tensor]], Tensor], operands: list[Tensor], activation: Any, residual: Any
) -> Tensor:
    """Run a plain layer, and then the epilogue. Any residual is the last of the operands."""
    if activation is None and residual is None:
        return layer(operands)
    checked = as_activation(activation)
    # The compiler cannot trace NumPy's dtypes, so only a faulty call reaches the shared checks.
    if not operands[0].is_floating_point():
        checked.check(tensor_spec(operands[0]).dtype)
    y = layer(operands if residual is None else operands[:-1])
    if residual is not None:
        if operands[-1].shape != y.shape or operands[-1].dtype != y.dtype:
            check_residual(tensor_spec(operands[-1]), tensor_spec(y))
        y = y + operands[-1]
    return activated(y, checked)


def activated(y: Tensor, activation: Activation) -> Tensor:
    name, slope = activation
    if name == "leaky_relu":
        return torch.nn.functional.leaky_relu(y, slope)
    return getattr(torch.nn.functional, name)(y) if activation else y


def arrays_of(operands: Sequence[Tensor], residual: Any = None) -> tuple[Tensor | None, ...]:
    """The input, the weights, the bias and the residual, each in its place."""
    if residual is None:
        return (*operands, None, None)[:4]
    return *(*operands[:-1], None)[:3], operands[-1]
