"""`volterra_convolve`, and the gradient of a `Model`."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from cuconv._base.boundary import Boundary
from cuconv._base.checks import as_count
from cuconv._interop.torch_tensors import numpy_dtype, tensor_dtype
from cuconv._planning.run import run
from cuconv._volterra import api, gradient
from cuconv._volterra.kernels import check_list, check_order
from cuconv._volterra.op import MODEL_MODES, MODES, ModelSeries
from cuconv._volterra.problem import as_axis, output_bounds, result_dtype
from cuconv._volterra.series import Kind
from cuconv.torch._arguments import as_operands
from cuconv.torch._derivatives import Differentiable, Gradients
from cuconv.torch._extension import extend
from cuconv.torch._operator import Operator
from cuconv.torch._signals import operand_gradient


def volterra_convolve(
    x: Tensor,
    kernels: Sequence[Any],
    mode: str = "full",
    *,
    band: int | None = None,
    axis: int = -1,
) -> Tensor:
    """`cuconv.volterra_convolve`, with gradients for `x` and each of the `kernels`.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import volterra_convolve
    >>> square = torch.zeros(2, 2, requires_grad=True)
    >>> volterra_convolve(torch.tensor([1.0, 3.0]), [None, None, square], "causal").sum().backward()
    >>> square.grad
    tensor([[10.,  3.],
            [ 3.,  1.]])
    """
    check_list(kernels)
    operands = as_operands("volterra_convolve", x, *kernels)
    orders = [order for order, kernel in enumerate(kernels) if kernel is not None]
    for order, kernel in zip(orders, operands[1:], strict=True):
        check_order(order, tuple(kernel.shape))
    band = band if band is None or isinstance(band, int) else as_count("band", band)
    axis = axis if isinstance(axis, int) else as_count("axis", axis, least=None)
    return _SERIES(operands, mode, band, axis)


def _by_order(kernels: Sequence[Tensor]) -> list[Tensor | None]:
    """An operator takes only the kernels that exist. Each one's axes tell its order."""
    found = {kernel.ndim: kernel for kernel in kernels}
    return [found.get(order) for order in range(max(found, default=0) + 1)]


def _memory(kernels: Sequence[Tensor]) -> Any:
    return reduce(torch.sym_max, [n for kernel in kernels for n in kernel.shape], 1)


def _forward(operands: Sequence[Tensor], mode: str, band: int | None, axis: int) -> Tensor:
    x, *kernels = operands
    y: Tensor = api.volterra_convolve(x, _by_order(kernels), mode, band=band, axis=axis)
    return y


def _fake(operands: Sequence[Tensor], mode: str, band: int | None, axis: int) -> Tensor:
    (x, *kernels), shape = operands, list(operands[0].shape)
    axis = as_axis(axis, tuple(shape))
    start, stop = output_bounds(mode, MODES, shape[axis], (_memory(kernels) - 1, 0))
    shape[axis] = stop - start
    dtype = result_dtype(numpy_dtype(x.dtype), any(kernel.is_complex() for kernel in kernels))
    return x.new_empty(shape, dtype=tensor_dtype(dtype))


def _backward(
    g: Tensor,
    operands: Sequence[Tensor],
    wanted: Sequence[bool],
    mode: str,
    band: int | None,
    axis: int,
) -> Gradients:
    if not g.numel():
        return [operand.new_zeros(operand.shape) for operand in operands]
    (x, *kernels), axis, memory = operands, axis % g.ndim, _memory(operands[1:])
    band = min(band or memory, memory)
    outputs = range(*output_bounds(mode, MODES, x.shape[axis], (memory - 1, 0)))
    sought = _by_order([k for k, w in zip(kernels, wanted[1:], strict=True) if w])
    shapes = tuple(None if kernel is None else tuple(kernel.shape) for kernel in sought)
    sums = gradient.kernel_gradients(g, x, shapes, band, axis, outputs) if any(wanted[1:]) else ()
    dx = _samples_gradient(g, x, kernels, band, axis, outputs) if wanted[0] else None
    return dx, *(sums[k.ndim] if w else None for k, w in zip(kernels, wanted[1:], strict=True))


def _samples_gradient(
    g: Tensor, x: Tensor, kernels: Sequence[Tensor], band: int, axis: int, outputs: range
) -> Tensor:
    """The derivative of an output by the sample at one lag is a series of one order less."""
    dtype = torch.promote_types(g.dtype, torch.float32)
    g, n = g.to(dtype), x.shape[axis]
    dx = x.new_zeros(x.shape, dtype=dtype)
    kernels = [kernel.to(dtype) for kernel in kernels if kernel.numel() and x.numel()]
    for linear in (kernel for kernel in kernels if kernel.ndim == 1):
        taps = linear.reshape([-1 if other == axis else 1 for other in range(x.ndim)])
        firsts = [outputs.start if other == axis else None for other in range(x.ndim)]
        dx += operand_gradient(g, taps, x.shape, firsts, "auto")

    derivatives = [_derivative(kernel, band) for kernel in kernels if kernel.ndim > 1]
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    for lag in range(max(map(len, derivatives), default=0)):
        series = _by_order([each[lag] for each in derivatives if lag < len(each)])
        slopes = api.volterra_convolve(x, series, band=band, axis=axis)
        start, stop = max(lag, outputs.start), min(n + lag, outputs.stop, slopes.shape[axis])
        if (count := stop - start) > 0:
            factors = (
                g.narrow(axis, start - outputs.start, count),
                slopes.narrow(axis, start, count),
            )
            dx.narrow(axis, start - lag, count).addcmul_(factors[0], factors[1].conj())
    return dx


def _derivative(kernel: Tensor, band: int) -> Tensor:
    """Item l is the kernel of the products that are left once a factor at lag l is taken out."""
    kernel = kernel.permute(sorted(range(kernel.ndim), key=lambda axis: -kernel.shape[axis]))
    if band < len(kernel):
        lags = [torch.arange(n, device=kernel.device) for n in kernel.shape]
        grids = torch.meshgrid(*lags, indexing="ij")
        kernel = kernel.where(reduce(torch.maximum, grids) - reduce(torch.minimum, grids) < band, 0)
    derivative = kernel.new_zeros(len(kernel), *kernel.shape[:-1])
    for axis in range(kernel.ndim):
        moved = kernel.movedim(axis, 0)
        derivative[tuple(map(slice, moved.shape))] += moved
    return derivative


def _model_forward(operands: Sequence[Tensor], model: ModelSeries, mode: str, axis: int) -> Tensor:
    y: Tensor = run(model, (mode, axis), operands)
    return y


def _model_backward(
    g: Tensor,
    operands: Sequence[Tensor],
    wanted: Sequence[bool],
    model: ModelSeries,
    mode: str,
    axis: int,
) -> Gradients:
    """Each distinct factor gets g times the derivative by it, which is a model too."""
    x = operands[0].to(torch.promote_types(operands[0].dtype, torch.float32))
    past, future = model.series.span
    n, dx = x.shape[axis], x.new_zeros(x.shape, dtype=torch.promote_types(x.dtype, g.dtype))
    first, end = output_bounds(mode, MODEL_MODES, n, (past, future))
    padded = extend(x, axis % x.ndim, future, past, Boundary.ZERO)
    for kind, lag, derivative in model.derivatives if g.numel() else ():
        start = max(lag, first)
        if (count := min(n + lag, end) - start) > 0:
            slopes = run(derivative, ("causal", axis), (padded,)).narrow(
                axis, start + future, count
            )
            share = g.narrow(axis, start - first, count) * slopes.conj()
            if kind is Kind.MAGNITUDE:
                share = share.real * x.narrow(axis, start - lag, count).sgn()
            dx.narrow(axis, start - lag, count).add_(
                share.conj() if kind is Kind.CONJUGATE else share
            )
    return [dx]


MODELS = Differentiable(_model_forward, _model_backward)
_SERIES = Operator(
    "volterra_convolve", "str mode, int? band, int axis", Differentiable(_forward, _backward), _fake
)
