"""Puts a call's arguments in the forms that an operator's schema has. The compiler traces this.

The operator itself checks them, so that errors are those of the function of the same name.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cuconv._base.checks import COUNT_LIMIT, as_integers
from cuconv._base.spec import ArraySpec
from cuconv._interop.arrays import check_plain
from cuconv._interop.torch_tensors import numpy_dtype


def as_operands(name: str, first: Any, *others: Any) -> list[Tensor]:
    """The operands that are not None, as tensors on the first GPU that any is on."""
    given = [first, *[each for each in others if each is not None]]
    for each in given:
        if not (isinstance(each, Tensor) and each.is_cuda):
            return _together(name, given)
    return given


def _together(name: str, given: list[Any]) -> list[Tensor]:
    tensors = [each for each in given if isinstance(each, Tensor)]
    if not tensors:
        kind = type(given[0]).__name__
        raise TypeError(f"cuconv.torch.{name} needs a tensor; got a {kind}. Use cuconv.{name}.")
    gpus = [each for each in tensors if not each.is_cpu]
    if len(tensors) == len(given) and len(gpus) in (0, len(given)):
        return tensors
    lead = (gpus or tensors)[0]
    return [_beside(each, lead) for each in given]


def _beside(value: Any, lead: Tensor) -> Tensor:
    """Python's numbers have no dtype of their own, and take the lead's if that holds them."""
    if isinstance(value, Tensor):
        return value.to(lead.device) if value.is_cpu else value
    if not isinstance(value, int | float | complex | list | tuple):
        check_plain("an operand", value)
        return torch.as_tensor(np.array(value), device=lead.device)
    if isinstance(value, list | tuple) and not _is_literal(value):
        items = [_beside(item, lead) for item in value]  # Their gradients pass through the stack.
        return torch.stack([_in_dtype_of(lead, item) for item in items])
    tensor = torch.tensor(value, device=lead.device)
    if _holds(lead, tensor):
        return torch.tensor(value, dtype=lead.dtype, device=lead.device)
    return tensor


def _is_literal(value: Any) -> bool:
    """Whether this is a number, or nested lists of numbers."""
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return isinstance(value, int | float | complex | np.generic)


def _holds(lead: Tensor, other: Tensor) -> bool:
    return lead.is_complex() or (lead.is_floating_point() and not other.is_complex())


def _in_dtype_of(lead: Tensor, item: Tensor) -> Tensor:
    return item.to(lead.dtype) if _holds(lead, item) else item


def autocast_dtype(lead: Tensor) -> torch.dtype | None:
    kind = "cuda" if lead.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def autocast(operands: list[Tensor]) -> list[Tensor]:
    """As PyTorch converts the operands of its own convolutions."""
    if (dtype := autocast_dtype(operands[0])) is None:
        return operands
    return [
        t.to(dtype=dtype)
        if t.dtype is not dtype and t.is_floating_point() and t.itemsize < 8
        else t
        for t in operands
    ]


def as_list(name: str, value: Any) -> list[int]:
    """An int, or a sequence of them."""
    if isinstance(value, int):
        return [value]
    if isinstance(value, tuple | list) and all(isinstance(item, int) for item in value):
        return list(value)
    return as_list(name, as_integers(name, value, -COUNT_LIMIT))


def from_list(values: list[int]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def tensor_spec(tensor: Tensor) -> ArraySpec:
    """A tensor's shape and dtype, for checks. Its sizes may be symbolic."""
    return ArraySpec(tuple(tensor.shape), numpy_dtype(tensor.dtype))
