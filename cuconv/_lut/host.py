"""The same results on the host: NumPy takes a bounded block of entries at a time."""

import itertools
from typing import Any

import numpy as np

from cuconv._base.spec import HostArray
from cuconv._layers.host import unfolded
from cuconv._lut.entries import in_order
from cuconv._lut.factor import signed
from cuconv._lut.problem import Problem
from cuconv._runtime.profile import stage

_BLOCK_LOOKUPS = 2**16  # Their entries then stay in the CPU's cache.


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
        rows = weight_encoding.quantise(weight, weight_scales)
        rows = rows.reshape(layer.groups, layer.out_channels, weight[0].size)
        if not layer.channel_axis:
            x, y = x[None], y[None]

        for windows, target in unfolded(layer, x, y):
            columns = x_encoding.quantise(windows, scales[0])
            columns = columns.reshape(layer.groups, rows.shape[2], target[:, 0].size)
            sums = _sums(table, rows, columns)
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
    """`sum_k table[rows[group, out, k], columns[group, k, position]]`.

    Single entries are slow to gather, so the shorter side picks a slice of the table, and the
    longer one then takes whole rows of that.
    """
    if rows.shape[1] < columns.shape[2]:
        return _sums(table.T.copy(), columns.swapaxes(1, 2), rows.swapaxes(1, 2)).swapaxes(1, 2)
    (groups, longer, depth), shorter = rows.shape, columns.shape[2]
    sums = np.zeros((groups, longer, shorter), np.int64)
    each = max(_BLOCK_LOOKUPS // (max(longer, len(table)) * shorter), 1)
    for group, first in itertools.product(range(groups), range(0, depth, each)):
        terms = slice(first, first + each)
        slices = table.take(columns[group, terms], axis=1)
        picks = rows[group, :, terms].T * (count := slices.shape[1]) + np.arange(count)[:, None]
        entries = slices.reshape(-1, shorter).take(picks, axis=0)
        sums[group] += entries.sum(axis=0) if count > 1 else entries[0]
    return sums
