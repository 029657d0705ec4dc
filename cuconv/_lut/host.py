"""The same results on the host: NumPy takes a bounded block of entries at a time."""

from typing import Any

import numpy as np

from cuconv._base.spec import HostArray
from cuconv._layers.host import unfolded
from cuconv._lut.entries import in_order
from cuconv._lut.factor import signed
from cuconv._lut.problem import Problem
from cuconv._runtime.profile import stage

_BLOCK_LOOKUPS = 2**17  # Their indices and entries then stay in the CPU's cache.


def apply(
    problem: Problem,
    entries: HostArray,
    scales: tuple[float, Any],
    x: HostArray,
    weight: HostArray,
    bias: HostArray | None,
    y: HostArray,
) -> None:
    """Fill `y`. The `scales` are that of x, and those of the weights."""
    if not x.size:
        x = np.zeros(problem.layer.x_shape, x.dtype)
    layer, x_encoding, weight_encoding = problem.layer, problem.x_encoding, problem.weight_encoding
    with stage(None, "host_lookup", "lookups, on the CPU"), np.errstate(all="ignore"):
        table = signed(in_order(entries, x_encoding, weight_encoding), weight_encoding.by_magnitude)
        table = signed(table.T, x_encoding.by_magnitude).T.copy()
        weight_scales = np.reshape(scales[1], (-1, *[1] * (weight.ndim - 1)))
        rows = weight_encoding.quantise(weight, weight_scales) * table.shape[1]
        rows = rows.reshape(layer.groups, layer.out_channels, weight[0].size)
        if not layer.channel_axis:
            x, y = x[None], y[None]

        for windows, target in unfolded(layer, x, y):
            columns = x_encoding.quantise(windows, scales[0])
            columns = columns.reshape(layer.groups, rows.shape[2], target[:, 0].size)
            sums = _sums(table.ravel(), rows, columns)
            sums = sums.reshape(-1, len(target), *target.shape[2:]).swapaxes(0, 1)
            if y.dtype != sums.dtype:
                sums = sums / (scales[0] * weight_scales[:, 0])
                _spread_nan(sums, windows, weight, layer.groups)
            if bias is not None:
                sums += (
                    bias.astype(y.dtype).astype(sums.dtype).reshape(-1, *[1] * len(layer.sweeps))
                )
            # A GPU rounds to the 16-bit dtypes by way of float32.
            target[...] = sums.astype(np.float32) if y.itemsize == 2 else sums


def _spread_nan(sums: HostArray, windows: HostArray, weight: HostArray, groups: int) -> None:
    """`sums` is (member, channel, *output), and `windows` is (channel, *tap, member, *output)."""
    sums[:, np.isnan(weight).reshape(len(weight), -1).any(axis=1)] = np.nan
    by_group = np.isnan(windows).reshape(groups, weight[0].size, len(sums), *sums.shape[2:])
    if (spoilt := by_group.any(axis=1)).any():
        sums[spoilt.repeat(len(weight) // groups, axis=0).swapaxes(0, 1)] = np.nan


def _sums(table: HostArray, rows: HostArray, columns: HostArray) -> HostArray:
    """`sum_k table[rows[group, out, k] + columns[group, k, position]]`."""
    (groups, outs, depth), positions = rows.shape, columns.shape[2]
    sums = np.zeros((groups, outs, positions), np.int64)
    some_depth = max(min(_BLOCK_LOOKUPS // (groups * positions), depth), 1)
    some_outs = max(_BLOCK_LOOKUPS // (groups * positions * some_depth), 1)
    for k in range(0, depth, some_depth):
        block = columns[:, None, k : k + some_depth].astype(np.intp)
        for out in range(0, outs, some_outs):
            indices = rows[:, out : out + some_outs, k : k + some_depth, None] + block
            sums[:, out : out + some_outs] += table.take(indices, mode="clip").sum(2)
    return sums
