"""Makes a function and its gradients into a pair of PyTorch's custom operators."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cuconv._interop.torch_tensors import PLAIN_TYPES, check_untransformed, may_be_transformed
from cuconv.torch._derivatives import Call, Differentiable, spread, unchanged


def _dense_like(operand: Tensor, operands: Sequence[Tensor]) -> Tensor:
    return operand.new_empty(operand.shape)


class Operator:
    """The operators `cuconv::name` and `cuconv::name_backward`. `options` is part of their schemas.

    `read` turns those into what `function` takes. `fake` gives an empty tensor like the result, and
    `gradient_like(operand, operands)` one like a gradient. The compiler's own CUDA graphs refuse an
    operator whose first call keeps some of PyTorch's memory, so few `can_be_captured`.
    """

    def __init__(
        self,
        name: str,
        options: str,
        function: Differentiable,
        fake: Callable[..., Tensor],
        gradient_like: Callable[[Tensor, Sequence[Tensor]], Tensor] = _dense_like,
        read: Callable[..., tuple[Any, ...]] = unchanged,
        can_be_captured: bool = False,
    ) -> None:
        self._function, self._read = function, read

        def define(name: str, schema: str, function: Callable[..., Any]) -> Any:
            tags = () if can_be_captured else (torch.Tag.cudagraph_unsafe,)
            return torch.library.custom_op(
                f"cuconv::{name}", function, mutates_args=(), schema=schema, tags=tags
            )

        def forward(operands: list[Tensor], *rest: Any) -> Tensor:
            return function.forward(operands, *read(*rest))

        def backward(g: Tensor, operands: list[Tensor], wanted: list[bool], *rest: Any) -> Any:
            with torch.no_grad():
                found = Call(function, read(*rest)).gradients(g, operands, wanted)
            return [each for each in found if each is not None]

        def backward_fake(g: Tensor, operands: list[Tensor], wanted: list[bool], *_: Any) -> Any:
            return [gradient_like(t, operands) for t, w in zip(operands, wanted, strict=True) if w]

        operator = define(name, f"(Tensor[] operands, {options}) -> Tensor", forward)
        operator.register_fake(fake)
        operator.register_autograd(self._differentiate, setup_context=_save)
        schema = f"(Tensor g, Tensor[] operands, bool[] wanted, {options}) -> Tensor[]"
        self._backward_operator = define(f"{name}_backward", schema, backward)
        self._backward_operator.register_fake(backward_fake)
        self.dispatch: Callable[..., Tensor] = getattr(torch.ops.cuconv, name).default

    def __call__(self, operands: list[Tensor], *options: Any) -> Tensor:
        """An eager call passes the operator by, whose dispatch takes longer than many layers."""
        if is_eager(operands):
            return self._function(operands, *self._read(*options))
        return self.dispatch(operands, *options)

    def _differentiate(self, context: Any, g: Tensor) -> tuple[Any, ...]:
        wanted, saved = list(context.needs_input_grad[0]), context.saved_tensors
        operands, tensors = list(saved[: len(wanted)]), saved[len(wanted) :]
        pairs = zip(tensors, context.options, strict=True)
        options = [option if tensor is None else tensor for tensor, option in pairs]
        if torch.is_grad_enabled() or may_be_transformed():  # The gradients have derivatives too.
            found = Call(self._function, self._read(*options)).gradients(g, operands, wanted)
        else:
            found = spread(self._backward_operator(g, operands, wanted, *options), wanted)
        # PyTorch takes an empty list among the options for one of tensors.
        others: list[Any] = [[] if option == [] else None for option in context.options]
        return found, *others


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    operands, *options = inputs
    ctx.save_for_backward(*operands, *(o if isinstance(o, Tensor) else None for o in options))
    ctx.options = [None if isinstance(option, Tensor) else option for option in options]


def is_eager(operands: list[Tensor]) -> bool:
    """Whether no compiler, tracer, mode or subclass of tensors has to see the operator."""
    is_plain = not torch.compiler.is_compiling() and PLAIN_TYPES.issuperset(map(type, operands))
    if may_be_transformed():
        if is_plain:
            return True
        for operand in operands:  # An operator would silently drop a tangent.
            check_untransformed("an operand", operand)
    if not is_plain:
        return False
    is_observed = torch.overrides.has_torch_function(operands) or torch.jit.is_tracing()
    return not (is_observed or torch._C._len_torch_dispatch_stack() or operands[0].is_meta)
