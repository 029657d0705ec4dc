"""`use_lookup_table`."""

import copy
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from cuconv._interop.torch_tensors import numpy_dtype
from cuconv._lut.scales import as_scales, check_scales
from cuconv._lut.table import LookupTable, names_for
from cuconv.torch._lut import run_layer

Model = TypeVar("Model", bound=nn.Module)


class _LookupConv(nn.modules.conv._ConvNd):
    """A layer's own parameters, options and hooks, with another `forward`."""

    table: LookupTable
    inv_scale: tuple[float, float | Tensor]

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            pads = self._reversed_padding_repeated_twice
            input, padding = nn.functional.pad(input, pads, self.padding_mode), (0,)
        return run_layer(self, input, padding)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, table={self.table}"  # type: ignore[no-untyped-call]


class LookupConv1d(_LookupConv, nn.Conv1d):
    __module__ = "cuconv.torch"


class LookupConv2d(_LookupConv, nn.Conv2d):
    __module__ = "cuconv.torch"


class LookupConv3d(_LookupConv, nn.Conv3d):
    __module__ = "cuconv.torch"


_CONVERTED: dict[type, type] = {
    nn.Conv1d: LookupConv1d,
    nn.Conv2d: LookupConv2d,
    nn.Conv3d: LookupConv3d,
}
_CONVERTED |= {kind: kind for kind in _CONVERTED.values()}
_OPERATOR = re.compile(r"(^|aten::)(conv[123]d|_?convolution)\b")


def use_lookup_table(
    model: Model, table: Any, *, encoding: str | tuple[str, str] | None, inv_scale: Any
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
        converted, and the other layers stay as they are.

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
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module; got a {type(model).__name__}.")
    modules = dict(model.named_modules(remove_duplicate=False))
    if not isinstance(inv_scale, Mapping):
        layers = (name for name, each in modules.items() if _convolves(each))
        if not (inv_scale := dict.fromkeys(layers, inv_scale)):
            raise ValueError("model has no Conv1d, Conv2d or Conv3d layer to convert.")
    scales = {name: _checked(name, modules.get(name), value) for name, value in inv_scale.items()}
    if isinstance(table, LookupTable):
        names_for(table, encoding)
    else:
        table = LookupTable(table, encoding)  # type: ignore[arg-type]

    converted = copy.deepcopy(model)
    for name, pair in scales.items():
        _check_copied(model, converted, name)
        layer: Any = converted.get_submodule(name)
        layer.__class__ = _CONVERTED[type(layer)]
        layer.table, layer.inv_scale = table, pair
    return converted


def _convolves(module: nn.Module) -> bool:
    """Whether it is a layer to convert, or a recorded program that holds one."""
    if isinstance(module, torch.jit.ScriptModule):
        return hasattr(module, "forward") and bool(_OPERATOR.search(str(module.inlined_graph)))
    if isinstance(graph := getattr(module, "graph", None), torch.fx.Graph):
        calls = (node.target for node in graph.nodes if node.op == "call_function")
        return any(_OPERATOR.search(getattr(call, "__name__", "")) for call in calls)
    return isinstance(module, tuple(_CONVERTED))


def _check_copied(model: nn.Module, converted: nn.Module, name: str) -> None:
    """A function that was set as a `forward` is not copied, and goes on calling `model`."""
    parts = name.split(".")
    for parent in (".".join(parts[:count]) for count in range(len(parts))):
        original, copied = (
            vars(m.get_submodule(parent)).get("forward") for m in (model, converted)
        )
        if original is not None and original is copied:
            raise TypeError(
                f"layer {name!r} cannot be converted: the forward of {parent or 'the model'} has "
                "been replaced by a function that a copy would share. Convert the model first."
            )


def _checked(name: str, layer: Any, inv_scale: Any) -> tuple[float, float | Tensor]:
    """The scales of a layer that can be converted."""
    if layer is None:
        raise ValueError(f"inv_scale names {name!r}, which is not in model.named_modules().")
    if type(layer) not in _CONVERTED:
        raise TypeError(
            f"layer {name!r} cannot be converted: it is a {type(layer).__name__}, and not a plain "
            "Conv1d, Conv2d or Conv3d. Replace it with one, or give inv_scale as a dict without it."
        )
    if patched := sorted({"forward", "_conv_forward"} & vars(layer).keys()):
        raise TypeError(
            f"layer {name!r} cannot be converted: its {patched[0]} has been replaced, as hook "
            "libraries do. Convert the model first, or give inv_scale as a dict without it."
        )
    if not layer.weight.is_floating_point():
        raise TypeError(f"layer {name!r} cannot be converted: its dtype is {layer.weight.dtype}.")
    dtype = numpy_dtype(layer.weight.dtype)
    try:
        struct, by_channel, facts = as_scales(inv_scale)
        check_scales(
            facts, None if by_channel is None else by_channel.spec, dtype, dtype, layer.out_channels
        )
    except (TypeError, ValueError) as error:
        raise type(error)(f"layer {name!r} cannot be converted: {error}") from None
    x, weight = struct.fields.values()
    return x, weight if by_channel is None else torch.tensor(by_channel.host, device="cpu")
