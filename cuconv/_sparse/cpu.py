"""The same maps and results on the host, by sorting, searching and NumPy's matrix products."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._core.dtypes import FLOAT32, DType, is_half
from cuconv._core.integers import contiguous_strides
from cuconv._core.profile import stage
from cuconv._sparse.grid import Bounds, Box, Cloud, Sites, Window
from cuconv._sparse.problem import Problem

HostArray: TypeAlias = NDArray[Any]

_BLOCK_ELEMENTS = 2**20  # Of the rows gathered for one product, which then stay in the CPU's cache.


class SortedIndex(NamedTuple):
    keys: HostArray
    order: HostArray


class HostMapper:
    """The `Mapper` protocol on the host."""

    def bounds(self, cloud: Cloud) -> Bounds:
        columns = _columns(cloud)
        return Bounds(tuple(columns.min(1).tolist()), tuple(columns.max(1).tolist()))

    def index(self, cloud: Cloud, box: Box) -> SortedIndex:
        keys = _keys(box, _columns(cloud))
        return SortedIndex(keys, keys.argsort())

    def has_duplicates(self, index: SortedIndex) -> bool:
        return not np.diff(index.keys[index.order]).all()

    def reached(self, inputs: Sites, window: Window, box: Box) -> HostArray:
        sites = _sites(inputs)
        strides = np.array([[axis.stride] for axis in window.axes])
        if window == window.cells():
            return np.unique(_keys(box, sites // strides))
        keys = []
        for offset in window.offsets():
            outputs, rests = np.divmod(sites - offset[:, None], strides)
            keys.append(_keys(box, outputs[:, ~rests.any(0)]))
        return np.unique(np.concatenate(keys))

    def neighbors(
        self, index: SortedIndex, box: Box, outputs: Sites, window: Window, reach: Bounds
    ) -> HostArray:
        sites = _sites(outputs)
        least, greatest = np.array(reach)[..., None]
        (near,) = ((sites >= least) & (sites <= greatest)).all(0).nonzero()
        centres = _keys(box, sites[:, near] * np.array([[axis.stride] for axis in window.axes]))
        ascending = centres.argsort()  # Searches in order are several times as fast.
        near, centres = near[ascending], centres[ascending]

        keys = index.keys[index.order]
        neighbors = np.full((window.taps, len(outputs.keys)), -1, np.int32)
        shifts = window.offsets() @ contiguous_strides(box.extents)
        for rows, shift in zip(neighbors, shifts, strict=True):
            wanted = centres + shift
            places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            found = keys[places] == wanted
            rows[near[found]] = index.order[places[found]]
        return neighbors

    def unpack(self, sites: Sites, axes: range, dtype: DType) -> HostArray:
        return _sites(sites)[axes].T.astype(dtype, order="C")

    def invert(self, neighbors: HostArray, inputs: int) -> HostArray | None:
        if neighbors.size and not -1 <= int(neighbors.min()) <= int(neighbors.max()) < inputs:
            return None
        inverse = np.full((len(neighbors), inputs), -1, np.int32)
        for rows, inverse_rows in zip(neighbors, inverse, strict=True):
            (outputs,) = (rows >= 0).nonzero()
            inverse_rows[rows[outputs]] = outputs
        repeated = np.count_nonzero(inverse >= 0) < np.count_nonzero(neighbors >= 0)
        return None if repeated else inverse


def _columns(cloud: Cloud) -> HostArray:
    """[axis][row]."""
    columns = np.zeros((1 + cloud.coords.shape[1], len(cloud.coords)), np.int64)
    columns[1:] = cloud.coords.T
    if cloud.batch is not None:
        columns[0] = cloud.batch
    return columns


def _keys(box: Box, columns: HostArray) -> HostArray:
    keys: HostArray = contiguous_strides(box.extents) @ (columns - np.array(box.low)[:, None])
    return keys


def _sites(sites: Sites) -> HostArray:
    """[axis][row]."""
    low, extents = np.array(sites.box)[..., None]
    pitches = np.array(contiguous_strides(sites.box.extents))[:, None]
    columns: HostArray = sites.keys // pitches % extents + low
    return columns


def apply(
    problem: Problem,
    neighbors: HostArray,
    features: HostArray,
    weights: HostArray,
    bias: HostArray | None,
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
            target[...] = sums if bias is None else sums + bias.astype(dtype)
