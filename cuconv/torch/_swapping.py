"""Copies a model and swaps the classes of its layers, or says which layer would be left out."""

import copy
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.utils import parametrize

Model = TypeVar("Model", bound=nn.Module)

CONVOLUTION = r"conv[123]d|_?convolution"


def modules_of(model: Any) -> dict[str, nn.Module]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module; got a {type(model).__name__}.")
    return dict(model.named_modules(remove_duplicate=False))


def hides(module: nn.Module, operators: str) -> bool:
    """Whether it is a recorded program that calls an operator whose name matches these."""
    pattern = re.compile(rf"(^|aten::)({operators})\b")
    if isinstance(module, torch.jit.ScriptModule):
        return hasattr(module, "forward") and bool(pattern.search(str(module.inlined_graph)))
    if isinstance(graph := getattr(module, "graph", None), torch.fx.Graph):
        calls = (node.target for node in graph.nodes if node.op == "call_function")
        return any(pattern.search(getattr(call, "__name__", "")) for call in calls)
    return False


def check_plain(name: str, layer: Any, kinds: Mapping[type, type], remedy: str) -> None:
    """The `remedy` is another way out than to change the layer."""
    if (kind := parametrize.type_before_parametrizations(layer)) not in kinds:
        known = sorted(each.__name__ for each in kinds if each.__module__.startswith("torch."))
        raise TypeError(
            f"layer {name!r} cannot be converted: it is a {kind.__name__}, and not a plain "
            f"{', '.join(known[:-1])} or {known[-1]}. Replace it with one, or {remedy}."
        )
    if patched := sorted({"forward", "_conv_forward"} & vars(layer).keys()):
        raise TypeError(
            f"layer {name!r} cannot be converted: its {patched[0]} has been replaced, as hook "
            f"libraries do. Convert the model first, or {remedy}."
        )


def swapped(model: Model, names: Iterable[str], kinds: Mapping[type, type]) -> Model:
    """A copy in which each of these layers has the class that `kinds` gives for its own."""
    # A hook such as weight_norm's leaves a weight with a history, which cannot be copied.
    values = (value for module in model.modules() for value in vars(module).values())
    computed = [each for each in values if isinstance(each, torch.Tensor) and not each.is_leaf]
    converted = copy.deepcopy(model, {id(each): each.detach().clone() for each in computed})
    for name in names:
        _check_copied(model, converted, name)
        layer = converted.get_submodule(name)
        kind = kinds[parametrize.type_before_parametrizations(layer)]
        if parametrize.is_parametrized(layer):  # Its class is its own, and computes the weights.
            kind = type(type(layer).__name__, (kind,), dict(vars(type(layer))))
        layer.__class__ = kind
    return converted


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
