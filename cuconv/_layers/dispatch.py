"""Takes a layer's arrays, states its problem, and hands it to the GPU or the host."""

from typing import Any

import numpy as np

from cuconv._core.arrays import (
    as_array,
    as_out,
    as_parameter,
    check_out,
    check_size,
    common_device,
    move,
)
from cuconv._core.device import Array
from cuconv._layers import cpu, gpu
from cuconv._layers.problem import Options, is_channels_last, result_dtype, state_problem


def run(x: Any, weight: Any, bias: Any, options: Options, out: Any) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    x, x_device = as_array("x", x)
    weight, weight_device = as_parameter("weight", weight, x.dtype)
    device = common_device(x_device, weight_device)
    bias_form = bias_device = target = None
    if bias is not None:
        bias, bias_device = as_parameter("bias", bias, result_dtype(x.dtype))
        bias_form = bias.shape, bias.dtype
        device = common_device(device, bias_device)
    if out is not None:
        target, device = as_out(out, device)

    forms = (x.shape, x.dtype), (weight.shape, weight.dtype), bias_form
    problem = state_problem(*forms, options.checked())
    if target is not None:
        check_out(target, problem.shape, problem.dtype)
    check_size(problem.shape, problem.dtype, device)
    channels_last = is_channels_last(x.shape, x.strides, len(problem.sweeps))

    if device is None:
        y = problem.allocate(np.empty, channels_last)
        cpu.apply(problem, x, weight, bias, y)
        if out is None:
            return y
        out[...] = y
        return out

    with device.make_current():
        x, weight = move(x, x_device, device), move(weight, weight_device, device)
        if bias is not None:
            bias = move(bias, bias_device, device)
        y = problem.allocate(device.empty, channels_last) if out is None else target
        gpu.apply(device, problem, x, weight, bias, y, may_overlap=out is not None)
    return y if out is None else out
