"""Makes a map on the host, by sorting and searching. It also words the faults that a GPU finds."""

import math
from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.integers import contiguous_strides
from cuconv._base.spec import HostArray
from cuconv._sparse.grid import Bounds, Box, Cloud, Mapping, Sites, Window, check_map_size


class _Indexed(NamedTuple):
    sites: Sites
    bounds: Bounds | None  # None for an empty cloud.
    order: HostArray  # This permutation sorts the keys.


def find_mapping(cloud: Cloud, window: Window, mode: str, targets: Cloud | None) -> Mapping:
    inputs = index(cloud, window)
    if targets is not None:
        outputs = index(targets).sites
    elif inputs.bounds and (reaching := window.reaching(mode)):
        outputs = _reached(cloud, inputs.bounds.reached(reaching), reaching, mode)
    else:
        outputs = inputs.sites
    check_map_size(window.taps, len(outputs.keys), None)
    neighbors = np.full((window.taps, len(outputs.keys)), -1, np.int32)
    if inputs.bounds and neighbors.size:
        _search(neighbors, inputs, inputs.bounds.reached(window), outputs, window)
    return Mapping(neighbors, inputs.sites, outputs)


def index(cloud: Cloud, window: Window | None = None) -> _Indexed:
    """Raise if the cloud's box is too large, or if it has a site twice."""
    columns = _columns(cloud)
    if not columns.size:
        return _Indexed(cloud.sites(columns[0], None), None, columns[0])
    bounds = Bounds(columns.min(1).tolist(), columns.max(1).tolist())
    box = cloud.box(bounds, window)
    keys = _keys(box, columns)
    order = keys.argsort(kind="stable")
    if (repeats := (np.diff(keys[order]) == 0).nonzero()[0]).size:
        first, second = order[repeats[0] :][:2].tolist()
        number, *site = columns[:, first].tolist()
        raise ValueError(
            f"{cloud.name} has a duplicate: rows {first} and {second} are both {tuple(site)}"
            f"{f' in batch {number}' * (cloud.batch is not None)}. "
            "Keep one row for each site, for instance with unique(coords, axis=0)."
        )
    return _Indexed(cloud.sites(keys, box), bounds, order)


def unpack(sites: Sites, axes: range, dtype: DType) -> HostArray:
    """A new array of [row][axis]."""
    if not len(sites.keys):
        return np.empty((0, len(axes)), dtype)
    return _sites(sites)[axes].T.astype(dtype, order="C")


def invert(neighbors: HostArray, inputs: int) -> HostArray:
    """[tap][input]. Raise if a row is out of range, or repeated within a tap."""
    inverse = np.full((len(neighbors), inputs), -1, np.int32)
    for tap, (rows, inverse_rows) in enumerate(zip(neighbors, inverse, strict=True)):
        if (outside := (rows < -1) | (rows >= inputs)).any():
            raise ValueError(
                f"neighbors[{tap}, {outside.argmax()}] is {rows[outside][0]}, which is out of "
                f"range for n_in={inputs}. Use a row below n_in, or -1 for none."
            )
        (outputs,) = (rows >= 0).nonzero()
        rows = rows[outputs]
        inverse_rows[rows] = outputs
        if (repeated := rows[inverse_rows[rows] != outputs]).size:
            raise ValueError(
                f"neighbors[{tap}] has input row {repeated[0]} repeated. Within a tap, each input "
                "row can serve only one output."
            )
    return inverse


def _reached(cloud: Cloud, bounds: Bounds, window: Window, mode: str) -> Sites:
    box, sites = Box.around("the output sites", bounds), _columns(cloud)
    if not math.prod(box.extents):
        return cloud.sites(sites[0, :0], None)
    if mode == "same":
        return cloud.sites(np.unique(_keys(box, sites // _strides(window))), box, bounds)
    keys = []
    for offset in window.offsets():
        outputs, rests = np.divmod(sites - offset[:, None], _strides(window))
        keys.append(_keys(box, outputs[:, ~rests.any(0)]))
    return cloud.sites(np.unique(np.concatenate(keys)), box, bounds)


def _search(
    neighbors: HostArray, inputs: _Indexed, reach: Bounds, outputs: Sites, window: Window
) -> None:
    """Fill in the neighbours of the outputs within `reach`."""
    sites, box = _sites(outputs), inputs.sites.box
    least, greatest = np.array(reach)[..., None]
    (near,) = ((sites >= least) & (sites <= greatest)).all(0).nonzero()
    centres = _keys(box, sites[:, near] * _strides(window))
    ascending = centres.argsort()  # Searches in order are several times as fast.
    near, centres = near[ascending], centres[ascending]

    keys = inputs.sites.keys[inputs.order]
    shifts = window.offsets() @ contiguous_strides(box.extents)
    for rows, shift in zip(neighbors, shifts, strict=True):
        wanted = centres + shift
        places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        found = keys[places] == wanted
        rows[near[found]] = inputs.order[places[found]]


def _strides(window: Window) -> HostArray:
    return np.array([[axis.stride] for axis in window.axes])


def _columns(cloud: Cloud) -> HostArray:
    """The cloud's batch numbers and coordinates, as [axis][row]."""
    columns = np.zeros((1 + cloud.coords.shape[1], len(cloud.coords)), np.int64)
    columns[1:] = cloud.coords.T
    if cloud.batch is not None:
        columns[0] = cloud.batch
    return columns


def _keys(box: Box, columns: HostArray) -> HostArray:
    keys: HostArray = contiguous_strides(box.extents) @ (columns - np.array(box.low)[:, None])
    return keys


def _sites(sites: Sites) -> HostArray:
    """The sites' batch numbers and coordinates, as [axis][row]."""
    low, extents = np.array(sites.box)[..., None]
    pitches = np.array(contiguous_strides(sites.box.extents))[:, None]
    columns: HostArray = sites.keys // pitches % extents + low
    return columns
