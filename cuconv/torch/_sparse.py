"""`sparse_conv`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cuconv._base.checks import as_count
from cuconv._interop.handles import target_of
from cuconv._primitives.activation import IDENTITY, Activation, as_activation
from cuconv._sparse.gradient import weight_gradient
from cuconv._sparse.kernel_map import KernelMap, check_map
from cuconv._sparse.op import SparseLayer
from cuconv.torch._arguments import as_operands, autocast
from cuconv.torch._derivatives import Differentiable, Gradients, needs_derivatives, unchanged
from cuconv.torch._epilogue import apart, arrays_of
from cuconv.torch._layers import resolved
from cuconv.torch._operator import Operator, is_eager


def sparse_conv(
    features: Tensor,
    weights: Tensor,
    kmap: KernelMap,
    *,
    bias: Tensor | None = None,
    flip: bool = False,
    method: str = "auto",
    parallel: int = 4,
    precision: str = "fp32",
    activation: str | tuple[str, float] | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`cuconv.sparse_conv`, with gradients for `features`, `weights`, `bias` and `residual`.

    Examples
    --------
    >>> import cuconv, torch
    >>> from cuconv.torch import sparse_conv
    >>> kmap = cuconv.sparse_kernel_map(torch.tensor([[0], [1], [5]]), 3)
    >>> weights = torch.zeros(3, 1, 1, requires_grad=True)
    >>> sparse_conv(torch.tensor([[1.0], [2.0], [4.0]]), weights, kmap).sum().backward()
    >>> weights.grad.ravel()
    tensor([1., 7., 2.])
    """
    check_map(kmap)
    operands = autocast(as_operands("sparse_conv", features, weights, bias, residual))
    parallel = parallel if isinstance(parallel, int) else as_count("parallel", parallel)
    options = bool(flip), method, parallel, precision
    if is_eager(operands):
        return eager(operands, kmap._op, options, as_activation(activation), residual)
    settings = torch.from_numpy(kmap._handle), kmap._outputs, *options
    return apart(lambda plain: _SPARSE.dispatch(plain, *settings), operands, activation, residual)


def eager(
    operands: list[Tensor], layer: SparseLayer, options: Any, activation: Activation, residual: Any
) -> Tensor:
    if not needs_derivatives(operands):
        flip, method, parallel, precision = options
        arrays = arrays_of(operands, residual)
        return _run(layer, arrays, flip, method, parallel, precision, activation)
    return apart(lambda plain: _LAYERS(plain, layer, *options), operands, activation, residual)


def _read(handle: Tensor, outputs: int, *options: Any) -> tuple[Any, ...]:
    return target_of(int(handle)), *options


def _forward(operands: Sequence[Tensor], layer: SparseLayer, *options: Any) -> Tensor:
    return _run(layer, arrays_of(operands), *options)


def _run(
    layer: SparseLayer,
    arrays: Any,
    flip: bool,
    method: str,
    parallel: int,
    precision: str,
    activation: Activation = IDENTITY,
) -> Tensor:
    if layer.map.device and arrays[0].is_cpu:
        raise ValueError(
            f"kmap is on {layer.map.device}, but features is on the CPU. Move it there."
        )
    settings = flip, method, resolved(precision), as_count("parallel", parallel), activation
    y: Tensor = layer(settings, arrays)
    return y


def _fake(operands: Sequence[Tensor], handle: Tensor, outputs: int, *options: Any) -> Tensor:
    return operands[0].new_empty((outputs, operands[1].shape[-1]))


def _backward(
    g: Tensor,
    operands: Sequence[Tensor],
    wanted: Sequence[bool],
    layer: SparseLayer,
    *options: Any,
) -> Gradients:
    (x, weights, *_), (flip, *others) = operands, options
    dx = dw = None
    if wanted[0]:  # A symmetric map saves making the transposed one, which waits.
        back, flips = (layer, not flip) if layer.map.is_symmetric else (layer.transposed(), flip)
        dx = _run(back, arrays_of([g, weights.swapaxes(-1, -2)]), flips, *others)
    if wanted[1]:
        dw = weight_gradient(g, x, layer.map, flip, resolved(options[-1]) == "tf32").reshape(
            weights.shape
        )
    return dx, dw, g.sum(0) if len(wanted) > 2 and wanted[2] else None


_LAYERS = Differentiable(_forward, _backward, unchanged)
_SPARSE = Operator(
    "sparse_conv",
    "Tensor handle, SymInt outputs, bool flip, str method, int parallel, str precision",
    _LAYERS,
    _fake,
    read=_read,
)
