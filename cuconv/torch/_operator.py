"""Makes a function and its gradients into a pair of PyTorch's custom operators."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor

from cuconv._interop.torch_tensors import PLAIN_TYPES, check_untransformed, may_be_transformed

Gradients: TypeAlias = Sequence[Tensor | None]

_needs_gradient = attrgetter("requires_grad")
# A first call keeps tables on the GPU, which the compiler's own CUDA graphs do not allow.
_TAGS = (torch.Tag.cudagraph_unsafe,)


def _dense_like(operand: Tensor, operands: Sequence[Tensor]) -> Tensor:
    return operand.new_empty(operand.shape)


class Operator:
    """The operators `cuconv::name` and `cuconv::name_backward`. `options` is part of their schemas.

    `read` turns those into what `forward`, `backward` and `eager` take.
    `forward(operands, *options)` gives the result, and `fake` an empty tensor like it.
    `backward(g, operands, wanted, *options)` gives at least the wanted gradients, in any dtype,
    each laid out as `gradient_like(operand, operands)` is.
    """

    def __init__(
        self,
        name: str,
        options: str,
        forward: Callable[..., Tensor],
        fake: Callable[..., Tensor],
        backward: Callable[..., Gradients],
        gradient_like: Callable[[Tensor, Sequence[Tensor]], Tensor] = _dense_like,
        read: Callable[..., tuple[Any, ...]] = lambda *options: options,
    ) -> None:
        self.forward, self._backward = forward, backward

        def define(name: str, schema: str, function: Callable[..., Any]) -> Any:
            return torch.library.custom_op(
                f"cuconv::{name}", function, mutates_args=(), schema=schema, tags=_TAGS
            )

        def backward_fake(g: Tensor, operands: list[Tensor], wanted: list[bool], *_: Any) -> Any:
            return [gradient_like(t, operands) for t, w in zip(operands, wanted, strict=True) if w]

        def dense_gradients(
            g: Tensor, operands: list[Tensor], wanted: list[bool], *rest: Any
        ) -> Any:
            return [t for t in self.gradients(g, operands, wanted, *read(*rest)) if t is not None]

        schema = f"(Tensor[] operands, {options}) -> Tensor"
        operator = define(name, schema, lambda operands, *rest: forward(operands, *read(*rest)))
        operator.register_fake(fake)
        operator.register_autograd(self._differentiate, setup_context=_save)
        schema = f"(Tensor g, Tensor[] operands, bool[] wanted, {options}) -> Tensor[]"
        self._backward_operator = define(f"{name}_backward", schema, dense_gradients)
        self._backward_operator.register_fake(backward_fake)
        self.dispatch: Callable[..., Tensor] = getattr(torch.ops.cuconv, name).default

    def __call__(self, operands: list[Tensor], *options: Any) -> Tensor:
        """Call the operator with options that `read` would leave as they are."""
        return (self.eager if is_eager(operands) else self.dispatch)(operands, *options)

    def eager(self, operands: list[Tensor], *options: Any) -> Tensor:
        """Passes the operator by, whose dispatch takes longer than many layers."""
        if records_graph(operands):
            result: Tensor = _Eager.apply(self, options, *operands)  # type: ignore[no-untyped-call]
            return result
        return self.forward(operands, *options)

    def gradients(
        self, g: Tensor, operands: Sequence[Tensor], wanted: Sequence[bool], *options: Any
    ) -> Gradients:
        """Each wanted one in its operand's dtype, and None for the others."""
        found = self._backward(g, operands, wanted, *options)
        return [
            _converted(gradient, operand.dtype) if is_wanted and gradient is not None else None
            for gradient, operand, is_wanted in zip(found, operands, wanted, strict=False)
        ]

    def _differentiate(self, context: Any, g: Tensor) -> tuple[Any, ...]:
        check_derivatives([g])
        wanted, saved = list(context.needs_input_grad[0]), context.saved_tensors
        operands, tensors = list(saved[: len(wanted)]), saved[len(wanted) :]
        pairs = zip(tensors, context.options, strict=True)
        options = [option if tensor is None else tensor for tensor, option in pairs]
        found = iter(self._backward_operator(g, operands, wanted, *options))
        # PyTorch takes an empty list among the options for one of tensors.
        others: list[Any] = [[] if option == [] else None for option in context.options]
        return [next(found) if is_wanted else None for is_wanted in wanted], *others


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    operands, *options = inputs
    ctx.save_for_backward(*operands, *(o if isinstance(o, Tensor) else None for o in options))
    ctx.options = [None if isinstance(option, Tensor) else option for option in options]


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: Operator, options: Any, *operands: Tensor) -> Tensor:
        context.operator, context.options = operator, options
        context.save_for_backward(*operands)
        return operator.forward(operands, *options)

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        check_derivatives([g])
        operands = context.saved_tensors
        arguments = g, operands, context.needs_input_grad[2:], *context.options
        find = partial(context.operator.gradients, *arguments)
        # The guard takes as long as a launch, and only a pass that records a graph needs it.
        if not torch.is_grad_enabled():
            return None, None, *find()
        return None, None, *_FirstOrder.apply(find, g, *operands)  # type: ignore[no-untyped-call]


class _FirstOrder(torch.autograd.Function):
    """Gradients that raise if they are differentiated by anything that they depend on.

    `once_differentiable` looks at g alone, and so takes a gradient penalty for a constant.
    """

    @staticmethod
    def forward(context: Any, find: Callable[[], Gradients], *sources: Tensor) -> Gradients:
        return tuple(find())

    @staticmethod
    def backward(context: Any, *_: Tensor) -> NoReturn:
        raise NotImplementedError(
            "cuconv.torch has first derivatives only, and this pass differentiates one, as a "
            "Hessian or a gradient penalty does. Use PyTorch's own convolution in that layer."
        )


def check_derivatives(operands: Sequence[Tensor]) -> None:
    """Refuse the kinds of derivative that an operator would silently drop."""
    if may_be_transformed():
        for operand in operands:
            check_untransformed("an operand", operand)


def records_graph(operands: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(map(_needs_gradient, operands))


def is_eager(operands: list[Tensor]) -> bool:
    """Whether no compiler, tracer, mode or subclass of tensors has to see the operator."""
    check_derivatives(operands)
    if torch.compiler.is_compiling() or not PLAIN_TYPES.issuperset(map(type, operands)):
        return False
    is_observed = torch.overrides.has_torch_function(operands) or torch.jit.is_tracing()
    return not (is_observed or torch._C._len_torch_dispatch_stack() or operands[0].is_meta)


def _converted(gradient: Tensor, dtype: torch.dtype) -> Tensor:
    if gradient.dtype is dtype:
        return gradient
    if gradient.is_complex() and not dtype.is_complex:
        gradient = gradient.real.clone(memory_format=torch.contiguous_format)
    return gradient.to(dtype)
