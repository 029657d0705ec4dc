"""Takes a layer's arrays, states its problem, and hands it to the GPU or the host."""

from functools import partial
from typing import Any

from cuconv._core.device import Array
from cuconv._core.operands import Operands
from cuconv._layers import cpu, gpu
from cuconv._layers.problem import Options, result_dtype, state_problem


def run(x: Any, weight: Any, bias: Any, options: Options, out: Any) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    operands = Operands(("x", "weight"), x, weight, bias, out, result_dtype)
    problem = state_problem(*operands.forms, options.checked())
    ways = partial(cpu.apply, problem), partial(gpu.apply, problem)
    return operands.compute(problem.shape, problem.dtype, *ways, problem.allocator_like(operands.x))
