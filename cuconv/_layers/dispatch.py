"""Takes a layer's arrays, states its problem, and hands it to the GPU or the host."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeAlias

from cuconv._core.arrays import check_size, is_aligned
from cuconv._core.device import DEVICE_FINDERS, VECTOR_BYTES, Array, Device
from cuconv._core.dtypes import DType
from cuconv._core.operands import TOO_LARGE_REMEDY, Operands, Shape
from cuconv._layers import cpu, gpu
from cuconv._layers.problem import Options, is_channels_last, result_dtype, state_problem

# An array's shape, dtype and strides, and its address modulo the widest vector.
Signature: TypeAlias = tuple[Shape, DType, Shape, int]


def run(x: Any, weight: Any, bias: Any, options: Options, out: Any) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    options = options.checked()
    if out is None and (y := _run_plain(x, weight, bias, options)) is not None:
        return y
    operands = Operands(("x", "weight"), x, weight, bias, out, result_dtype)
    problem = state_problem(*operands.forms, options)
    ways = partial(cpu.apply, problem), partial(gpu.apply, problem)
    return operands.compute(problem.shape, problem.dtype, *ways, problem.allocator_like(operands.x))


def _run_plain(x: Any, weight: Any, bias: Any, options: Options) -> Array | None:
    """The usual call, or None unless its arrays are all on one card and need no copy.

    Many a network's layers take the card less time than the general way takes the host.
    """
    find_device = DEVICE_FINDERS.get(type(x))
    if not find_device:
        return None
    device, signatures = find_device(x), []
    for array in (x, weight) if bias is None else (x, weight, bias):
        if array is not x and (type(array) is not type(x) or find_device(array) is not device):
            return None
        address = device.address(array) % VECTOR_BYTES
        signatures.append((array.shape, array.dtype, array.strides, address))
    with device.make_current():
        call = plain_call(device, options, *signatures)
        return call(x, weight, weight if bias is None else bias) if call else None


@lru_cache(maxsize=512)
def plain_call(
    device: Device, options: Options, x: Signature, weight: Signature, bias: Signature | None = None
) -> Callable[[Array, Array, Array], Array] | None:
    """Checks and plans once. None if the result is empty, or an array is misaligned."""
    problem = state_problem(x[:2], weight[:2], bias[:2] if bias else None, options)
    check_size(problem.shape, problem.dtype, device, remedy=TOO_LARGE_REMEDY)
    arrays = (x, weight, bias) if bias else (x, weight)
    aligned = all(is_aligned(at, strides, dtype.itemsize) for _, dtype, strides, at in arrays)
    if 0 in problem.shape or not aligned:
        return None
    channels_last = is_channels_last(x[0], x[2], len(problem.sweeps))
    layouts = x[2:], weight[2:], bias[2][0] if bias else None, (problem.strides(channels_last), 0)
    steps = gpu.prepared_steps(device, problem, *layouts)

    def call(x: Array, weight: Array, bias: Array) -> Array:
        y = problem.allocate(device.empty, channels_last)
        for step in steps:
            step(x, weight, bias, y)
        return y

    return call
