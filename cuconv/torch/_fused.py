"""`FusedConv`, a layer for inference with its epilogue, which owns its weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cuconv._base.checks import per_axis
from cuconv._base.dtypes import FLOAT32, PRECISIONS
from cuconv._base.spec import ArraySpec, Shape
from cuconv._interop.torch_tensors import TORCH
from cuconv._layers.op import LAYER, OwnedLayer
from cuconv._layers.problem import Options, checked_options, outline
from cuconv._planning.run import run
from cuconv._primitives.activation import IDENTITY, Activation
from cuconv.torch._arguments import autocast, autocast_dtype
from cuconv.torch._derivatives import needs_derivatives
from cuconv.torch._epilogue import activated, arrays_of
from cuconv.torch._layers import (
    AS_PYTORCH,
    SCHEMA,
    Settings,
    as_schema,
    fake_layer,
    layer,
    options_of,
    resolved,
)
from cuconv.torch._operator import is_eager

_LONG = 2**32  # No kernel spans this many samples.

_Choices = dict[tuple[tuple[str, float], str], Options]  # A key is an activation and a precision.


class _Owned(NamedTuple):
    """The op has a copy of the weights. They and the bias are in autocast's dtype."""

    op: OwnedLayer
    bias: Tensor | None
    options: _Choices


def _state(parameter: Tensor) -> tuple[int, int]:
    return id(parameter), parameter.is_inference() or parameter._version


class FusedConv(nn.Module):
    """`activation(layer(input) + residual)`. `convert(model, fuse=True)` makes these."""

    __module__ = "cuconv.torch.nn"
    weight: Tensor
    bias: Tensor | None

    def __init__(
        self, weight: Tensor, bias: Tensor | None, settings: Settings, activation: tuple[str, float]
    ) -> None:
        super().__init__()
        # A compiled graph passes the weights in each call, and the TMA reads these as they lie.
        self.register_buffer("weight", weight.movedim(1, -1).contiguous().movedim(-1, 1))
        self.register_buffer("bias", bias)
        self.settings, self.activation = settings, (activation[0], activation[1])
        self.out_channels, self._axes = _growth(weight.shape, settings)
        self._owned: tuple[Any, ...] = (None,)
        self.eval()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_owned": (None,)}  # type: ignore[no-untyped-call]

    def extra_repr(self) -> str:
        return f"weight of {tuple(self.weight.shape)}, {self.activation[0]}"

    def forward(self, input: Tensor, residual: Any = None) -> Tensor:
        if self.training:
            raise RuntimeError(
                "a fused model cannot be trained, since its batch norms are part of its weights. "
                "Call eval() on it, or train a model that was converted without fuse."
            )
        (x,) = autocast([input])
        if residual is None or self._has_results_form(x, residual):
            return self._layer(x, residual, self.activation)
        return activated(self._layer(x, None, IDENTITY) + residual, Activation(*self.activation))

    def _layer(self, x: Tensor, residual: Tensor | None, activation: tuple[str, float]) -> Tensor:
        weight, bias, last = self.weight, self.bias, [] if residual is None else [residual]
        parameters = [weight] if bias is None else [weight, bias]
        operands = [x, *parameters, *last]
        is_plain = is_eager(operands)
        if is_plain and not needs_derivatives(operands):
            op, bias, options = self._owning(weight, bias)
            y: Tensor = run(
                op, options[activation, resolved(AS_PYTORCH)], (x, None, bias, residual)
            )
            return y
        if is_plain or any(each.requires_grad for each in (x, *last)):
            named = Activation(*activation)
            return layer(autocast(operands), self.settings, AS_PYTORCH, named, residual)
        schema = self.settings[0], *as_schema(self.settings, AS_PYTORCH)
        fused: Tensor = _fused_layer([x, *autocast(parameters)], residual, *activation, *schema)
        return fused

    def _owning(self, weight: Tensor, bias: Tensor | None) -> _Owned:
        key = autocast_dtype(weight), _state(weight), bias is None or _state(bias)
        if (owned := self._owned)[0] != key:
            with torch.inference_mode(False):
                rounded, *biases = autocast([weight] if bias is None else [weight, bias])
                op = OwnedLayer(TORCH.view("weight", rounded.cpu()))
            options: _Choices = {
                (activation, precision): checked_options(*self.settings, precision, activation)
                for activation in (IDENTITY, Activation(*self.activation))
                for precision in PRECISIONS
            }
            # The parameters are kept so that no other tensor can have their id.
            owned = self._owned = key, _Owned(op, next(iter(biases), None), options), weight, bias
        found: _Owned = owned[1]
        return found

    def _has_results_form(self, x: Tensor, residual: Any) -> bool:
        """A sum may also broadcast or promote, which the epilogue cannot."""
        if not (isinstance(residual, Tensor) and residual.dtype == x.dtype):
            return False
        transposed, rank = self.settings[0], len(self._axes)
        shape = [*x.shape[: -rank - 1], self.out_channels]
        for n, (stride, gain) in zip(x.shape[-rank:], self._axes, strict=False):
            shape.append(n * stride + gain if transposed else (n + gain) // stride)
        return list(residual.shape) == shape and residual.device == x.device


def _growth(weight_shape: Sequence[int], settings: Settings) -> tuple[int, list[tuple[int, int]]]:
    """The output channels, and each axis's stride and gain. n samples give `(n + gain) // stride`
    outputs, or in a transposed layer `n * stride + gain`. The compiler can trace that arithmetic.
    """
    options, (first, second, *kernel) = checked_options(*settings, "fp32"), weight_shape
    strides = per_axis("stride", options.stride, len(kernel), "")
    channels = first if options.transposed else second * options.groups
    weight = ArraySpec(tuple(weight_shape), FLOAT32)

    def outputs(n: int) -> Shape:
        x = ArraySpec((channels, *[n] * len(kernel)), FLOAT32)
        return outline(x, weight, None, options).shape

    # Over one period of the stride, the quotients of n + gain add up to n + gain.
    axes = []
    for axis, stride in enumerate(strides, 1):
        if options.transposed:
            axes.append((stride, outputs(_LONG)[axis] - _LONG * stride))
        else:
            axes.append((stride, sum(outputs(_LONG + i)[axis] for i in range(stride)) - _LONG))
    return outputs(_LONG)[0], axes


def _run_fused(
    operands: Sequence[Tensor], residual: Tensor | None, name: str, slope: float, *options: Any
) -> Tensor:
    settings = options_of(*options)._replace(activation=Activation(name, slope))
    y: Tensor = run(LAYER, settings, (*arrays_of(operands)[:3], residual))
    return y


_fused_layer = torch.library.custom_op(
    "cuconv::fused_layer",
    _run_fused,
    mutates_args=(),
    schema="(Tensor[] operands, Tensor? residual, str activation, float slope, bool transposed, "
    f"{SCHEMA}) -> Tensor",
)
_fused_layer.register_fake(
    lambda operands, residual, name, slope, transposed, *options: fake_layer(
        transposed, operands, *options
    )
)
