"""The public layer functions. They follow torch.nn.functional; docs/layers.md has the details."""

from collections.abc import Sequence
from typing import Any

from cuconv._base.checks import PerAxis
from cuconv._base.spec import Array
from cuconv._interop.exchange import untraced
from cuconv._layers.op import LAYER
from cuconv._layers.problem import checked_options
from cuconv._planning.run import run


@untraced
def conv_nd(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: str | int | Sequence[PerAxis] = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_mode: str = "zeros",
    precision: str = "fp32",
    activation: str | tuple[str, float] | None = None,
    residual: Any = None,
    out: Array | None = None,
) -> Array:
    """Apply a convolutional layer over 1 to 6 spatial axes, as PyTorch's ``conv2d`` does over 2.

    Within each group, with `i` and `j` running over all spatial axes::

        y[b, o, i] = bias[o] + sum_{c, j} weight[o, c, j] * x[b, c, i*stride + j*dilation - padding]

    Parameters
    ----------
    x : array_like
        ``(batch, in_channels, *size)``, or the same without the batch axis.
    weight : array_like
        ``(out_channels, in_channels // groups, *kernel)``, of the dtype of `x`. int8 and uint8 may
        mix.
    bias : array_like, optional
        ``(out_channels,)``, of the result's dtype.
    stride, dilation : int or sequence of int
        One for all spatial axes, or one for each.
    padding : int, sequence or {"valid", "same", "causal"}
        On both sides. An item of a sequence may be a pair ``(before, after)``. "same" gives
        ``ceil(size / stride)`` outputs, and "causal" pads by ``dilation * (kernel - 1)`` before.
    groups : int
        The channels are cut into this many independent layers.
    padding_mode : {"zeros", "reflect", "replicate", "circular"}
    precision : {"fp32", "tf32"}
        "tf32" lets a GPU round float32 operands to 11 bits. Other dtypes ignore it.
    activation : {"relu", "silu", "gelu", ("leaky_relu", slope)}, optional
        Applied to each output last, for real floats. "gelu" is the form with erf.
    residual : array_like, optional
        Added before the activation. It has the result's shape and dtype.
    out : array, optional
        Receives the result.

    Returns
    -------
    array
        ``(batch, out_channels, *outputs)``, on the GPU if any argument is, and channels-last in
        memory if `x` is. It has the operands' dtype, or int32 for 8-bit integers.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.conv_nd([[1.0, 2.0, 4.0, 8.0]], [[[-1.0, 1.0]]], padding="causal")
    array([[1., 1., 2., 4.]])
    """
    options = checked_options(
        False, stride, padding, 0, dilation, groups, padding_mode, precision, activation
    )
    return run(LAYER, options, (x, weight, bias, residual), out)


@untraced
def conv_transpose_nd(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    precision: str = "fp32",
    activation: str | tuple[str, float] | None = None,
    residual: Any = None,
    out: Array | None = None,
) -> Array:
    """Apply a transposed layer over 1 to 6 spatial axes: the adjoint of `conv_nd`, plus a bias.

    Within each group, each sample adds its share to the outputs under the kernel::

        y[b, o, i*stride + j*dilation - padding] += x[b, c, i] * weight[c, o, j]

    Parameters
    ----------
    x, bias, stride, groups, dilation, precision, activation, residual, out
        As for `conv_nd`.
    weight : array_like
        ``(in_channels, out_channels // groups, *kernel)``.
    padding : int or sequence of int
        Outputs dropped from both ends of an axis.
    output_padding : int or sequence of int
        Outputs added at the far end. It must be less than the stride or the dilation.

    Returns
    -------
    array
        As for `conv_nd`, with ``(size - 1) * stride + dilation * (kernel - 1) + 1 - 2 * padding +
        output_padding`` outputs along an axis.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.conv_transpose_nd([[2.0, 4.0]], [[[0.5, 1.0, 0.5]]], stride=2)
    array([[1., 2., 3., 4., 2.]])
    """
    options = checked_options(
        True, stride, padding, output_padding, dilation, groups, "zeros", precision, activation
    )
    return run(LAYER, options, (x, weight, bias, residual), out)
