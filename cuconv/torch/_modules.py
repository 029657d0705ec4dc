"""The dense modules: `ConvNd`, `ConvTransposeNd`, and what `convert` makes of PyTorch's."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cuconv._base.checks import PerAxis, as_count, as_integers, per_axis
from cuconv._base.spec import Shape
from cuconv._layers.problem import MAX_RANK, checked_options
from cuconv.torch._arguments import as_operands, autocast
from cuconv.torch._layers import AS_PYTORCH, Settings, layer


def settings_of(module: Any, output_padding: Any = None) -> Settings:
    ends = module.padding, output_padding or module.output_padding
    return (
        module.transposed,
        module.stride,
        *ends,
        module.dilation,
        module.groups,
        module.padding_mode,
    )


def run_layer(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
    return layer(autocast(as_operands("conv_nd", x, weight, bias)), settings, AS_PYTORCH)


def kernel_shape(kernel_size: Any) -> Shape:
    if not (isinstance(kernel_size, tuple | list) and 1 <= len(kernel_size) <= MAX_RANK):
        raise ValueError(
            f"kernel_size must be a tuple of 1 to {MAX_RANK} ints, one for each axis, as in "
            f"(3, 3); got kernel_size={kernel_size!r}."
        )
    shape: Shape = as_integers("kernel_size", kernel_size, 1)
    return shape


class Weighted(nn.Module):
    """A weight and perhaps a bias, which start as those of PyTorch's own layers do."""

    bias: nn.Parameter | None

    def __init__(self, shape: Shape, fan_in: int, biases: int | None, **placing: Any) -> None:
        super().__init__()
        self._bound = 1 / math.sqrt(fan_in)
        self.weight = nn.Parameter(torch.empty(shape, **placing))
        bias = None if biases is None else nn.Parameter(torch.empty(biases, **placing))
        self.register_parameter("bias", bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.weight, self.bias:
            if parameter is not None:
                nn.init.uniform_(parameter, -self._bound, self._bound)


class _Layer(Weighted):
    def __init__(
        self, ins: int, outs: int, kernel_size: Any, settings: Settings, bias: bool, **placing: Any
    ) -> None:
        options, kernel = checked_options(*settings, "fp32"), kernel_shape(kernel_size)
        ins, outs = as_count("in_channels", ins), as_count("out_channels", outs)
        if ins % options.groups or outs % options.groups:
            raise ValueError(
                f"groups={options.groups} must divide in_channels={ins} and out_channels={outs}."
            )
        for name in "stride", "padding", "output_padding", "dilation":
            per_axis(name, getattr(options, name), len(kernel), f"kernel_size is {kernel}")
        first, second = (ins, outs) if options.transposed else (outs, ins)
        shape = first, second // options.groups, *kernel
        super().__init__(shape, math.prod(shape[1:]), outs if bias else None, **placing)
        self.in_channels, self.out_channels, self.kernel_size = ins, outs, kernel
        self.transposed, self.stride, self.padding, self.output_padding = options[:4]
        self.dilation, self.groups, self.padding_mode = options[4:7]

    def forward(self, input: Tensor) -> Tensor:
        return run_layer(input, self.weight, self.bias, settings_of(self))

    def extra_repr(self) -> str:
        usual = {"stride": 1, "padding": 0, "output_padding": 0, "dilation": 1, "groups": 1}
        usual |= {"padding_mode": "zeros"}  # type: ignore[dict-item]
        notes = [f"{k}={getattr(self, k)!r}" for k, v in usual.items() if getattr(self, k) != v]
        shapes = f"{self.in_channels}, {self.out_channels}, {self.kernel_size}"
        return ", ".join([shapes, *notes, *["bias=False"] * (self.bias is None)])


class ConvNd(_Layer):
    """`conv_nd` as a module. The length of `kernel_size` is the number of spatial axes.

    Float32 follows PyTorch's own TF32 setting for convolutions.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch.nn import ConvNd
    >>> ConvNd(2, 5, (3, 3, 3, 3), padding="same")(torch.ones(1, 2, 4, 4, 4, 4)).shape
    torch.Size([1, 5, 4, 4, 4, 4])
    """

    __module__ = "cuconv.torch.nn"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sequence[int],
        stride: PerAxis = 1,
        padding: str | int | Sequence[PerAxis] = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        settings = False, stride, padding, 0, dilation, groups, padding_mode
        shapes = in_channels, out_channels, kernel_size
        super().__init__(*shapes, settings, bias, device=device, dtype=dtype)


class ConvTransposeNd(_Layer):
    """`conv_transpose_nd` as a module, and otherwise as `ConvNd`.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch.nn import ConvTransposeNd
    >>> ConvTransposeNd(2, 5, (4,), stride=2, padding=1)(torch.ones(1, 2, 10)).shape
    torch.Size([1, 5, 20])
    """

    __module__ = "cuconv.torch.nn"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sequence[int],
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerAxis = 1,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        settings = True, stride, padding, output_padding, dilation, groups, "zeros"
        shapes = in_channels, out_channels, kernel_size
        super().__init__(*shapes, settings, bias, device=device, dtype=dtype)


class _Converted(nn.modules.conv._ConvNd):
    """A layer's own parameters, options and hooks, with cuconv's sums."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return run_layer(input, weight, bias, settings_of(self))


class _ConvertedTransposed(nn.modules.conv._ConvTransposeNd):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        sizes: Any = (
            self.stride,
            self.padding,
            self.kernel_size,
            len(self.kernel_size),
            self.dilation,
        )
        extra = tuple(self._output_padding(input, output_size, *sizes))
        return run_layer(input, self.weight, self.bias, settings_of(self, extra))


class Conv1d(_Converted, nn.Conv1d):
    __module__ = "cuconv.torch.nn"


class Conv2d(_Converted, nn.Conv2d):
    __module__ = "cuconv.torch.nn"


class Conv3d(_Converted, nn.Conv3d):
    __module__ = "cuconv.torch.nn"


class ConvTranspose1d(_ConvertedTransposed, nn.ConvTranspose1d):
    __module__ = "cuconv.torch.nn"


class ConvTranspose2d(_ConvertedTransposed, nn.ConvTranspose2d):
    __module__ = "cuconv.torch.nn"


class ConvTranspose3d(_ConvertedTransposed, nn.ConvTranspose3d):
    __module__ = "cuconv.torch.nn"


CONVERTED: dict[type, type] = {
    kind.__bases__[1]: kind
    for kind in (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
}
CONVERTED |= {kind: kind for kind in (*CONVERTED.values(), ConvNd, ConvTransposeNd)}
