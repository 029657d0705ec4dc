"""Takes a layer's arrays, states its problem, and hands it to the GPU or the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cuconv._interop.arrays import check_size
from cuconv._layers import gpu, host
from cuconv._layers.problem import Options, is_channels_last, result_dtype, state_problem
from cuconv._planning.operands import TOO_LARGE_REMEDY, Operands
from cuconv._planning.plain import PlainCalls, Signature
from cuconv._runtime.device import Array, Device


def run(x: Any, weight: Any, bias: Any, options: Options, out: Any) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    arrays = (x, weight) if bias is None else (x, weight, bias)
    if out is None and (y := run_plain(options, arrays)) is not None:
        return y
    operands = Operands(("x", "weight"), x, weight, bias, out, result_dtype)
    problem = state_problem(*operands.forms, options)
    ways = partial(host.apply, problem), partial(gpu.apply, problem)
    return operands.compute(problem.shape, problem.dtype, *ways, problem.allocator_like(operands.x))


@PlainCalls
def run_plain(
    device: Device, options: Options, x: Signature, weight: Signature, bias: Signature | None = None
) -> Callable[..., Array]:
    """`options` are checked."""
    problem = state_problem(x.form, weight.form, bias.form if bias else None, options)
    check_size(problem.shape, problem.dtype, device, remedy=TOO_LARGE_REMEDY)
    channels_last = is_channels_last(x.shape, x.strides, len(problem.sweeps))
    return gpu.prepare_call(device, problem, x, weight, bias, channels_last)
