"""`use_lookup_table`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from cuconv._interop.torch_tensors import numpy_dtype
from cuconv._lut.scales import as_scales, check_scales
from cuconv._lut.table import LookupTable, names_for
from cuconv.torch import _modules
from cuconv.torch._fused import FusedConv
from cuconv.torch._lut import run_layer
from cuconv.torch._swapping import CONVOLUTION, Model, check_plain, hides, modules_of, swapped


class _LookupConv(nn.modules.conv._ConvNd):
    """A layer's own parameters, options and hooks, with another `forward`."""

    table: LookupTable
    inv_scale: tuple[float, float | Tensor]

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            pads = self._reversed_padding_repeated_twice
            input, padding = nn.functional.pad(input, pads, self.padding_mode), (0,)
        return run_layer(self, input, self.weight, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, table={self.table}"  # type: ignore[no-untyped-call]


class LookupConv1d(_LookupConv, nn.Conv1d):
    __module__ = "cuconv.torch"


class LookupConv2d(_LookupConv, nn.Conv2d):
    __module__ = "cuconv.torch"


class LookupConv3d(_LookupConv, nn.Conv3d):
    __module__ = "cuconv.torch"


class LookupLinear(nn.Linear):
    """A linear layer is a convolution of one tap, whose positions are the input's rows."""

    __module__ = "cuconv.torch"
    table: LookupTable
    inv_scale: tuple[float, float | Tensor]

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, input.shape[-1], 1)
        y = run_layer(self, rows, self.weight[..., None], 1, 0, 1, 1)
        return y.reshape(*input.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, table={self.table}"


_CONVOLUTIONS: dict[type, type] = {
    **dict.fromkeys([nn.Conv1d, _modules.Conv1d, LookupConv1d], LookupConv1d),
    **dict.fromkeys([nn.Conv2d, _modules.Conv2d, LookupConv2d], LookupConv2d),
    **dict.fromkeys([nn.Conv3d, _modules.Conv3d, LookupConv3d], LookupConv3d),
}
_WITH_LINEAR = _CONVOLUTIONS | dict.fromkeys([nn.Linear, LookupLinear], LookupLinear)


def use_lookup_table(
    model: Model,
    table: Any,
    *,
    encoding: str | tuple[str, str] | None,
    inv_scale: Any,
    linear: bool = False,
) -> Model:
    """A copy of `model` whose ``Conv1d``, ``Conv2d`` and ``Conv3d`` layers go through `lut_conv`.

    Parameters
    ----------
    model : torch.nn.Module
        It is not changed. The copy has the same ``state_dict`` keys, and can be trained.
    table, encoding
        As for `lut_conv`. A raw table is analysed once, and all layers share it.
    inv_scale : float, pair, or dict of those
        As for `lut_conv`. A dict has one for each name of ``model.named_modules()`` that is to be
        converted, and the other layers stay as they are. `calibrate` makes such a dict.
    linear : bool
        Whether ``Linear`` layers go through the table too.

    Raises
    ------
    TypeError, ValueError
        Naming a layer that cannot be converted, such as a scripted one, or one with a `forward` of
        its own.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import use_lookup_table
    >>> model = torch.nn.Sequential(torch.nn.Conv1d(1, 1, 1, bias=False), torch.nn.ReLU())
    >>> model.load_state_dict({"0.weight": torch.tensor([[[3.0]]])})
    <All keys matched successfully>
    >>> table = [[0, 0, 0, 0], [0, 1, 2, 3], [0, 2, 4, 6], [0, 3, 6, 7]]
    >>> approximate = use_lookup_table(model, table, encoding="unsigned", inv_scale=1)
    >>> approximate(torch.tensor([[1.0, 2.0, 3.0]])).tolist()
    [[3.0, 6.0, 7.0]]
    """
    modules = modules_of(model)
    if not isinstance(inv_scale, Mapping):
        inv_scale = dict.fromkeys(layers_to_convert(modules, linear), inv_scale)
    scales = {n: _checked(n, checked_layer(n, modules, linear), v) for n, v in inv_scale.items()}
    if isinstance(table, LookupTable):
        names_for(table, encoding)
    else:
        table = LookupTable(table, encoding)  # type: ignore[arg-type]

    converted = swapped(model, scales, _WITH_LINEAR)
    for name, pair in scales.items():
        layer: Any = converted.get_submodule(name)
        layer.table, layer.inv_scale = table, pair
    for module in converted.modules():
        if linear and isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0  # Its fast path would pass its linear layers by.
    return converted


def layers_to_convert(modules: Mapping[str, nn.Module], linear: bool) -> list[str]:
    """Those that would otherwise stay exact, whether they can be converted or not."""
    kinds = *(_WITH_LINEAR if linear else _CONVOLUTIONS), _modules.ConvNd, FusedConv
    operators = CONVOLUTION + "|linear" * linear
    names = [n for n, each in modules.items() if isinstance(each, kinds) or hides(each, operators)]
    if not names:
        raise ValueError(
            "model has no Conv1d, Conv2d or Conv3d layer to convert. Linear ones need linear=True."
        )
    return names


def checked_layer(name: str, modules: Mapping[str, nn.Module], linear: bool) -> Any:
    layer: Any = modules.get(name)
    if layer is None:
        raise ValueError(f"inv_scale names {name!r}, which is not in model.named_modules().")
    is_left_out = isinstance(layer, nn.Linear) and not linear
    remedy = "pass linear=True" if is_left_out else "give inv_scale as a dict without it"
    check_plain(name, layer, _WITH_LINEAR if linear else _CONVOLUTIONS, remedy)
    if not layer.weight.is_floating_point():
        raise TypeError(f"layer {name!r} cannot be converted: its dtype is {layer.weight.dtype}.")
    return layer


def _checked(name: str, layer: Any, inv_scale: Any) -> tuple[float, float | Tensor]:
    dtype = numpy_dtype(layer.weight.dtype)
    try:
        struct, by_channel, facts = as_scales(inv_scale)
        check_scales(
            facts, None if by_channel is None else by_channel.spec, dtype, dtype, len(layer.weight)
        )
    except (TypeError, ValueError) as error:
        raise type(error)(f"layer {name!r} cannot be converted: {error}") from None
    x, weight = struct.fields.values()
    return x, weight if by_channel is None else torch.tensor(by_channel.host, device="cpu")
