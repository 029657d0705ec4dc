"""Makes a map on the GPU, with hash tables.

A cloud of 10^5 points keeps the card busy for less time than the host needs to start the work. So
there are few launches, the kernels work out the boxes themselves, and the host checks those only
when it has to wait anyway: once at the end, and once to learn the number of new output sites.
What the card does not depend on is done behind a launch, while the card is busy.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import INT32, UINT64, DType
from cuconv._base.integers import ceil_div
from cuconv._interop.arrays import check_size
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks, itemwise
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import indices
from cuconv._sparse import host_mapping as host
from cuconv._sparse.gpu import sorting
from cuconv._sparse.gpu.report import PLAN, Findings, new_report
from cuconv._sparse.gpu.schedule import prepare_schedule
from cuconv._sparse.gpu.tables import Tables
from cuconv._sparse.grid import (
    COORDINATE_LIMIT,
    Axis,
    Bounds,
    Box,
    Cloud,
    Mapping,
    Sites,
    Window,
    centred_window,
    check_map_size,
)

# As in sparse/index_sites.cu.
_BOUNDED_ROWS = 4 * ITEM_THREADS
_CLEARED_WORDS = 2**13
_LEAST_BITS = 10
_BOUNDS_BYTES = 1024
_MAX_PROBED_TAPS = 9  # By each thread.


class _Indexed(NamedTuple):
    """What sparse/index_sites.cu leaves of a cloud with rows."""

    cloud: Cloud
    window: Window
    sites: Sites  # Their box is a report, and the place in its `boxes`.
    scratch: Array
    report: Array
    row_bits: int
    reached_bits: int


def begin_mapping(
    device: Device, cloud: Cloud, window: Window, mode: str, targets: Cloud | None
) -> tuple[Mapping, Tables | None, Callable[[], None]]:
    """The map; its tables, unless it has no outputs or no inputs; and a function that ends it.

    That waits and makes the last checks, and must be called before the map is used.
    """
    reaching = window.reaching(mode) if targets is None else None
    search, groups = _searcher(device, window, reaching is not None)
    inputs = _index(device, cloud, window, reaching)
    in_sites = out_sites = inputs.sites if inputs else _no_sites(device, cloud)
    if targets is not None:
        outputs = _index(device, targets, centred_window((1,) * len(window.shape)), None)
        out_sites = outputs.sites if outputs else _no_sites(device, targets)
        if outputs:
            _check(device, outputs, Findings(device, outputs.report))
    elif inputs and reaching:
        out_sites = _sorted(device, inputs, reaching)

    rows = len(out_sites.keys)
    neighbors, tables = device.empty((window.taps, rows), INT32), None
    if inputs and rows:
        out_report, _ = out_sites.box
        arrays = in_sites.keys, inputs.scratch, inputs.report, out_sites.keys, out_report, neighbors
        search.over(item_blocks(rows) * groups, *arrays, inputs.row_bits, rows)
        tables = Tables(device, neighbors, window, in_sites is out_sites, inputs.report)
    else:
        neighbors.fill(-1)

    def finish() -> None:
        if not inputs:
            device.synchronize()
            return
        findings = tables.wait() if tables else Findings(device, inputs.report)
        if not reaching:
            _check(device, inputs, findings)

    return Mapping(neighbors, in_sites, out_sites), tables, finish


def unpack(device: Device, sites: Sites, rank: int, axes: range, dtype: DType) -> Array:
    """A new array of [row][axis]."""
    rows = len(sites.keys)
    coords = device.empty((rows, len(axes)), dtype)
    if rows:
        report, box = sites.box
        instance = dtype, 1 + rank, box, axes.start, len(axes)
        launch = itemwise(device, PLAN, "sparse/unpack_sites.cu", *instance)
        launch.over(item_blocks(rows), sites.keys, report, coords, rows)
    return coords


def invert(device: Device, neighbors: Array, inputs: int) -> Array:
    """[tap][input], of contiguous neighbours. It waits, and raises as the host does."""
    taps, outputs = neighbors.shape
    inverse, fault = device.empty((taps, inputs), INT32), device.zeros((1,), INT32)
    inverse.fill(-1)
    itemwise(device, PLAN, "sparse/invert_neighbors.cu", neighbors.dtype).over(
        item_blocks(neighbors.size),
        neighbors,
        inverse,
        fault,
        indices(neighbors.size, outputs, inputs),
    )
    if device.download(fault)[0]:
        host.invert(device.download(neighbors), inputs)
        raise RuntimeError("neighbors changed while a map was being made of it.")
    return inverse


def _no_sites(device: Device, cloud: Cloud) -> Sites:
    return cloud.sites(device.empty((0,), UINT64), None)


def _index(
    device: Device, cloud: Cloud, window: Window, reaching: Window | None
) -> _Indexed | None:
    coords, rows = cloud.coords, len(cloud.coords)
    if not rows:
        return None
    batch = coords if cloud.batch is None else cloud.batch
    forms = coords.dtype, coords.strides, batch.dtype, batch.strides
    launch, candidates = _indexer(device, window, reaching, *forms)

    # Most lookups are of absent sites, and end at the first empty slot.
    row_bits, items = max((3 * rows).bit_length(), _LEAST_BITS), rows * candidates
    reached_bits = max((items + items // 2).bit_length(), _LEAST_BITS)
    table_words = (1 << row_bits) + (2 << reached_bits if items else 0)
    shape = (table_words + 2 * items,)
    if items > rows:
        check_size(shape, INT32, device, "the map", "Use mode='same', or split the cloud")
    keys, scratch = device.empty((rows,), UINT64), device.empty(shape, INT32)
    report = new_report(device)
    tasks = ceil_div(rows, _BOUNDED_ROWS) + ceil_div(table_words, _CLEARED_WORDS)
    tasks += 1 + item_blocks(rows + items)
    launch.over(tasks, coords, batch, keys, scratch, report, rows, row_bits, reached_bits)
    sites = cloud.sites(keys, (report, 0))
    return _Indexed(cloud, window, sites, scratch, report, row_bits, reached_bits)


def _check(device: Device, indexed: _Indexed, findings: Findings) -> Bounds:
    cloud, window = indexed.cloud, indexed.window
    bounds = findings.bounds(len(window.axes))
    cloud.box(bounds, window)
    if findings.has_duplicates:
        batch = None if cloud.batch is None else device.download(cloud.batch)
        host.index(cloud._replace(coords=device.download(cloud.coords), batch=batch))
        raise RuntimeError(f"{cloud.name} changed while a map was being made of it.")
    return bounds


def _sorted(device: Device, inputs: _Indexed, reaching: Window) -> Sites:
    """Wait for the reached sites, queue their sort, and check the inputs while that runs."""
    findings = Findings(device, inputs.report)
    count, bits = findings.reached, findings.reached_key_bits(len(reaching.axes))
    check_map_size(inputs.window.taps, count, device)
    keys = device.empty((count,), UINT64)
    passes, parts = ceil_div(bits, sorting.DIGIT_BITS) | 1, sorting.parts_of(count)
    sizes = inputs.row_bits, inputs.reached_bits, count, parts, passes
    _sorter(device).over(2 * passes * parts, inputs.scratch, keys, inputs.report, *sizes)

    bounds = _check(device, inputs, findings).reached(reaching)
    has_room = all(Box.around("the output sites", bounds).extents)
    return inputs.cloud.sites(keys, (inputs.report, 1), bounds if has_room else None)


@lru_cache(maxsize=256)
def _indexer(
    device: Device,
    window: Window,
    reaching: Window | None,
    dtype: DType,
    strides: tuple[int, int],
    batch_dtype: DType,
    batch_strides: tuple[int, ...],
) -> tuple[Launch, int]:
    """The launch, and the candidates of a row. Without a batch, that has the coordinates' form."""
    steps = (
        *(stride // dtype.itemsize for stride in strides),
        batch_strides[0] // batch_dtype.itemsize,
    )
    candidates = math.prod(_fields(axis)[-1] for axis in reaching.axes) if reaching else 0
    layout = indices(*steps, len(batch_strides) == 1)
    constants = np.int64(candidates), layout, _struct(window), _struct(reaching or window)
    kernel = Kernel.instance("sparse/index_sites.cu", dtype, batch_dtype, len(window.axes))
    return Launch(device, kernel, Grid(0, ITEM_THREADS, _BOUNDS_BYTES), constants, PLAN), candidates


@lru_cache(maxsize=16)
def _sorter(device: Device) -> Launch:
    kernel = Kernel.instance("sparse/sort_sites.cu", sorting.GRID.threads)
    return Launch(device, kernel, sorting.GRID, (), PLAN)


@lru_cache(maxsize=256)
def _searcher(device: Device, window: Window, has_new_sites: bool) -> tuple[Launch, int]:
    """The launch, and the groups into which it cuts the taps.

    It binds those before and after it too, so that a map's kernels compile side by side.
    """
    prepare_schedule(device, window.shape)
    if has_new_sites:
        _sorter(device)
    out_box = int(has_new_sites)
    each = _MAX_PROBED_TAPS if window.taps > 8 else _MAX_PROBED_TAPS // 2
    kernel = Kernel.instance("sparse/find_neighbors.cu", len(window.axes), out_box, each)
    constants = np.int32(window.taps), _struct(window)
    launch = Launch(device, kernel, Grid(0, ITEM_THREADS), constants, PLAN)
    return launch, ceil_div(window.taps, each)


def _struct(window: Window) -> Any:
    return indices(*(field for axis in window.axes for field in _fields(axis)))


def _fields(axis: Axis) -> tuple[int, ...]:
    """`WindowAxis` of sparse/sites.cuh."""
    common = math.gcd(axis.stride, axis.dilation)
    period = axis.dilation // common
    inverse = pow(-axis.stride // common, -1, period)
    candidates = ceil_div(axis.span // axis.stride + 1, period)
    farthest = (COORDINATE_LIMIT + axis.span) // axis.stride + 1
    return *axis, farthest, common, period, inverse, candidates
