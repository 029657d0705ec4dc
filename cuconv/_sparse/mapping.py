"""Works out a map's output sites and neighbours, in the same steps on the host and on a GPU."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from cuconv._core.arrays import check_size
from cuconv._core.device import Array, Device
from cuconv._core.dtypes import INT32, INT64, DType
from cuconv._sparse.cpu import HostMapper
from cuconv._sparse.gpu.mapper import GpuMapper
from cuconv._sparse.grid import MAX_ROWS, Bounds, Box, Cloud, Sites, Window


class Mapper(Protocol):
    """Clouds and indices have at least one row."""

    def bounds(self, cloud: Cloud) -> Bounds:
        """It waits."""

    def index(self, cloud: Cloud, box: Box) -> Any:
        """A way to find a key's row. Its `keys` are those of the rows."""

    def has_duplicates(self, index: Any) -> bool:
        """It waits."""

    def reached(self, inputs: Sites, window: Window, box: Box) -> Array:
        """The sorted keys in `box` of the sites that have an input under a tap. It waits."""

    def neighbors(
        self, index: Any, box: Box, outputs: Sites, window: Window, reach: Bounds
    ) -> Array:
        """[tap][output]. `box` is that of the index, and `reach` bounds the outputs near it."""

    def unpack(self, sites: Sites, axes: range, dtype: DType) -> Array:
        """A new array of [row][axis]."""

    def invert(self, neighbors: Array, inputs: int) -> Array | None:
        """[tap][input], or None if a row is out of range or repeated within a tap. It waits."""


def mapper_for(device: Device | None) -> Mapper:
    return HostMapper() if device is None else GpuMapper(device)


class Indexed(NamedTuple):
    """A cloud with its keys. An empty one has no bounds and no index."""

    cloud: Cloud
    sites: Sites
    bounds: Bounds | None
    lookup: Any


class Mapping(NamedTuple):
    neighbors: Array
    inputs: Sites
    outputs: Sites  # The same object as `inputs`, if the rows are the same.
    unchecked: tuple[Indexed, ...]  # For `check_distinct`, once other work has been queued.


def find_mapping(
    device: Device | None, cloud: Cloud, window: Window, mode: str, targets: Cloud | None
) -> Mapping:
    mapper = mapper_for(device)
    inputs = _index(device, cloud, window)
    unchecked: tuple[Indexed, ...] = (inputs,)
    if targets is not None:
        unchecked += (_index(device, targets, None),)
        outputs = unchecked[-1].sites
    elif mode == "same" and all(axis.stride == 1 for axis in window.axes):
        outputs = inputs.sites
    else:
        outputs = _reached(device, inputs, window.cells() if mode == "same" else window)

    shape = window.taps, len(outputs.keys)
    check_map_size(shape, device)
    if inputs.bounds and shape[1]:
        reach = inputs.bounds.reached(window)
        neighbors = mapper.neighbors(inputs.lookup, inputs.sites.box, outputs, window, reach)
    else:
        neighbors = _empty(device, shape, INT32)
        neighbors.fill(-1)
    return Mapping(neighbors, inputs.sites, outputs, unchecked)


def check_map_size(shape: tuple[int, int], device: Device | None) -> None:
    if shape[1] > MAX_ROWS:
        raise ValueError(f"a map takes at most 2^30 rows; got {shape[1]:,}. Split the cloud.")
    check_size(shape, INT32, device, "the map", "Use a smaller kernel_size, or split the cloud")


def check_distinct(device: Device | None, indexed: Indexed) -> None:
    if not (indexed.bounds and mapper_for(device).has_duplicates(indexed.lookup)):
        return
    cloud, keys = indexed.cloud, to_host(device, indexed.sites.keys)
    order = keys.argsort(kind="stable")
    place = np.diff(keys[order]).argmin()
    first, second = order[place : place + 2].tolist()
    site = tuple(to_host(device, cloud.coords[first]).tolist())
    batch = "" if cloud.batch is None else f" in batch {to_host(device, cloud.batch)[first]}"
    raise ValueError(
        f"{cloud.name} has a duplicate: rows {first} and {second} are both {site}{batch}. "
        "Keep one row for each site, for instance with unique(coords, axis=0)."
    )


def invert(device: Device | None, neighbors: Array, inputs: int) -> Array:
    """The neighbours of the transposed layer, from contiguous ones that may be faulty."""
    inverse = mapper_for(device).invert(neighbors, inputs)
    if inverse is not None:
        return inverse
    neighbors = to_host(device, neighbors)
    for tap, rows in enumerate(neighbors):
        if (outside := (rows < -1) | (rows >= inputs)).any():
            output = outside.argmax()
            raise ValueError(
                f"neighbors[{tap}, {output}] is {rows[output]}, which is out of range for "
                f"n_in={inputs}. Use a row below n_in, or -1 for none."
            )
        values, counts = np.unique(rows[rows >= 0], return_counts=True)
        if (counts > 1).any():
            break
    raise ValueError(
        f"neighbors[{tap}] has input row {values[counts.argmax()]} repeated. Within a tap, each "
        "input row can serve only one output."
    )


def to_host(device: Device | None, array: Array) -> Array:
    return array if device is None else device.download(array)


def _empty(device: Device | None, shape: tuple[int, ...], dtype: DType) -> Array:
    return np.empty(shape, dtype) if device is None else device.empty(shape, dtype)


def _no_sites(device: Device | None, cloud: Cloud) -> Sites:
    axes = 1 + cloud.coords.shape[1]
    return Sites.like(cloud, _empty(device, (0,), INT64), Box((0,) * axes, (1,) * axes))


def _index(device: Device | None, cloud: Cloud, window: Window | None) -> Indexed:
    if not len(cloud.coords):
        return Indexed(cloud, _no_sites(device, cloud), None, None)
    mapper = mapper_for(device)
    bounds = mapper.bounds(cloud)
    cloud.check_range(bounds)
    box = Box.around(cloud.name, bounds, window)
    index = mapper.index(cloud, box)
    return Indexed(cloud, Sites.like(cloud, index.keys, box), bounds, index)


def _reached(device: Device | None, inputs: Indexed, window: Window) -> Sites:
    bounds = inputs.bounds and inputs.bounds.reached(window)
    if bounds is None or any(map(int.__gt__, *bounds)):
        return _no_sites(device, inputs.cloud)
    box = Box.around("the output sites", bounds)
    keys = mapper_for(device).reached(inputs.sites, window, box)
    return Sites.like(inputs.cloud, keys, box, bounds)
