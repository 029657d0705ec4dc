"""The `Op`s from which a map is made on a GPU. Some update an operand that an earlier one made."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import INT32, UINT64
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape
from cuconv._planning.op import Op, Outputs
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.program import ITEM_THREADS, Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct
from cuconv._sparse.algorithms import sorting
from cuconv._sparse.algorithms.report import PLAN, REPORT
from cuconv._sparse.algorithms.schedule import bind_schedule, schedule_specs, scheduler
from cuconv._sparse.grid import COORDINATE_LIMIT, TapAxis, Window

# sparse/index_sites.cu has the same constants.
_BOUNDED_ROWS = 4 * ITEM_THREADS
_CLEARED_WORDS = 2**13
_LEAST_BITS = 10
_BOUNDS_BYTES = 1024

_MAX_PROBED_TAPS = 9  # One thread probes the hash table for this many taps.
_SORTER = Kernel.instance("sparse/sort_sites.cu", ITEM_THREADS)


class _Stage(Op):
    """One stage of making a map. Both functions take the options, and last the call's sizes."""

    def __init__(
        self, names: tuple[str, ...], results: Callable[..., Outputs], bind: Callable[..., None]
    ) -> None:
        super().__init__()
        self.names, self.varying = names, range(len(names))
        self._results, self._bind = results, bind

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        return (options, specs[len(self.names) :]), self._results(options, *specs)

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        build.plan = PLAN
        self._bind(build, problem[0], *buffers, *problem[1])


class HashTables(NamedTuple):
    """The sizes of the tables of a cloud's sites, and of the sites that they reach."""

    rows: int
    candidates: int  # The sites that one row may reach.
    row_bits: int
    reached_bits: int

    @classmethod
    def of(cls, rows: int, reaching: Window | None) -> "HashTables":
        candidates = _window(reaching)[1] if reaching else 0
        # Most lookups are of absent sites, and end at the first empty slot.
        sizes = 3 * rows, rows * candidates * 3 // 2
        return cls(rows, candidates, *(max(size.bit_length(), _LEAST_BITS) for size in sizes))

    @property
    def words(self) -> int:
        return (1 << self.row_bits) + (2 << self.reached_bits if self.candidates else 0)

    @property
    def scratch(self) -> ArraySpec:
        return ArraySpec.dense((self.words + 2 * self.rows * self.candidates,), INT32)


def _index_results(windows: Any, coords: ArraySpec, batch: Any, *sizes: int) -> Outputs:
    return ArraySpec.dense(coords.shape[:1], UINT64), HashTables(*sizes).scratch, REPORT


def _index(build: Builder, windows: Any, coords: Buffer, batch: Buffer | None, *rest: Any) -> None:
    (window, reaching), numbers = windows, batch or coords
    keys, scratch, report, *sizes = rest
    rows, candidates, row_bits, reached_bits = tables = HashTables(*sizes)
    row_stride, column_stride = coords.spec.steps
    strides = {"row_stride": row_stride, "column_stride": column_stride}
    layout = Struct(**strides, batch_stride=numbers.spec.steps[0], has_batch=int(bool(batch)))
    kernel = Kernel.instance(
        "sparse/index_sites.cu", coords.spec.dtype, numbers.spec.dtype, len(window.axes)
    )
    tasks = ceil_div(rows, _BOUNDED_ROWS) + ceil_div(tables.words, _CLEARED_WORDS)
    tasks += 1 + ceil_div(rows * (1 + candidates), ITEM_THREADS)
    arrays = coords, numbers, keys, scratch, report
    structs = layout, _window(window)[0], _window(reaching or window)[0]
    build.clear(report)
    grid = Grid(tasks, ITEM_THREADS, _BOUNDS_BYTES)
    build.launch(kernel, grid, *arrays, rows, row_bits, reached_bits, candidates, *structs)


def _new_results(window: Window, *operands: Any) -> Outputs:
    keys = ArraySpec.dense((operands[3],), UINT64)
    return keys, *_search_results((window,), None, None, None, keys)


def _new(build: Builder, window: Window, *operands: Any) -> None:
    """Sort the sites that an indexed cloud reaches, and find their neighbours."""
    in_keys, scratch, report, keys, *results, count, passes, row_bits, reached_bits = operands
    parts = sorting.parts_of(count)
    grid = Grid(2 * passes * parts, ITEM_THREADS, sorting.SHARED_BYTES)
    build.launch(_SORTER, grid, scratch, keys, report, row_bits, reached_bits, count, parts, passes)
    _search(build, (window, True), in_keys, scratch, report, keys, report, *results, row_bits)


def _search_results(config: Any, *operands: Any) -> Outputs:
    shape = config[0].taps, operands[3].size
    return ArraySpec.dense(shape, INT32), *schedule_specs(*shape)


def _search(build: Builder, config: Any, *operands: Any) -> None:
    (window, has_new_sites), (*arrays, turns, records, row_bits) = config, operands
    (kernel, groups), (taps, rows) = _searcher(window, has_new_sites), arrays[-1].spec.shape
    grid = Grid(ceil_div(rows, ITEM_THREADS) * groups, ITEM_THREADS)
    build.launch(kernel, grid, *arrays, row_bits, rows, np.int32(taps), _window(window)[0])
    bind_schedule(build, window.shape, arrays[-1], turns, records, arrays[2])


def _same_results(window: Window, coords: ArraySpec, batch: Any, *sizes: int) -> Outputs:
    keys = ArraySpec.dense(coords.shape[:1], UINT64)
    return keys, REPORT, *_search_results((window,), keys, None, None, keys)


def _same(build: Builder, window: Window, coords: Buffer, batch: Any, *rest: Any) -> None:
    """Both stages of a map onto its own rows. The host would take longer to call them apart."""
    (keys, report, *results), tables = rest[:5], HashTables(*rest[5:])
    scratch = build.scratch(tables.scratch)
    _index(build, (window, None), coords, batch, keys, scratch, report, *tables)
    _search(build, (window, False), keys, scratch, report, keys, report, *results, tables.row_bits)


def _schedule_results(shape: Shape, neighbors: ArraySpec) -> Outputs:
    return *schedule_specs(*neighbors.shape), REPORT


def _schedule(build: Builder, shape: Shape, neighbors: Buffer, *results: Buffer) -> None:
    build.clear(results[2])
    bind_schedule(build, shape, neighbors, *results)


def _unpack_results(config: Any, keys: ArraySpec, report: ArraySpec) -> Outputs:
    dtype, *_, axes = config
    return (ArraySpec.dense((keys.size, axes), dtype),)


def _unpack(build: Builder, config: Any, keys: Buffer, report: Buffer, coords: Buffer) -> None:
    kernel, rows = Kernel.instance("sparse/unpack_sites.cu", *config), keys.spec.size
    build.launch(kernel, Grid.of_items(rows), keys, report, coords, rows)


def _invert_results(_: None, neighbors: ArraySpec, inputs: int) -> Outputs:
    return ArraySpec.dense((neighbors.shape[0], inputs), INT32), ArraySpec.dense((1,), INT32)


def _invert(build: Builder, _: None, neighbors: Buffer, *rest: Any) -> None:
    (inverse, fault, inputs), items = rest, neighbors.spec.size
    build.clear(fault)
    build.clear(inverse, 0xFF)  # Bytes of 0xFF make the int -1.
    kernel = Kernel.instance("sparse/invert_neighbors.cu", neighbors.spec.dtype)
    sizes = Struct(items=items, outputs=neighbors.spec.shape[1], inputs=inputs)
    build.launch(kernel, Grid.of_items(items), neighbors, inverse, fault, sizes)


INDEX = _Stage(("coords", "batch"), _index_results, _index)
ONTO_SAME_SITES = _Stage(("coords", "batch"), _same_results, _same)
ONTO_NEW_SITES = _Stage(("keys", "scratch", "report"), _new_results, _new)
SEARCH = _Stage(("keys", "scratch", "report", "keys", "report"), _search_results, _search)
SCHEDULE = _Stage(("neighbors",), _schedule_results, _schedule)
UNPACK = _Stage(("keys", "report"), _unpack_results, _unpack)
INVERT = _Stage(("neighbors",), _invert_results, _invert)


@lru_cache(maxsize=256)
def compile_ahead(device: Device, window: Window, has_new_sites: bool) -> None:
    """Let the kernels of a map's later stages compile beside that of its first."""
    kernels = [_searcher(window, has_new_sites)[0], scheduler(window.shape)[0]]
    for kernel in kernels + [_SORTER] * has_new_sites:
        device.compile(kernel)


def _searcher(window: Window, has_new_sites: bool) -> tuple[Kernel, int]:
    """The kernel, and the groups into which it cuts the taps."""
    each = _MAX_PROBED_TAPS if window.taps > 8 else _MAX_PROBED_TAPS // 2
    kernel = Kernel.instance("sparse/find_neighbors.cu", len(window.axes), int(has_new_sites), each)
    return kernel, ceil_div(window.taps, each)


@lru_cache(maxsize=256)
def _window(window: Window) -> tuple[Struct, int]:
    """`Window` of sparse/sites.cuh, and the most output sites that one input site reaches."""
    axes = list(map(_window_axis, window.axes))
    return Struct(axes=axes), math.prod(axis.fields["candidates"] for axis in axes)


def _window_axis(axis: TapAxis) -> Struct:
    common = math.gcd(axis.stride, axis.dilation)
    period = axis.dilation // common
    return Struct(
        **axis._asdict(),
        farthest=(COORDINATE_LIMIT + axis.span) // axis.stride + 1,
        common=common,
        period=period,
        inverse=pow(-axis.stride // common, -1, period),
        candidates=ceil_div(axis.span // axis.stride + 1, period),
    )
