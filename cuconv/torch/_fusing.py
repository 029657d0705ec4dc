"""Traces a converted model, and folds what follows each layer into a `FusedConv`."""

import operator
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from cuconv._primitives.activation import IDENTITY, Activation
from cuconv.torch._fused import FusedConv
from cuconv.torch._modules import CONVERTED, settings_of

_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
_IDLE = nn.Identity, nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d  # In eval mode.
_SUMS = operator.add, torch.add, "add"
_SUMS_IN_PLACE = operator.iadd, "add_"
_ACTIVATIONS: dict[Any, str] = {
    **dict.fromkeys([nn.ReLU, functional.relu, torch.relu, torch.relu_, "relu", "relu_"], "relu"),
    **dict.fromkeys([nn.LeakyReLU, functional.leaky_relu], "leaky_relu"),
    **dict.fromkeys([nn.SiLU, functional.silu], "silu"),
    **dict.fromkeys([nn.GELU, functional.gelu], "gelu"),
}


def _in_place(function: Callable[..., Any]) -> Callable[[fx.Proxy, Any], Any]:
    return lambda self, other: self.tracer.create_proxy(
        "call_function", function, (self, other), {}
    )


class _Proxy(fx.Proxy):
    """torch.fx would record `a += b` as `a + b`, and so miss the change in a's other names."""

    __iadd__, __isub__, __imul__, __itruediv__ = map(
        _in_place, (operator.iadd, operator.isub, operator.imul, operator.itruediv)
    )


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        is_ours = isinstance(m, (FusedConv, *CONVERTED))
        return is_ours or super().is_leaf_module(m, module_qualified_name)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)


def fused(model: nn.Module, operators: str) -> fx.GraphModule:
    """`operators` matches the names of PyTorch's own convolutions, of which none may be left."""
    if isinstance(model, tuple(CONVERTED)):
        model = nn.Sequential(model).eval()
    advice = "Convert it without fuse, or fuse its traceable parts one by one."
    if _has_hooks(model):
        raise ValueError(f"fuse=True would drop the hooks of the model itself. {advice}")
    try:
        traced = fx.GraphModule(model, _Tracer().trace(model), type(model).__name__)
    except Exception as error:  # A model's own code may raise anything when it meets a proxy.
        raise ValueError(
            f"fuse=True cannot trace the model with torch.fx: {error}. {advice}"
        ) from error
    for node in list(traced.graph.nodes):
        if node.op == "call_function" and re.fullmatch(operators, node.target.__name__):
            raise TypeError(
                f"the call {node.name!r} of torch's {node.target.__name__} cannot be converted, "
                "since it is no module. Make it one, or leave fuse out."
            )
        if type(_module_of(traced, node)) in _IDLE and len(node.args) == 1:
            node.replace_all_uses_with(node.args[0])
            traced.graph.erase_node(node)
    for node in [each for each in traced.graph.nodes if _is_layer(traced, each)]:
        _fuse(traced, node)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced.eval()


def _has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def _module_of(traced: fx.GraphModule, node: fx.Node | None) -> Any:
    """The module that the node calls, unless that has hooks, which must still see their values."""
    if node is None or node.op != "call_module" or node.kwargs:
        return None
    module = traced.get_submodule(str(node.target))
    return None if _has_hooks(module) else module


def _is_layer(traced: fx.GraphModule, node: fx.Node) -> bool:
    return isinstance(_module_of(traced, node), tuple(CONVERTED)) and len(node.args) == 1


@torch.no_grad()
def _fuse(traced: fx.GraphModule, node: fx.Node) -> None:
    layer = _module_of(traced, node)
    weight, bias, residual = layer.weight.detach(), layer.bias, list[fx.Node]()

    def follower() -> Any:
        """The only reader of the layer's result, if nothing runs between the two."""
        return node.next if list(node.users) == [node.next] else None

    def absorb() -> None:
        absorbed = node.next
        absorbed.replace_all_uses_with(node)
        traced.graph.erase_node(absorbed)

    if _can_fold(norm := _module_of(traced, follower()), layer):
        weight, bias = _folded(layer, norm)
        absorb()
    if (other := _other_term(traced, follower(), node)) is not None:
        residual.append(other)
        absorb()
    if activation := _activation_of(traced, follower()):
        absorb()
    name = f"fused_{node.name}"
    bias = None if bias is None else bias.detach().clone()
    traced.add_submodule(name, FusedConv(weight.clone(), bias, settings_of(layer), activation))
    node.target, node.args = name, (*node.args, *residual)


def _can_fold(norm: Any, layer: Any) -> bool:
    has_statistics = type(norm) in _NORMS and norm.running_mean is not None
    return has_statistics and norm.num_features == layer.out_channels


def _folded(layer: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """The weights and the bias, rounded once."""
    gain = (norm.running_var.double() + norm.eps).rsqrt()
    gain = gain if norm.weight is None else gain * norm.weight
    bias = gain * ((0 if layer.bias is None else layer.bias.double()) - norm.running_mean.double())
    bias = bias if norm.bias is None else bias + norm.bias
    weight = layer.weight.unflatten(0, (layer.groups, -1))
    channels = (1, -1) if layer.transposed else (-1, 1)
    weight = weight * gain.view(layer.groups, *channels, *[1] * (weight.ndim - 3))
    return weight.flatten(0, 1).to(layer.weight.dtype), bias.to(layer.weight.dtype)


def _other_term(traced: fx.GraphModule, node: fx.Node | None, own: fx.Node) -> fx.Node | None:
    """What the node adds to `own`, unless it also overwrites that where the model could tell."""
    if node is None or node.op == "call_module" or node.kwargs or len(node.args) != 2:
        return None
    is_first = node.args[0] is own
    other = node.args[is_first]
    if not isinstance(other, fx.Node) or other is own:
        return None
    if node.target not in _SUMS_IN_PLACE:
        return other if node.target in _SUMS else None
    # A sum in place has its first term's dtype, and a layer's result has no other name.
    dtype, maker = _module_of(traced, own).weight.dtype, _module_of(traced, other)
    is_spare = isinstance(maker, FusedConv) and len(other.users) == 1
    return other if is_first or (is_spare and maker.weight.dtype == dtype) else None


def _activation_of(traced: fx.GraphModule, node: fx.Node | None) -> Activation:
    if node is None or len(node.args) != 1:
        return IDENTITY
    module = _module_of(traced, node)
    name = _ACTIVATIONS.get(type(module) if node.op == "call_module" else node.target)
    options = node.kwargs if module is None else vars(module)
    if name is None or options.get("approximate", "none") != "none":
        return IDENTITY
    slope = options.get("negative_slope", 0.01 * (name == "leaky_relu"))
    return Activation(name, float(slope)) if isinstance(slope, int | float) else IDENTITY
