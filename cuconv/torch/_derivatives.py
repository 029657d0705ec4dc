"""Gives a function of tensors its derivatives, from its forward and its backward pass.

A convolution is linear in its samples and in its weights. So its tangent is the forward pass on
tangents, and the derivatives of its backward pass are those two passes again, to any order.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import attrgetter
from typing import Any, TypeAlias

import torch
from torch import Tensor

from cuconv._interop.torch_tensors import may_be_transformed

Gradients: TypeAlias = Sequence[Tensor | None]
MappedAxes: TypeAlias = Sequence[int | None]  # The axis of each operand that vmap runs over.

_needs_gradient = attrgetter("requires_grad")


def unchanged(*options: Any) -> tuple[Any, ...]:
    return options


class Differentiable:
    """`forward(operands, *options)` gives the result. `backward(g, operands, wanted, *options)`
    gives at least the wanted gradients, in any dtype.

    With `homogeneous`, the operands are samples, any weights and any bias, and the result is linear
    in each. That function takes a fill value out of the options. Without it there are only first
    derivatives. `batched(call, operands, axes)` may spare vmap its loop, or return None.
    """

    def __init__(
        self,
        forward: Callable[..., Tensor],
        backward: Callable[..., Gradients],
        homogeneous: Callable[..., tuple[Any, ...]] | None = None,
        batched: Callable[["Call", Sequence[Tensor], MappedAxes], Tensor | None] | None = None,
    ) -> None:
        self.forward, self.backward = forward, backward
        self.homogeneous, self.batched = homogeneous, batched

    def __call__(self, operands: Sequence[Tensor], *options: Any) -> Tensor:
        return Call(self, options)(operands)


class Call:
    """A function with its options, which are hidden from the transforms of torch.func."""

    __slots__ = ("function", "options")

    def __init__(self, function: Differentiable, options: tuple[Any, ...]) -> None:
        self.function, self.options = function, options

    def __call__(self, operands: Sequence[Tensor]) -> Tensor:
        if needs_derivatives(operands):
            return self.recorded(operands)
        return self.function.forward(operands, *self.options)

    def recorded(self, operands: Sequence[Tensor]) -> Tensor:
        """The result, for a caller who knows that it `needs_derivatives`."""
        if may_be_transformed():
            result: Tensor = _Forward.apply(self, *operands)  # type: ignore[no-untyped-call]
            return result
        return _record(self, *map(torch._C._functorch.unwrap_if_dead, operands))

    def gradients(self, g: Tensor, operands: Sequence[Tensor], wanted: Sequence[bool]) -> Gradients:
        """Each wanted one in its operand's dtype, and None for the others."""
        if needs_derivatives([g, *operands]) and any(wanted):
            return spread(_Backward.apply(self, tuple(wanted), g, *operands), wanted)  # type: ignore[no-untyped-call]
        found = self.function.backward(g, operands, wanted, *self.options)
        return [
            _converted(gradient, operand.dtype) if is_wanted and gradient is not None else None
            for gradient, operand, is_wanted in zip(found, operands, wanted, strict=False)
        ]

    @property
    def linear(self) -> "Call":
        if self.function.homogeneous is None:
            raise NotImplementedError(
                "Volterra series and lookup layers have first derivatives only, and this pass "
                "needs a tangent or differentiates a gradient. Use one backward pass."
            )
        return Call(self.function, self.function.homogeneous(*self.options))

    def tangent(self, operands: Sequence[Tensor], tangents: Gradients) -> Tensor | None:
        """The change of the result, where None stands for an operand that does not change."""
        linear, (of_x, of_weight, of_bias) = self.linear, (*tangents, None, None)[:3]
        terms = [(linear, [of_x, *operands[1:2]])] if of_x is not None else []
        terms += [(self, [operands[0], of_weight])] if of_weight is not None else []
        if of_bias is not None:
            terms = terms or [(self, list(map(torch.zeros_like, operands[:2])))]
            terms[0][1].append(of_bias)
        return _total([call(arguments) for call, arguments in terms])

    def crossed(
        self, g: Tensor, operands: Sequence[Tensor], changes: Gradients, wanted: Sequence[bool]
    ) -> Gradients:
        """The gradients with the changes in the operands' place. The samples' gradient depends on
        the weights alone, and theirs on the samples alone.
        """
        linear, found = self.linear, [None] * len(operands)
        if len(operands) < 2:
            return found
        pair = [
            t if change is None else change
            for t, change in zip(operands[:2], changes, strict=False)
        ]
        needed = wanted[0] and changes[1] is not None, wanted[1] and changes[0] is not None
        return [*linear.gradients(g, pair, needed), *found[2:]] if any(needed) else found

    def second_derivatives(
        self, g: Tensor, operands: Sequence[Tensor], cotangents: Gradients, wanted: Sequence[bool]
    ) -> Gradients:
        """The gradients of `gradients`, by g and then by each operand."""
        of_g = self.tangent(operands, cotangents) if wanted[0] else None
        return of_g, *self.crossed(g, operands, cotangents, wanted[1:])


def needs_derivatives(operands: Sequence[Tensor]) -> bool:
    return (torch.is_grad_enabled() and any(map(_needs_gradient, operands))) or (
        torch._C._are_functorch_transforms_active()
        or (may_be_transformed() and torch._C._is_fwd_grad_enabled())
    )


class _Recorded(torch.autograd.Function):
    """`_Forward` without the transforms, whose `setup_context` takes longer than many layers."""

    @staticmethod
    def forward(context: Any, call: Call, *operands: Tensor) -> Tensor:
        context.call = call
        context.save_for_backward(*operands)
        return call.function.forward(operands, *call.options)

    @staticmethod
    def backward(context: Any, g: Tensor | None) -> Gradients:
        wanted = context.needs_input_grad[1:]
        if g is None:
            return (None,) * (1 + len(wanted))
        return None, *context.call.gradients(g, context.saved_tensors, wanted)


# `Function.apply` is a slow Python wrapper for torch.func's transforms, so this is the C++ method
# that it wraps. A caller unwraps the tensors of finished transforms, as the wrapper would.
_record: Callable[..., Tensor] = super(torch.autograd.Function, _Recorded).apply


class _Forward(_Recorded):
    @staticmethod
    def forward(call: Call, *operands: Tensor) -> Tensor:  # type: ignore[override]
        return call.function.forward(operands, *call.options)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        context.call = inputs[0]
        _save(context, inputs[1:])

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Tensor | None) -> Any:
        return context.call.tangent(context.saved_tensors, tangents)

    @staticmethod
    def vmap(info: Any, axes: MappedAxes, call: Call, *operands: Tensor) -> tuple[Tensor, int]:
        batched = call.function.batched
        if not batched or (result := batched(call, operands, axes[1:])) is None:
            result = torch.stack(list(map(call, _members(operands, axes[1:], info.batch_size))))
        return result, 0


class _Backward(torch.autograd.Function):
    """The wanted gradients, in a pass that may itself be differentiated."""

    @staticmethod
    def forward(call: Call, wanted: tuple[bool, ...], g: Tensor, *operands: Tensor) -> Any:
        return tuple(each for each in call.gradients(g, operands, wanted) if each is not None)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        context.call, context.wanted = inputs[:2]
        _save(context, inputs[2:])

    @staticmethod
    def backward(context: Any, *cotangents: Tensor | None) -> Gradients:
        (g, *operands), needed = context.saved_tensors, context.needs_input_grad[2:]
        changes = spread(cotangents, context.wanted)
        return None, None, *context.call.second_derivatives(g, operands, changes, needed)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        (g, *operands), call, wanted = context.saved_tensors, context.call, context.wanted
        parts = [call.crossed(g, operands, tangents[3:], wanted)]
        if tangents[2] is not None:
            parts.append(call.gradients(tangents[2], operands, wanted))
        totals = [_total(each) for each in zip(*parts, strict=True)]
        return tuple(
            torch.zeros_like(operand) if total is None else total
            for total, operand, is_wanted in zip(totals, operands, wanted, strict=True)
            if is_wanted
        )

    @staticmethod
    def vmap(info: Any, axes: Any, call: Call, wanted: tuple[bool, ...], *tensors: Tensor) -> Any:
        members = _members(tensors, axes[2:], info.batch_size)
        found = zip(*(call.gradients(g, rest, wanted) for g, *rest in members), strict=True)
        stacks = tuple(torch.stack(each) for each in found if each[0] is not None)
        return stacks, (0,) * len(stacks)


def _save(context: Any, tensors: Sequence[Tensor]) -> None:
    context.set_materialize_grads(False)
    context.save_for_backward(*tensors)
    context.save_for_forward(*tensors)


def spread(values: Gradients, wanted: Sequence[bool]) -> Gradients:
    remaining = iter(values)
    return [next(remaining) if is_wanted else None for is_wanted in wanted]


def _total(terms: Gradients) -> Tensor | None:
    present = [term for term in terms if term is not None]
    return reduce(torch.add, present) if present else None


def _members(tensors: Sequence[Tensor], axes: MappedAxes, count: int) -> list[tuple[Tensor, ...]]:
    pairs = zip(tensors, axes, strict=True)
    return list(zip(*([t] * count if a is None else t.unbind(a) for t, a in pairs), strict=True))


def _converted(gradient: Tensor, dtype: torch.dtype) -> Tensor:
    if gradient.dtype is dtype:
        return gradient
    if gradient.is_complex() and not dtype.is_complex:
        gradient = gradient.real.clone(memory_format=torch.contiguous_format)
    return gradient.to(dtype)
