"""The same results on the host, through NumPy's matrix products, a bounded block at a time."""

import numpy as np

from cuconv._base.dtypes import FLOAT32, is_half, sum_dtype
from cuconv._base.spec import HostArray
from cuconv._primitives.activation import Activation
from cuconv._primitives.epilogue import finished
from cuconv._runtime.profile import stage
from cuconv._sparse.problem import Problem

_BLOCK_ELEMENTS = 2**20  # The rows that one product gathers then stay in the CPU's cache.


def apply(
    problem: Problem,
    activation: Activation,
    neighbors: HostArray,
    features: HostArray,
    weights: HostArray,
    bias: HostArray | None,
    residual: HostArray | None,
    y: HostArray,
) -> None:
    """Fill `y`, a new array."""
    ins, outs = problem.in_channels, problem.out_channels
    dtype = FLOAT32 if is_half(problem.dtype) else problem.dtype
    matrices = weights.reshape(len(neighbors), ins, outs).astype(dtype, copy=False)
    matrices = matrices[::-1] if problem.flip else matrices
    block = max(_BLOCK_ELEMENTS // max(ins, outs, 1), 64)
    with stage(None, "host_sparse", "matrix products, on the CPU"), np.errstate(all="ignore"):
        for first in range(0, len(y), block):
            target = y[first : first + block]
            sums = np.zeros(target.shape, dtype)
            for rows, matrix in zip(neighbors[:, first : first + block], matrices, strict=True):
                (outputs,) = (rows >= 0).nonzero()
                sums[outputs] += features[rows[outputs]].astype(dtype, copy=False) @ matrix
            skipped = None if residual is None else residual[first : first + block]
            target[...] = finished(sums, activation, bias, skipped)


def weight_gradient(g: HostArray, x: HostArray, neighbors: HostArray) -> HostArray:
    dtype = sum_dtype(x.dtype)
    dw = np.zeros((len(neighbors), x.shape[1], g.shape[1]), dtype)
    block = max(_BLOCK_ELEMENTS // max(*dw.shape[1:], 1), 64)
    with stage(None, "host_gradient", "matrix products, on the CPU"), np.errstate(all="ignore"):
        for first in range(0, len(g), block):
            for rows, sums in zip(neighbors[:, first : first + block], dw, strict=True):
                (outputs,) = (rows >= 0).nonzero()
                sums += x[rows[outputs]].astype(dtype).T @ g[first + outputs].astype(dtype)
        return dw.astype(x.dtype, copy=False)
