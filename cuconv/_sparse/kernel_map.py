"""`KernelMap`, and the checks of the arguments that make one."""

import weakref
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from cuconv._core.arrays import as_array, common_device, move, on_device, readable
from cuconv._core.checks import PerAxis, as_count, as_integers, check_choice, per_axis
from cuconv._core.device import Array, Device
from cuconv._core.dtypes import INT32, DType
from cuconv._sparse.cpu import mapping as cpu
from cuconv._sparse.gpu import mapping as gpu
from cuconv._sparse.gpu.tables import Tables
from cuconv._sparse.grid import MAX_RANK, Cloud, Sites, Window, centred_window, check_map_size

MODES = ("same", "full")


class KernelMap:
    """Which input row each tap of each output row reads.

    Make one with `sparse_kernel_map` or `from_neighbors`. It never changes, so layers, threads and
    streams may share it. Its arrays are where its coordinates were. On the host they are read-only,
    and on a GPU, which has no read-only arrays, each access gives a new copy.
    """

    __slots__ = (
        "__weakref__",
        "_device",
        "_inputs",
        "_neighbors",
        "_original",
        "_sites",
        "_tables",
        "_transposed",
        "_window",
    )
    _device: Device | None
    _neighbors: Array
    _inputs: int
    _window: Window
    _sites: tuple[Sites, Sites] | None  # The inputs and the outputs.
    _tables: dict[Device, Tables]
    _transposed: "KernelMap | None"
    _original: "weakref.ref[KernelMap] | None"  # A cycle would keep GPU memory past its time.

    def __init__(self) -> None:
        raise TypeError("make a KernelMap with sparse_kernel_map or KernelMap.from_neighbors.")

    @classmethod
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
            neighbors = readable(neighbors, device, device).copy(order="C")
            _invert(device, neighbors, n_in)
            return cls._make(device, neighbors.astype(INT32, copy=False), n_in, window, None)

    @classmethod
    def _make(
        cls,
        device: Device | None,
        neighbors: Array,
        inputs: int,
        window: Window,
        sites: tuple[Sites, Sites] | None,
        tables: Tables | None = None,
    ) -> "KernelMap":
        self = object.__new__(cls)
        self._device, self._neighbors, self._inputs = device, neighbors, inputs
        self._window, self._sites = window, sites
        self._tables, self._transposed, self._original = {}, None, None
        if device is None:
            neighbors.flags.writeable = False
        elif tables:
            self._tables[device] = tables
        elif neighbors.size:
            self._tables_on(device)
        return self

    def __repr__(self) -> str:
        return (
            f"<KernelMap from {self._inputs} to {self._neighbors.shape[1]} rows, "
            f"kernel {self._window.shape}, on {self._device or 'the host'}>"
        )

    def __copy__(self) -> "KernelMap":
        return self

    def __deepcopy__(self, memo: object) -> "KernelMap":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a KernelMap cannot be pickled. Send its coordinates, or its neighbors for "
            "KernelMap.from_neighbors."
        )

    @property
    def neighbors(self) -> Array:
        """``(taps, outputs)`` of int32: the input row under each tap, or -1."""
        with on_device(self._device):
            return self._neighbors.copy() if self._device else self._neighbors.view()

    @property
    def offsets(self) -> Array:
        """``(taps, D)`` of int64: each tap's place, dilation included. `T` has the same."""
        offsets = self._window.offsets()[:, 1:].copy()
        with on_device(self._device):
            return self._device.upload(offsets) if self._device else _read_only(offsets)

    @property
    def out_coords(self) -> Array | None:
        """``(outputs, D)``: the site of each output row."""
        if self._sites is None:
            return None
        return self._unpack(range(1, len(self._window.axes)), self._sites[1].dtype)

    @property
    def out_batch(self) -> Array | None:
        """``(outputs,)``: the batch number of each output row, or None if no batch was given."""
        if self._sites is None or (dtype := self._sites[1].batch_dtype) is None:
            return None
        return self._unpack(range(1), dtype)[:, 0]

    @property
    def T(self) -> "KernelMap":
        """The map of the transposed layer, back to the input rows. The first access waits."""
        known = self._transposed or (self._original() if self._original else None)
        if known is not None:
            return known
        taps, outputs = self._neighbors.shape
        check_map_size(taps, self._inputs, self._device)
        sites = self._sites and (self._sites[1], self._sites[0])
        with on_device(self._device):
            inverse = _invert(self._device, self._neighbors, self._inputs)
            transposed = self._make(self._device, inverse, outputs, self._window, sites)
        transposed._original = weakref.ref(self)
        self._transposed = transposed
        return transposed

    def _unpack(self, axes: range, dtype: DType) -> Array:
        assert self._sites is not None
        if self._device is None:
            return _read_only(cpu.unpack(self._sites[1], axes, dtype))
        with self._device.make_current():
            return gpu.unpack(self._device, self._sites[1], len(self._window.shape), axes, dtype)

    def _kernel_shape(self, weights_shape: tuple[int, ...]) -> tuple[int, ...]:
        """What the weights must have. One tap of `from_neighbors` says nothing of the rank."""
        is_open = self._sites is None and self._window.shape == (1,)
        return (1,) * max(len(weights_shape) - 2, 1) if is_open else self._window.shape

    def _tables_on(self, device: Device) -> Tables:
        """A map from the host is copied to a card when it is first used there."""
        if device not in self._tables:
            same_rows = self._sites is not None and self._sites[0] is self._sites[1]
            neighbors = move(self._neighbors, self._device, device)
            self._tables[device] = Tables(device, neighbors, self._window, same_rows)
        return self._tables[device]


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
    check_map_size(window.taps, rows, device)

    if device is None:
        found = cpu.find_mapping(cloud, window, mode, targets)
        return KernelMap._make(None, found.neighbors, rows, window, found[1:])
    with device.make_current():
        targets = targets and _moved(targets, target_sources, device)
        found, tables = gpu.find_mapping(
            device, _moved(cloud, sources, device), window, mode, targets
        )
        return KernelMap._make(device, found.neighbors, rows, window, found[1:], tables)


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
    coords, batch, name, batch_name = cloud
    batch = None if batch is None else readable(batch, sources[1], device)
    return Cloud(readable(coords, sources[0], device), batch, name, batch_name)


def _invert(device: Device | None, neighbors: Array, inputs: int) -> Array:
    return gpu.invert(device, neighbors, inputs) if device else cpu.invert(neighbors, inputs)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
