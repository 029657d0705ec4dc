"""`lfilter` and `sosfilt`, with gradients for the signal and for the state that it carries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cuconv._base.spec import HostArray
from cuconv._iir.coefficients import Coefficients, as_coefficients
from cuconv._iir.op import FILTERING
from cuconv._iir.problem import state_forward
from cuconv._interop.torch_tensors import tensor_dtype
from cuconv._planning.run import run
from cuconv.torch._arguments import as_operands, tensor_spec
from cuconv.torch._derivatives import Differentiable, Gradients, unchanged


def filtered(coefficients: Coefficients, axis: int, x: Any, zi: Any, on_gpu: Any) -> Any:
    """y, and with `zi` the final state."""
    x, *others = as_operands("lfilter", x, zi, on_gpu)
    if zi is None:
        return _FILTER([x], coefficients, axis)
    problem = state_forward(tensor_spec(x), tensor_spec(others[0]), x.is_cuda, coefficients, axis)
    assert problem.state_shape is not None
    states = others[0].expand(problem.state_shape)
    sections = states if coefficients.is_sos else states[None]
    x, finals = x.to(tensor_dtype(problem.dtype)).movedim(problem.axis, -1), []
    for b, a, state in zip(problem.cascade.b, problem.cascade.a, sections, strict=True):
        x, state = _with_state(b, a, x, state.to(x.dtype).movedim(problem.axis, -1))
        finals.append(state.movedim(-1, problem.axis))
    zf = torch.stack(finals) if coefficients.is_sos else finals[0]
    return x.movedim(-1, problem.axis).contiguous(), zf.contiguous()


def _with_state(b: HostArray, a: HostArray, x: Tensor, zi: Tensor) -> tuple[Tensor, Tensor]:
    """A state in SciPy's form is an input to the feedback alone. So the final one is the input that
    would give the outputs that follow the last.
    """

    def through(b: HostArray, a: HostArray, rows: Tensor, zeros: int) -> Tensor:
        return _FILTER(
            [torch.nn.functional.pad(rows, (0, zeros))], as_coefficients(b=b, a=a)[0], -1
        )

    n, order, one = x.shape[-1], zi.shape[-1], np.ones(1, a.dtype)
    y = through(b, a, x, order) + through(one, a, zi, n)
    return y[..., :n], through(a, one, y[..., n:], 0)


def _forward(operands: Sequence[Tensor], coefficients: Coefficients, axis: int) -> Tensor:
    y: Tensor = run(FILTERING, (state_forward, coefficients, axis), (operands[0], None, None))
    return y


def _backward(
    g: Tensor, operands: Sequence[Tensor], wanted: Any, coefficients: Coefficients, axis: int
) -> Gradients:
    """The adjoint is the conjugate filter, backwards in time."""
    return [_forward([g.flip(axis).conj_physical()], coefficients, axis).flip(axis).conj_physical()]


_FILTER = Differentiable(_forward, _backward, unchanged)
