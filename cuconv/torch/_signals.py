"""`convolve` and `correlate`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from cuconv._base.boundary import Boundary
from cuconv._interop.torch_tensors import tensor_dtype
from cuconv._planning.run import run
from cuconv._signal import gradient
from cuconv._signal.api import Axes
from cuconv._signal.op import CONVOLUTION, as_options
from cuconv._signal.problem import (
    Function,
    Problem,
    as_fill,
    places_of_taps,
)
from cuconv.torch._arguments import as_list, as_operands, tensor_spec
from cuconv.torch._derivatives import Call, Differentiable, Gradients, MappedAxes
from cuconv.torch._extension import extend, fold
from cuconv.torch._operator import Operator

# The weight-gradient GEMM beats `correlate` at these taps (2^24 float32 samples, H200).
_SUMMED_TAPS = range(128, 513)
_SHORT_ROW = 1024
# The sum of spectra beats it at these, and later takes too many pieces.
_SPECTRAL_TAPS = range(64, 2**14 + 1)


def convolve(
    in1: Tensor,
    in2: Tensor,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
) -> Tensor:
    """`cuconv.convolve`, with gradients for `in1` and `in2`.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import convolve
    >>> taps = torch.zeros(2, requires_grad=True)
    >>> convolve(torch.tensor([1.0, 2.0, 4.0]), taps, "valid").sum().backward()
    >>> taps.grad
    tensor([6., 3.])
    """
    options = _as_options(mode, method, axes, boundary, fillvalue, None)
    return _CONVOLVE(signal_operands("convolve", in1, in2, options[2]), *options)


def correlate(
    in1: Tensor,
    in2: Tensor,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    max_lag: int | Sequence[int] | None = None,
) -> Tensor:
    """`cuconv.correlate`, with gradients for `in1` and `in2`.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import correlate
    >>> x = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
    >>> correlate(x, x, max_lag=0).backward()
    >>> x.grad
    tensor([2., 4., 8.])
    """
    options = _as_options(mode, method, axes, boundary, fillvalue, max_lag)
    return _CORRELATE(signal_operands("correlate", in1, in2, options[2]), *options)


def signal_operands(name: str, in1: Any, in2: Any, axes: Sequence[int] | None) -> list[Tensor]:
    x, h = as_operands(name, in1, in2)
    places = places_of_taps(x.shape, h.shape, axes)
    return [x, h if places is None else h.permute(places[0])[places[1]]]


def _as_options(
    mode: str, method: str, axes: Any, boundary: str, fillvalue: Any, max_lag: Any
) -> tuple[Any, ...]:
    if not isinstance(fillvalue, int | float | complex):
        fillvalue = as_fill(fillvalue, boundary)
    axes = None if axes is None else as_list("axes", axes)
    lags = None if max_lag is None else as_list("max_lag", max_lag)
    return mode, method, axes, boundary, fillvalue, lags, not isinstance(max_lag, tuple | list)


def _read(
    function: Function,
    mode: str,
    method: str,
    axes: list[int] | None,
    boundary: str,
    fillvalue: Any,
    lags: list[int] | None,
    is_one_lag: bool,
) -> tuple[Any, ...]:
    """An operator's options as those of `CONVOLUTION`."""
    max_lag = lags[0] if lags and is_one_lag and len(lags) == 1 else lags
    return as_options(function, mode, method, axes, boundary, fillvalue, max_lag)


def _without_fill(*options: Any) -> tuple[Any, ...]:
    return *options[:5], 0, *options[6:-1], int


def _forward(operands: Sequence[Tensor], *options: Any) -> Tensor:
    y: Tensor = run(CONVOLUTION, options, operands)
    return y.contiguous()


def _problem(operands: Sequence[Tensor], options: tuple[Any, ...]) -> Problem:
    """The sizes may be symbolic."""
    return CONVOLUTION.check(options, None, *map(tensor_spec, operands))[0]


def _fake(function: Function, operands: Sequence[Tensor], *options: Any) -> Tensor:
    problem = _problem(operands, _read(function, *options))
    return operands[0].new_empty(problem.shape, dtype=tensor_dtype(problem.dtype))


def _backward(
    g: Tensor, operands: Sequence[Tensor], wanted: Sequence[bool], *options: Any
) -> Gradients:
    if not (g.numel() and all(operand.numel() for operand in operands)):
        return [operand.new_zeros(operand.shape) for operand in operands]
    problem = _problem(operands, options)
    (flipped, extensions, firsts), boundary = gradient.Frame.of(problem), problem.boundary
    if boundary > Boundary.CONSTANT:  # `fold` adds partial sums, which 16 bits may not hold.
        g = _widened(g)
    x, h = (operand.to(g.dtype) for operand in operands)
    if problem.conjugated:
        h = h.flip(flipped).conj()
    for extension in extensions:
        x = extend(x, *extension, boundary, problem.fill.item() if problem.fill else 0)

    dx = dh = None
    if wanted[0]:
        dx = operand_gradient(g, h, x.shape, firsts, problem.method)
        for extension in extensions:
            dx = fold(dx, *extension, boundary)
        dx = dx.contiguous()
    if wanted[1]:
        dh = operand_gradient(g, x, h.shape, firsts, problem.method)
        if problem.conjugated:
            dh = dh.flip(flipped).conj_physical()
        dh = dh.contiguous()
    return dx, dh


def _batched(call: Call, operands: Sequence[Tensor], axes: MappedAxes) -> Tensor | None:
    """vmap's axis becomes one more that is not convolved."""
    function, mode, method, own_axes, *rest = call.options
    x, h = (t[None] if a is None else t.movedim(a, 0) for t, a in zip(operands, axes, strict=True))
    if function not in (Function.CONVOLVE, Function.CORRELATE) or x.ndim != h.ndim or x.ndim < 2:
        return None
    shifted = tuple(a + (a >= 0) for a in (range(x.ndim - 1) if own_axes is None else own_axes))
    return Call(call.function, (function, mode, method, shifted, *rest))([x, h])


def operand_gradient(
    g: Tensor, other: Tensor, shape: Sequence[int], firsts: Sequence[int | None], method: str
) -> Tensor:
    """`sum_i g[i] * conj(other[i + first - j])`, for either operand of a convolution.

    An axis that is not convolved has no first output.
    """
    axes = [axis for axis, first in enumerate(firsts) if first is not None]
    if not axes:
        return (_widened(g) * other.conj()).sum_to_size(shape)
    taps, samples = (math.prod(sizes[axis] for axis in axes) for sizes in (shape, other.shape))
    is_worth_summing = len(axes) == 1 and (taps in _SUMMED_TAPS or samples <= _SHORT_ROW)
    is_batch_summed = any(
        n < m for n, m, first in zip(shape, g.shape, firsts, strict=True) if first is None
    )
    # The weight-gradient GEMM also spares 16-bit operands the copies below.
    is_worth_summing |= g.element_size() == 2 and taps < _SUMMED_TAPS.stop
    # `correlate` would transform an operand that the batch shares only once.
    is_spectral = len(axes) == 1 and taps in _SPECTRAL_TAPS and not g.is_complex()
    is_worth_summing |= is_spectral and (is_batch_summed or other.numel() >= g.numel() // 2)
    is_summed = {"direct": True, "auto": is_worth_summing, "fft": False}[method]
    if g.is_cuda and is_summed and taps <= samples:
        options = tuple(shape), tuple(firsts), method
        found: Tensor = gradient.filter_gradient(g, other.conj(), *options)
        return found

    if is_batch_summed:  # A row's sums may overflow 16 bits where the total does not.
        g, other = _widened(g), _widened(other)
    found, margins = gradient.by_correlation(g, other, shape, firsts, method)
    found = found.sum_to_size([found.shape[a] if a in axes else n for a, n in enumerate(shape)])
    for margin in margins:
        found = extend(found, *margin, Boundary.ZERO)
    return found


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


SIGNALS = Differentiable(_forward, _backward, _without_fill, _batched)
_CONVOLVE, _CORRELATE = (
    Operator(
        function.value,
        "str mode, str method, int[]? axes, str boundary, Scalar fillvalue, "
        "int[]? max_lag, bool is_one_lag",
        SIGNALS,
        partial(_fake, function),
        read=partial(_read, function),
    )
    for function in (Function.CONVOLVE, Function.CORRELATE)
)
