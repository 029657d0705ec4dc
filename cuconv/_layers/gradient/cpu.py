"""The gradient of a forward layer's weights on the host, a bounded block at a time."""

import numpy as np

from cuconv._base.dtypes import sum_dtype
from cuconv._layers.host import unfolded
from cuconv._layers.problem import Problem
from cuconv._runtime.device import HostArray
from cuconv._runtime.profile import stage


def sum_on_host(problem: Problem, x: HostArray, g: HostArray, dw: HostArray) -> None:
    if not problem.channel_axis:
        x, g = x[None], g[None]
    dtype, outputs = sum_dtype(problem.dtype), (problem.groups, problem.out_channels)
    with stage(None, "host_gradient", "matrix products, on the CPU"), np.errstate(all="ignore"):
        sums = np.zeros((*outputs, dw[0].size), dtype)
        for windows, block in unfolded(problem, [each.phases[0] for each in problem.sweeps], x, g):
            left = np.ascontiguousarray(block.swapaxes(0, 1), dtype).reshape(*outputs, -1)
            right = np.ascontiguousarray(windows, dtype).reshape(problem.groups, dw[0].size, -1)
            sums += left @ right.swapaxes(1, 2)
        dw[...] = sums.reshape(dw.shape)
