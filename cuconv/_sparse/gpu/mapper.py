"""Finds a cloud's neighbours on the GPU, with hash tables. kernels_cu/sparse/ has the details."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cuconv._core.device import Array, Device
from cuconv._core.dtypes import INT32, INT64, DType
from cuconv._core.integers import ceil_div, contiguous_strides
from cuconv._core.launch import Launch, item_blocks, itemwise
from cuconv._core.profile import stage
from cuconv._core.sources import TemplateArgument
from cuconv._core.structs import indices
from cuconv._sparse.grid import Bounds, Box, Cloud, Sites, Window

PLAN = "kernel map"
_BOUNDED_ROWS = 4  # By each thread.
_PROBED_TAPS = 4
_UINT32, _UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)


class HashIndex(NamedTuple):
    keys: Array
    table: Array
    bits: int


@dataclass(frozen=True)
class GpuMapper:
    """The `Mapper` protocol on the current card."""

    device: Device

    def bounds(self, cloud: Cloud) -> Bounds:
        instance, arrays, layout = _describe(cloud)
        axes = 1 + cloud.coords.shape[1]
        found = self.device.zeros((2 * axes,), _UINT64)
        blocks = item_blocks(ceil_div(len(cloud.coords), _BOUNDED_ROWS))
        self._kernel("find_bounds", *instance, _BOUNDED_ROWS).over(blocks, *arrays, found, layout)
        values = self.device.download(found).tolist()
        least = tuple([2**63 - 1 - value for value in values[:axes]])
        return Bounds(least, tuple([value - 2**63 for value in values[axes:]]))

    def index(self, cloud: Cloud, box: Box) -> HashIndex:
        instance, arrays, layout = _describe(cloud)
        rows = len(cloud.coords)
        bits = (3 * rows).bit_length()  # Most probes are for absent sites, and end at a gap.
        keys, table = self.device.empty((rows,), INT64), self.device.zeros((2**bits + 1,), INT32)
        self._kernel("index_sites", *instance).over(
            item_blocks(rows), *arrays, keys, table, layout, _box(box), np.int64(bits)
        )
        return HashIndex(keys, table, bits)

    def has_duplicates(self, index: HashIndex) -> bool:
        return bool(self.device.download(index.table[-1:])[0])

    def reached(self, inputs: Sites, window: Window, box: Box) -> Array:
        fields, items = [], len(inputs.keys)
        for axis, low in zip(window.axes, box.low, strict=True):
            common = math.gcd(axis.stride, axis.dilation)
            period = axis.dilation // common
            inverse = pow(-axis.stride // common, -1, period)
            candidates = ceil_div(axis.span // axis.stride + 1, period)
            origin = low * axis.stride + axis.first
            fields += [origin, axis.stride, axis.span, common, period, inverse, candidates]
            items *= candidates

        most = min(items, box.volume)
        bits = (most + most // 2).bit_length()
        dtype = _UINT32 if box.volume < 2**32 else _UINT64  # Narrow keys sort in half the passes.
        keys, table = self.device.empty((most,), dtype), self.device.zeros((2**bits + 1,), dtype)
        structs = _box(inputs.box), _box(box), indices(*fields, items), np.int64(bits)
        self._kernel("reach_sites", dtype, len(box.low)).over(
            item_blocks(items), inputs.keys, keys, table, *structs
        )
        keys = keys[: self.device.download(table[-1:])[0]]
        with stage(self.device, "sort_sites", PLAN):
            keys.sort()
        # A view would keep all the unused room alive.
        return keys.copy() if 8 * len(keys) < most else keys

    def neighbors(
        self, index: HashIndex, box: Box, outputs: Sites, window: Window, reach: Bounds
    ) -> Array:
        taps, rows = window.taps, len(outputs.keys)
        fields = []
        for axis, *near, pitch in zip(
            window.axes, *reach, contiguous_strides(box.extents), strict=True
        ):
            tap_step = pitch * axis.dilation * (axis.taps > 1)
            fields += [*near, axis.stride, axis.first, axis.taps, tap_step]
        blocks = item_blocks(rows)
        neighbors = self.device.empty((taps, rows), INT32)
        self._kernel("find_neighbors", outputs.keys.dtype, len(box.low), _PROBED_TAPS).over(
            blocks * ceil_div(taps, _PROBED_TAPS),
            *(index.keys, index.table, outputs.keys, neighbors),
            *(_box(box), _box(outputs.box), indices(*fields, rows, taps, blocks)),
            np.int64(index.bits),
        )
        return neighbors

    def unpack(self, sites: Sites, axes: range, dtype: DType) -> Array:
        keys, box = sites.keys, sites.box
        coords = self.device.empty((len(keys), len(axes)), dtype)
        self._kernel("unpack_sites", keys.dtype, dtype, len(box.low), axes.start, len(axes)).over(
            item_blocks(len(keys)), keys, coords, np.int64(len(keys)), _box(box)
        )
        return coords

    def invert(self, neighbors: Array, inputs: int) -> Array | None:
        taps, outputs = neighbors.shape
        inverse, fault = self.device.empty((taps, inputs), INT32), self.device.zeros((1,), INT32)
        inverse.fill(-1)
        sizes = indices(neighbors.size, outputs, inputs)
        self._kernel("invert_neighbors", neighbors.dtype).over(
            item_blocks(neighbors.size), neighbors, inverse, fault, sizes
        )
        return None if self.device.download(fault)[0] else inverse

    def _kernel(self, name: str, *arguments: TemplateArgument) -> Launch:
        return itemwise(self.device, PLAN, f"sparse/{name}.cu", *arguments)


def _describe(cloud: Cloud) -> tuple[tuple[DType, DType, int], tuple[Array, Array], Any]:
    """The template arguments, arrays and struct of a kernel that reads the cloud."""
    coords = cloud.coords
    batch = coords if cloud.batch is None else cloud.batch
    (rows, rank), (row_stride, column_stride), size = coords.shape, coords.strides, coords.itemsize
    strides = row_stride // size, column_stride // size, batch.strides[0] // batch.itemsize
    layout = indices(rows, *strides, cloud.batch is not None)
    return (coords.dtype, batch.dtype, 1 + rank), (coords, batch), layout


def _box(box: Box) -> Any:
    return indices(*box.low, *box.extents)
