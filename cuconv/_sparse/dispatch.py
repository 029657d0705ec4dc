"""Takes a sparse layer's arrays, states its problem, and hands it to the GPU or the host."""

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
from cuconv._core.checks import as_count, check_choice
from cuconv._core.device import Array
from cuconv._core.dtypes import PRECISIONS
from cuconv._sparse import cpu, gpu
from cuconv._sparse.kernel_map import KernelMap
from cuconv._sparse.problem import METHODS, check_rows, state_problem


def run(
    x: Any,
    weights: Any,
    kmap: KernelMap,
    bias: Any,
    flip: bool,
    method: str,
    parallel: int,
    precision: str,
    out: Any,
) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    if not isinstance(kmap, KernelMap):
        raise TypeError(
            f"kmap must be a KernelMap; got a {type(kmap).__name__}. "
            "Make one with sparse_kernel_map(coords, kernel_size)."
        )
    check_choice("method", method, METHODS)
    check_choice("precision", precision, PRECISIONS)
    streams = as_count("parallel", parallel)
    x, x_device = as_array("features", x)
    weights, weights_device = as_parameter("weights", weights, x.dtype)
    device = common_device(common_device(x_device, weights_device), kmap._device)
    bias_form = bias_device = target = None
    if bias is not None:
        bias, bias_device = as_parameter("bias", bias, x.dtype)
        bias_form = bias.shape, bias.dtype
        device = common_device(device, bias_device)
    if out is not None:
        target, device = as_out(out, device)

    check_rows(x.shape, kmap._inputs)
    forms = x.shape[1], x.dtype, (weights.shape, weights.dtype), bias_form
    problem = state_problem(*forms, kmap._window.shape, bool(flip), method, precision)
    shape = kmap._neighbors.shape[1], problem.out_channels
    if target is not None:
        check_out(target, shape, problem.dtype)
    check_size(shape, problem.dtype, device, remedy="Use fewer channels, or split the cloud")

    if device is None:
        y: Array = np.empty(shape, problem.dtype)
        cpu.apply(problem, kmap._neighbors, x, weights, bias, y)
        if out is None:
            return y
        out[...] = y
        return out

    with device.make_current():
        y = device.empty(shape, problem.dtype) if out is None else target
        if 0 not in shape:
            x, weights = move(x, x_device, device), move(weights, weights_device, device)
            if bias is not None:
                bias = move(bias, bias_device, device)
            arguments = kmap._tables_on(device), streams, x, weights, bias, y
            gpu.apply(device, problem, *arguments, may_overlap=out is not None)
    return y if out is None else out
