"""`KernelMap`, and the checks of the arguments that make one."""

import itertools
import weakref
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from cuconv._base.checks import PerAxis, as_count, as_integers, check_choice, per_axis
from cuconv._base.dtypes import INT32
from cuconv._base.spec import Array, HostArray
from cuconv._interop.adapter import Keeper, Origin
from cuconv._interop.arrays import as_array, common_device, on_device, to_host
from cuconv._interop.exchange import current_origin, exchanges
from cuconv._interop.handles import make_handle
from cuconv._primitives.copying import copied, readable
from cuconv._runtime.device import Device
from cuconv._runtime.memory import upload
from cuconv._sparse import host_mapping, mapping
from cuconv._sparse.grid import (
    MAX_RANK,
    Cloud,
    Mapping,
    Sites,
    TapAxis,
    Window,
    centred_window,
    check_map_size,
)
from cuconv._sparse.neighbor_map import NeighborMap, invert
from cuconv._sparse.op import SparseLayer

MODES = ("same", "full")


class _Listed(NamedTuple):
    """Sites as a pickle has them, on the host."""

    coords: HostArray
    batch: HostArray | None


class KernelMap(Keeper):
    """Which input row each tap of each output row reads.

    Make one with `sparse_kernel_map` or `from_neighbors`. It never changes, so layers, threads and
    streams may share it. Its arrays are of the kind of its coordinates, and where those were. NumPy
    arrays are read-only, and for any other kind each access gives a new copy.

    Examples
    --------
    >>> from cuconv import sparse_kernel_map
    >>> kmap = sparse_kernel_map([[0], [1], [5]], 3)
    >>> kmap.offsets.ravel().tolist(), kmap.neighbors.T.tolist()
    ([-1, 0, 1], [[-1, 0, 1], [0, 1, -1], [-1, 2, -1]])
    """

    __module__ = "cuconv"
    __slots__ = (
        "__weakref__",
        "_handle",
        "_op",
        "_origin",
        "_original",
        "_outputs",
        "_sites",
        "_transposed",
    )
    _op: SparseLayer
    _handle: Array  # A compiled graph finds the op by this number.
    _outputs: int
    _sites: tuple[Sites | _Listed, ...] | None  # The inputs and the outputs.
    _transposed: "KernelMap | None"
    _original: "weakref.ref[KernelMap] | None"  # A cycle would keep GPU memory past its time.

    def __init__(self) -> None:
        raise TypeError("make a KernelMap with sparse_kernel_map or KernelMap.from_neighbors.")

    @classmethod
    @exchanges("neighbors")
    def from_neighbors(cls, neighbors: Any, n_in: int, kernel_size: PerAxis) -> "KernelMap":
        """Make a map from a table of neighbours, such as another library's. It waits for the GPU.

        Parameters
        ----------
        neighbors : array_like of int
            ``(taps, outputs)``: an input row, or -1 for none. A row appears at most once in each
            tap. It is copied.
        n_in : int
            The number of input rows.
        kernel_size : int or sequence of int
            The kernel's shape. One int stands for as many axes as give the number of taps.

        Returns
        -------
        KernelMap
            It knows no sites, so its `out_coords` and `out_batch` are None.

        Examples
        --------
        >>> from cuconv import KernelMap
        >>> KernelMap.from_neighbors([[-1, 0], [0, 2]], 3, 2).T.neighbors
        array([[ 1, -1, -1],
               [ 0, -1,  1]], dtype=int32)
        """
        neighbors, device = _as_integers("neighbors", neighbors, "(taps, outputs)", 2)
        n_in, (taps, outputs) = as_count("n_in", n_in, 0), neighbors.shape
        sizes = as_integers("kernel_size", kernel_size, 1)
        if not isinstance(sizes, tuple):
            ranks = (rank for rank in range(1, MAX_RANK + 1) if sizes**rank == taps)
            sizes = (sizes,) * next(ranks, 1)
        window = centred_window(sizes)
        if window.taps != taps:
            raise ValueError(
                f"neighbors has shape {neighbors.shape}, but needs a row for each tap of "
                f"kernel_size={kernel_size!r}."
            )
        check_map_size(taps, max(n_in, outputs), device)
        with on_device(device):
            neighbors = copied(neighbors)
            invert(device, neighbors, n_in)
            neighbors = neighbors.astype(INT32, copy=False)
            made = NeighborMap(device, neighbors, n_in, window, any_rank=sizes == (1,)).ready()
        return object.__new__(cls)._keep(SparseLayer(made, current_origin()), None)

    def _keep(self, op: SparseLayer, sites: tuple[Sites | _Listed, ...] | None) -> Self:
        self._op, self._sites, self._outputs = op, sites, op.map.outputs
        self._handle, self._origin = make_handle(op), op._origin
        self._transposed = self._original = None
        return self

    def __repr__(self) -> str:
        made = self._op.map
        return (
            f"<KernelMap from {made.inputs} to {made.outputs} rows, "
            f"kernel {made.window.shape}, on {made.device or 'the host'}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        self._fetch_state(state := dict[str, Any]())
        return state

    @exchanges("self")
    def _fetch_state(self, state: dict[str, Any]) -> None:
        """A result would be made of the map's own kind of arrays, and a pickle has NumPy's."""
        made = self._op.map
        sites = self._sites and [
            [self._on_host(s, batch) for batch in (False, True)] for s in self._sites
        ]
        state |= {
            "neighbors": made.on_host(),
            "inputs": made.inputs,
            "window": [list(axis) for axis in made.window.axes[1:]],
            "same_rows": made.same_rows,
            "any_rank": not made.kernel_shape,
            "sites": sites,
            "place": self._origin.place,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        origin, neighbors, sites = Origin.at(state["place"]), state["neighbors"], state["sites"]
        window, device = Window(*itertools.starmap(TapAxis, state["window"])), origin.device
        with on_device(device):
            arguments = state["inputs"], window, state["same_rows"], state["any_rank"]
            made = NeighborMap(
                device, readable("kmap", neighbors, None, device), *arguments
            ).ready()
        self._keep(SparseLayer(made, origin), sites and tuple(itertools.starmap(_Listed, sites)))

    @property
    @exchanges("self")
    def neighbors(self) -> Array:
        """``(taps, outputs)`` of int32: the input row under each tap, or -1."""
        neighbors = self._op.map.neighbors
        return copied(neighbors) if neighbors.device else neighbors.host.view()

    @property
    @exchanges("self")
    def offsets(self) -> Array:
        """``(taps, D)`` of int64: each tap's place, dilation included. `T` has the same."""
        return self._placed("offsets", self._op.map.window.offsets()[:, 1:].copy())

    @property
    @exchanges("self")
    def out_coords(self) -> Array | None:
        """``(outputs, D)``: the site of each output row."""
        return self._sites and self._unpacked(self._sites[1], batch=False)

    @property
    @exchanges("self")
    def out_batch(self) -> Array | None:
        """``(outputs,)``: the batch number of each output row, or None if no batch was given."""
        return self._sites and self._unpacked(self._sites[1], batch=True)

    @property
    def T(self) -> "KernelMap":
        """The map of the transposed layer, back to the input rows. The first access waits."""
        known = self._original() if self._original is not None else None
        if known is None:
            known = self._transposed
        return self._transpose() if known is None else known

    @exchanges("self")
    def _transpose(self) -> "KernelMap":
        sites = self._sites and self._sites[::-1]
        self._transposed = transposed = object.__new__(KernelMap)._keep(
            self._op.transposed(), sites
        )
        transposed._original = weakref.ref(self)
        return transposed

    def _unpacked(self, sites: Sites | _Listed, batch: bool) -> Array | None:
        """The sites' coordinates, or their batch numbers if they have any."""
        if isinstance(sites, _Listed):
            return None if sites[batch] is None else self._placed("sites", np.array(sites[batch]))
        device, rank = self._origin.device, len(self._op.map.window.shape)
        axes, dtype = (range(1), sites.batch_dtype) if batch else (range(1, 1 + rank), sites.dtype)
        if dtype is None:
            return None
        with on_device(device):
            if device:
                found = mapping.unpack(device, sites, rank, axes, dtype)
            else:
                found = _read_only(host_mapping.unpack(sites, axes, dtype))
        return found[:, 0] if batch else found

    def _on_host(self, sites: Sites | _Listed, batch: bool) -> HostArray | None:
        found = self._unpacked(sites, batch)
        return None if found is None else to_host(found, self._origin.device)

    def _placed(self, name: str, array: HostArray) -> Array:
        """A new host array, where the map is."""
        with on_device(device := self._origin.device):
            return upload(device, name, array) if device else _read_only(array)


def check_map(kmap: object) -> None:
    if not isinstance(kmap, KernelMap):
        raise TypeError(
            f"kmap must be a KernelMap; got a {type(kmap).__name__}. "
            "Make one with sparse_kernel_map(coords, kernel_size)."
        )


def make_map(
    coords: Any, sizes: Any, stride: Any, dilation: Any, mode: str, batch: Any, out_coords: Any
) -> KernelMap:
    """Do what `sparse_kernel_map` does. Checks that need no values come before any work."""
    check_choice("mode", mode, MODES)
    cloud, sources = _as_cloud("coords", coords, "batch", batch)
    (rows, rank), device = cloud.coords.shape, common_device(*sources)
    settings = (
        as_integers("kernel_size", sizes, 1),
        as_integers("stride", stride, 1),
        as_integers("dilation", dilation, 1),
    )
    window, targets = _window_of(rank, *settings), None
    if out_coords is not None:
        targets, target_sources = _as_targets(out_coords, batch is not None, rank)
        device = common_device(device, common_device(*target_sources))
        check_map_size(window.taps, len(targets.coords), device)
    elif mode == "same":
        window = window.covering
    check_map_size(window.taps, rows, device)

    if device is None:
        return _map_of(None, host_mapping.find_mapping(cloud, window, mode, targets), window)
    with device.make_current():
        cloud = _moved(cloud, sources, device)
        targets = targets and _moved(targets, target_sources, device)
        found, scheduled, finish = mapping.begin_mapping(device, cloud, window, mode, targets)
        kmap = _map_of(device, found, window)
        finish(kmap._op.map.keep_schedule(device, *scheduled) if scheduled else None)
    return kmap


def _map_of(device: Device | None, found: Mapping, window: Window) -> KernelMap:
    neighbors, inputs, outputs = found
    made = NeighborMap(device, neighbors, len(inputs.keys), window, inputs is outputs)
    return object.__new__(KernelMap)._keep(SparseLayer(made, current_origin()), (inputs, outputs))


@lru_cache(maxsize=256)
def _window_of(rank: int, *settings: Any) -> Window:
    named = zip(("kernel_size", "stride", "dilation"), settings, strict=True)
    return centred_window(*(per_axis(*each, rank, f"coords has {rank} columns") for each in named))


_Placed = tuple[Cloud, tuple[Device | None, Device | None]]


def _as_cloud(name: str, coords: Any, batch_name: str, batch: Any) -> _Placed:
    coords, device = _as_integers(name, coords, "(rows, D)", 2)
    if not 1 <= coords.shape[1] <= MAX_RANK:
        raise ValueError(
            f"{name} must have shape (rows, D) with D from 1 to {MAX_RANK}; got {coords.shape}."
        )
    batch_device = None
    if batch is not None:
        batch, batch_device = _as_integers(batch_name, batch, "(rows,)", 1)
        if len(batch) != len(coords):
            raise ValueError(
                f"{batch_name} has {len(batch)} numbers for {len(coords)} rows of {name}. "
                "Give one for each row."
            )
    return Cloud(coords, batch, name, batch_name), (device, batch_device)


def _as_targets(out_coords: Any, has_batch: bool, rank: int) -> _Placed:
    is_pair = isinstance(out_coords, tuple | list) and len(out_coords) == 2
    is_pair = is_pair and as_array("out_coords", out_coords[0])[0].ndim == 2
    if has_batch and not (is_pair and out_coords[1] is not None):
        raise ValueError("with batch, out_coords must be the pair (coords, batch) of the outputs.")
    coords, batch = out_coords if is_pair else (out_coords, None)
    if batch is not None and not has_batch:
        raise ValueError("out_coords has batch numbers, but coords has none. Pass batch too.")
    placed = _as_cloud("out_coords", coords, "the batch of out_coords", batch)
    if placed[0].coords.shape[1] != rank:
        raise ValueError(f"out_coords has shape {placed[0].coords.shape}, but coords has D={rank}.")
    return placed


def _as_integers(name: str, value: Any, shape: str, ndim: int) -> tuple[Array, Device | None]:
    array, device = as_array(name, value)
    if not array.size and isinstance(value, list | tuple):  # NumPy takes it for floats.
        array = array.astype(np.int64)
    if array.dtype.kind not in "iu":
        remedy = " Round points to voxels, as floor(points / size).astype(int)." * (
            "coords" in name
        )
        raise TypeError(f"{name} must hold integers; got dtype {array.dtype}.{remedy}")
    if array.ndim != ndim:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    return array, device


def _moved(cloud: Cloud, sources: tuple[Device | None, Device | None], device: Device) -> Cloud:
    """Only host arrays need it, since an op copies what is misaligned."""
    coords, batch, name, batch_name = cloud
    coords = coords if sources[0] else upload(device, name, coords)
    batch = batch if batch is None or sources[1] else upload(device, batch_name, batch)
    return Cloud(coords, batch, name, batch_name)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
