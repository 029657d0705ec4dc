"""The same results on the host: matrix products through NumPy, a bounded block at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT32, FLOAT64, DType, is_half, sum_dtype
from cuconv._base.spec import HostArray
from cuconv._layers.problem import Problem
from cuconv._layers.sweeps import Phase, Sweep
from cuconv._runtime.profile import stage

_BLOCK_ELEMENTS = 2**20  # A block's windows then stay in the CPU's cache.


def apply(
    problem: Problem, x: HostArray, weight: HostArray, bias: HostArray | None, y: HostArray
) -> None:
    """Fill `y`, a new array."""
    with stage(None, "host_layer", "matrix products, on the CPU"), np.errstate(all="ignore"):
        if not problem.channel_axis:
            x, y = x[None], y[None]
        if bias is not None:
            bias = bias.reshape(-1, *[1] * len(problem.sweeps))
        if problem.has_gaps:
            y[...] = 0 if bias is None else bias
        if problem.has_products:
            for phases in itertools.product(*(sweep.phases for sweep in problem.sweeps)):
                _apply_phase(problem, phases, x, weight, bias, y)


def _apply_phase(
    problem: Problem,
    phases: Sequence[Phase],
    x: HostArray,
    weight: HostArray,
    bias: HostArray | None,
    y: HostArray,
) -> None:
    dtype, groups = _product_dtype(problem), problem.groups
    weight = weight[:, :, *(slice(phase.taps.start, None, phase.taps.step) for phase in phases)]
    weight = weight.reshape(groups, -1, *weight.shape[1:]).astype(dtype, copy=False)
    matrices = weight.swapaxes(1, 2) if problem.transposed else weight
    matrices = matrices.reshape(groups, problem.out_channels, -1)
    y = y[:, :, *(slice(phase.outputs.start, None, phase.outputs.step) for phase in phases)]

    for windows, target in unfolded(problem, phases, x, y):
        columns = np.ascontiguousarray(windows, dtype).reshape(groups, matrices.shape[2], -1)
        sums = (matrices @ columns).reshape(-1, len(target), *target.shape[2:]).swapaxes(0, 1)
        if problem.x_dtype.itemsize == 1:
            sums = sums.astype(np.int64)  # Integers wrap in the cast to int32, as on a GPU.
        target[...] = sums if bias is None else sums + bias.astype(sums.dtype)


def unfolded(
    problem: Problem, phases: Sequence[Phase], x: HostArray, y: HostArray
) -> Iterator[tuple[HostArray, HostArray]]:
    """Blocks of a phase's outputs `y`, each after its `_windows`. Both have a batch axis."""
    depth = problem.in_channels * math.prod(len(phase.taps) for phase in phases)
    positions = _BLOCK_ELEMENTS // (problem.groups * max(depth, problem.out_channels))
    for members, *box in _blocks((len(y), *y.shape[2:]), max(positions, 64)):
        yield _windows(problem, phases, x[members], box), y[members, :, *box]


def _product_dtype(problem: Problem) -> DType:
    if problem.x_dtype.itemsize == 1:
        return FLOAT64  # float64 has BLAS, and holds any sum of 2^37 such products exactly.
    return FLOAT32 if is_half(problem.dtype) else problem.dtype


def _blocks(shape: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Cut an array into boxes of at most this many elements, keeping the last axes whole."""
    sizes = [max(min(most // math.prod(shape[a + 1 :]), n), 1) for a, n in enumerate(shape)]
    return itertools.product(
        *(
            [slice(start, min(start + size, n)) for start in range(0, n, size)]
            for n, size in zip(shape, sizes, strict=True)
        )
    )


def _windows(
    problem: Problem, phases: Sequence[Phase], x: HostArray, box: Sequence[slice]
) -> HostArray:
    """The samples under the taps for a box of outputs, as (channel, *tap, member, *output)."""
    rank = len(phases)
    reaches = [_reach(*each) for each in zip(problem.sweeps, phases, box, strict=True)]
    # The axes that shrink most go first, so that no copy is larger than the last.
    for axis in sorted(range(rank), key=lambda a: len(reaches[a].samples) / x.shape[2 + a]):
        x = _extend(x, 2 + axis, reaches[axis].samples, problem.boundary)
    spans = [(len(p.taps) - 1) * r.dilation + 1 for p, r in zip(phases, reaches, strict=True)]
    windows = sliding_window_view(x, spans, range(2, 2 + rank))  # type: ignore[call-overload]
    steps = [reach.stride for reach in reaches] + [reach.dilation for reach in reaches]
    spaced: HostArray = windows[..., *(slice(None, None, step) for step in steps)]
    return spaced.transpose(1, *range(2 + rank, 2 + 2 * rank), 0, *range(2, 2 + rank))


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


def _extend(x: HostArray, axis: int, samples: range | HostArray, boundary: Boundary) -> HostArray:
    """These samples of `x` along an axis. A stretch with no padding gives a view."""
    n = x.shape[axis]
    if isinstance(samples, range) and samples.start >= 0 and samples.stop <= n:
        return x[(slice(None),) * axis + (slice(samples.start, samples.stop),)]
    indices = np.arange(samples.start, samples.stop) if isinstance(samples, range) else samples
    if boundary == Boundary.WRAP:
        sources = indices % n
    elif boundary == Boundary.REFLECT:
        sources = n - 1 - abs(indices % max(2 * n - 2, 1) - (n - 1))
    else:
        sources = indices.clip(0, n - 1)
    extended: HostArray = x[(slice(None),) * axis + (sources,)]
    if boundary == Boundary.ZERO:
        extended[(slice(None),) * axis + (sources != indices,)] = 0
    return extended


def weight_gradient(problem: Problem, x: HostArray, g: HostArray, dw: HostArray) -> None:
    """Fill `dw`, for a forward layer."""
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
