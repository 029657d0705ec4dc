"""The same results on the host: matrix products through NumPy, a bounded block at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import FLOAT32, FLOAT64, DType, is_half, sum_dtype
from cuconv._base.spec import HostArray
from cuconv._layers.problem import Problem
from cuconv._layers.sweeps import Phase, Sweep
from cuconv._primitives.epilogue import finished
from cuconv._primitives.host_blocks import boxes, window
from cuconv._runtime.profile import stage

_BLOCK_ELEMENTS = 2**20  # A block's windows then stay in the CPU's cache.
_RUN = 256  # np.einsum adds in one chain, and a longer one would lose accuracy.


def apply(
    problem: Problem,
    x: HostArray,
    weight: HostArray,
    bias: HostArray | None,
    residual: HostArray | None,
    y: HostArray,
) -> None:
    """Fill `y`, a new array."""
    with stage(None, "host_layer", "matrix products, on the CPU"), np.errstate(all="ignore"):
        if not problem.channel_axis:
            x, y, residual = x[None], y[None], None if residual is None else residual[None]
        if problem.has_gaps:
            dtype = _product_dtype(problem) if problem.activation else y.dtype
            offsets = None if bias is None else bias.reshape(-1, *[1] * len(problem.sweeps))
            shape = y.shape if residual is not None else (y.shape[1], *[1] * len(problem.sweeps))
            y[...] = finished(np.zeros(shape, dtype), problem.activation, offsets, residual)
        if problem.has_products:
            for bundles in itertools.product(*map(Sweep.bundles, problem.sweeps)):
                _apply_phases(problem, bundles, x, weight, bias, residual, y)


def _by_phases(problem: Problem, bundles: Sequence[list[Phase]], y: HostArray) -> HostArray:
    """A view of the bundles' outputs, as (channel, *phase, batch, *position)."""
    phases, counts = [bundle[0] for bundle in bundles], map(len, bundles)
    y = y[:, :, *(slice(phase.first, None) for phase in phases)]
    steps = [sweep.step * n for sweep, n in zip(problem.sweeps, y.strides[2:], strict=True)]
    shape = [y.shape[1], *counts, len(y), *map(Sweep.outputs_of, problem.sweeps, phases)]
    return np.lib.stride_tricks.as_strided(y, shape, [*y.strides[1:], y.strides[0], *steps])


def _apply_phases(
    problem: Problem,
    bundles: Sequence[list[Phase]],
    x: HostArray,
    weight: HostArray,
    bias: HostArray | None,
    residual: HostArray | None,
    y: HostArray,
) -> None:
    dtype, groups, rank = _product_dtype(problem), problem.groups, len(bundles)
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    if problem.transposed:
        for axis in reversed(range(rank)):
            weight = weight.take([list(phase.taps) for phase in bundles[axis]], 3 + axis)
        weight = weight.transpose(0, 2, *range(3, weight.ndim, 2), 1, *range(4, weight.ndim, 2))
    # The weights are now (group, out, *phase, in, *tap).
    weight = weight.astype(dtype, copy=False).reshape(groups, -1, *weight.shape[-1 - rank :])
    phases, y = [bundle[0] for bundle in bundles], _by_phases(problem, bundles, y)
    residual = None if residual is None else _by_phases(problem, bundles, residual)

    matrices = None
    for windows, box in _blocks(problem, phases, x, y.shape[1 + rank :], weight.shape[1], dtype):
        target = y[(..., *box)]
        # A depthwise layer needs no copy of the windows, if its channels make the inner loop.
        if weight.shape[1:3] == (1, 1) and _is_channels_last(windows) and weight[0].size <= _RUN:
            taps, rest = list(range(1 + rank)), list(range(1 + rank, windows.ndim))
            sums = np.einsum(
                windows, taps + rest, _channels_last(weight[:, 0, 0]), taps, [0, *rest]
            )
        else:
            if matrices is None:
                matrices = _by_depth(weight, windows).reshape(groups, weight.shape[1], -1)
            sums = matrices @ _columns(windows, groups)
        sums = sums.reshape(target.shape)
        if problem.x_dtype.itemsize == 1:
            sums = sums.astype(np.int64)  # Integers wrap in the cast to int32, as on a GPU.
        offsets = None if bias is None else bias.reshape(-1, *[1] * (sums.ndim - 1))
        skipped = None if residual is None else residual[(..., *box)]
        target[...] = finished(sums, problem.activation, offsets, skipped)


def _product_dtype(problem: Problem) -> DType:
    if problem.x_dtype.itemsize == 1:
        return FLOAT64  # float64 has BLAS, and holds any sum of 2^37 such products exactly.
    return FLOAT32 if is_half(problem.dtype) else problem.dtype


def _is_channels_last(windows: HostArray) -> bool:
    return len(windows) > 1 and windows.strides[0] == windows.itemsize


def _channels_last(array: HostArray) -> HostArray:
    """An array with channels first, laid out with them innermost."""
    last = np.ascontiguousarray(array.transpose(*range(1, array.ndim), 0))
    return last.transpose(-1, *range(array.ndim - 1))


def _by_depth(weight: HostArray, windows: HostArray) -> HostArray:
    """A view of (group, out, in, *tap), with the last axes in the order of the `_columns`."""
    if not _is_channels_last(windows):
        return weight
    return weight.transpose(0, 1, *range(3, weight.ndim), 2)


def _columns(windows: HostArray, groups: int) -> HostArray:
    """The windows as (group, depth, position), copied in runs that are as long as can be."""
    rank = windows.ndim // 2 - 1
    depth = math.prod(windows.shape[: 1 + rank]) // groups
    if not _is_channels_last(windows):
        return np.ascontiguousarray(windows).reshape(groups, depth, -1)
    grouped = windows.reshape(groups, -1, *windows.shape[1:])
    rows = grouped.transpose(0, *range(2 + rank, grouped.ndim), *range(2, 2 + rank), 1)
    return np.ascontiguousarray(rows).reshape(groups, -1, depth).swapaxes(1, 2)


def unfolded(problem: Problem, x: HostArray, y: HostArray) -> Iterator[tuple[HostArray, HostArray]]:
    """Blocks of a forward layer's outputs `y`, each after its windows. Both have a batch axis."""
    phases, shape = [sweep.phases[0] for sweep in problem.sweeps], (len(y), *y.shape[2:])
    for windows, (members, *box) in _blocks(problem, phases, x, shape, problem.out_channels, None):
        yield windows, y[members, :, *box]


def _blocks(
    problem: Problem,
    phases: Sequence[Phase],
    x: HostArray,
    shape: Sequence[int],
    rows: int,
    dtype: DType | None,
) -> Iterator[tuple[HostArray, Any]]:
    """Boxes of (member, *output), each after its windows as (channel, *tap, member, *output).

    Each position gives so many `rows` of sums in each group.
    """
    taps, channels, rank = [len(phase.taps) for phase in phases], x.shape[1], len(phases)
    depth = problem.in_channels * math.prod(taps)
    positions = max(_BLOCK_ELEMENTS // (problem.groups * max(depth, rows)), 64)
    # NumPy is slow on short runs, so the longer of the channels and the rows lies innermost.
    run = channels if depth == math.prod(taps) and rows == 1 else problem.in_channels
    is_last = math.prod(taps) > 1 and run > min(shape[-1], 48) // problem.sweeps[-1].stride
    order = [0, *range(2, x.ndim), 1] if is_last else list(range(x.ndim))
    for box in boxes(shape, positions):
        reaches = list(map(_reach, problem.sweeps, phases, box[1:]))
        samples = [range(box[0].start, box[0].stop), range(channels), *(r.samples for r in reaches)]
        block = window(
            x.transpose(order), [samples[a] for a in order], dtype or x.dtype, problem.boundary
        )
        member, channel, *strides = [block.strides[order.index(a)] for a in range(2 + rank)]
        apart = list(zip(reaches, strides, strict=True))
        layout = [channel, *[r.dilation * n for r, n in apart], member]
        layout += [reach.stride * stride for reach, stride in apart]
        sizes = channels, *taps, *(cut.stop - cut.start for cut in box)
        yield np.ndarray(sizes, block.dtype, block.reshape(-1).view(np.uint8), 0, layout), box


class _Reach(NamedTuple):
    """Samples of the padded axis, and how far apart outputs and taps lie among them."""

    samples: range | HostArray
    stride: int
    dilation: int


def _reach(sweep: Sweep, phase: Phase, outputs: slice) -> _Reach:
    """The stretch that these outputs read or, if that is mostly gaps, each tap's own samples."""
    count, taps = outputs.stop - outputs.start, len(phase.taps)
    first = phase.origin + outputs.start * sweep.stride
    length = (count - 1) * sweep.stride + (taps - 1) * sweep.dilation + 1
    if length <= 2 * count * taps:
        return _Reach(range(first, first + length), sweep.stride, sweep.dilation)
    offsets = np.add.outer(np.arange(taps) * sweep.dilation, np.arange(count) * sweep.stride)
    return _Reach(first + offsets.ravel(), 1, count)


def weight_gradient(problem: Problem, x: HostArray, g: HostArray, dw: HostArray) -> None:
    """Fill `dw`, which has zeros, for a forward layer."""
    if not problem.channel_axis:
        x, g = x[None], g[None]
    dtype, groups, outs = sum_dtype(problem.dtype), problem.groups, problem.out_channels
    phases, shape = [sweep.phases[0] for sweep in problem.sweeps], (len(g), *g.shape[2:])
    with stage(None, "host_gradient", "matrix products, on the CPU"), np.errstate(all="ignore"):
        sums = np.zeros((groups, outs, *dw.shape[1:]), dtype)
        for windows, box in _blocks(problem, phases, x, shape, outs, dtype):
            left = g.swapaxes(0, 1)[(..., *box)].astype(dtype, copy=False)
            if (
                sums.shape[1:3] == (1, 1)
                and _is_channels_last(windows)
                and left[0].size <= 8 * _RUN
            ):
                taps, rest = list(range(dw.ndim - 1)), list(range(dw.ndim - 1, windows.ndim))
                sums[:, 0, 0] += np.einsum(
                    windows, taps + rest, _channels_last(left), [0, *rest], taps
                )
            else:
                products = left.reshape(groups, outs, -1) @ _columns(windows, groups).swapaxes(1, 2)
                total = _by_depth(sums, windows)
                total += products.reshape(total.shape)
        dw[...] = sums.reshape(dw.shape)
