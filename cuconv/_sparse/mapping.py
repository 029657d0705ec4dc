"""Makes a map on the GPU, with hash tables.

A cloud of 10^5 points keeps the GPU busy for less time than the host needs to start the work. So
there are few launches, the kernels work out the boxes themselves, and the host checks those only
when it has to wait anyway: once at the end, and once to learn the number of new output sites.
What the GPU does not depend on is done behind a launch, while the GPU is busy.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cuconv._base.dtypes import INT32, UINT64, DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array
from cuconv._planning.run import run
from cuconv._runtime.device import Device, Stream
from cuconv._runtime.memory import Table, check_size
from cuconv._sparse import host_mapping as host
from cuconv._sparse.algorithms import map_ops, sorting
from cuconv._sparse.algorithms.report import Findings
from cuconv._sparse.algorithms.schedule import Schedule
from cuconv._sparse.grid import (
    Bounds,
    Box,
    Cloud,
    Mapping,
    Sites,
    Window,
    centred_window,
    check_map_size,
)


class _KeptBox(NamedTuple):
    """A box that is at this `place` among a report's `boxes`."""

    report: Array
    place: int
    stream: Stream  # This stream has allocated the report, and the keys of the sites.


class _Indexed(NamedTuple):
    """What sparse/index_sites.cu leaves of a cloud with rows."""

    cloud: Cloud
    window: Window
    sites: Sites
    scratch: Array
    report: Array
    tables: map_ops.HashTables


def begin_mapping(
    device: Device, cloud: Cloud, window: Window, mode: str, targets: Cloud | None
) -> tuple[Mapping, list[Array], Callable[[Schedule | None], None]]:
    """The map; its turns and records, unless it has no outputs or no inputs; and its last step.

    That takes the schedule, waits and makes the last checks. It must precede any use of the map.
    """
    reaching = window.reaching(mode) if targets is None else None
    found: Sequence[Array] = ()
    out_sites: Sites | None = None
    if len(cloud.coords) and targets is None and not reaching:
        tables = map_ops.HashTables.of(len(cloud.coords), None)
        keys, report, *found = run(map_ops.ONTO_SAME_SITES, window, cloud[:2], sizes=tables)
        sites = cloud.sites(keys, _KeptBox(report, 0, device.stream()))
        inputs: _Indexed | None = _Indexed(cloud, window, sites, None, report, tables)
    else:
        map_ops.compile_ahead(device, window, reaching is not None)
        inputs = _index(device, cloud, window, reaching)
        if targets is not None:
            out_sites, found = _onto_targets(device, inputs, targets, len(window.shape))
        elif inputs and reaching:
            out_sites, found = _onto_new_sites(device, inputs, reaching)
    in_sites = inputs.sites if inputs else _no_sites(device, cloud)
    out_sites = out_sites or in_sites
    if not found:
        found = [device.empty((window.taps, len(out_sites.keys)), INT32)]
        found[0].fill(-1)
    neighbors, *scheduled = found

    def finish(schedule: Schedule | None) -> None:
        if not inputs:
            device.synchronize()
            return
        findings = schedule.wait(inputs.report) if schedule else Findings(device, inputs.report)
        if not reaching:
            _check(device, inputs, findings)

    return Mapping(neighbors, in_sites, out_sites), scheduled, finish


def unpack(device: Device, sites: Sites, rank: int, axes: range, dtype: DType) -> Array:
    """A new array of [row][axis]."""
    if not len(sites.keys):
        return device.empty((0, len(axes)), dtype)
    report, box, stream = sites.box
    options = dtype, 1 + rank, box, axes.start, len(axes)
    tables = [Table.adopt(device, each, stream) for each in (sites.keys, report)]
    return run(map_ops.UNPACK, options, tables)


def invert(device: Device, neighbors: Array, inputs: int) -> Array:
    """[tap][input], of contiguous neighbours. It waits, and raises as the host does."""
    inverse, fault = run(map_ops.INVERT, None, (neighbors,), sizes=(inputs,))
    if device.download(fault)[0]:
        host.invert(device.download(neighbors), inputs)
        raise RuntimeError("neighbors changed while a map was being made of it.")
    return inverse


def _no_sites(device: Device, cloud: Cloud) -> Sites:
    return cloud.sites(device.empty((0,), UINT64), None)


def _index(
    device: Device, cloud: Cloud, window: Window, reaching: Window | None
) -> _Indexed | None:
    if not len(cloud.coords):
        return None
    tables = map_ops.HashTables.of(len(cloud.coords), reaching)
    if tables.candidates > 1:
        check_size(tables.scratch, device, "the map", "Use mode='same', or split the cloud")
    keys, scratch, report = run(map_ops.INDEX, (window, reaching), cloud[:2], sizes=tables)
    sites = cloud.sites(keys, _KeptBox(report, 0, device.stream()))
    return _Indexed(cloud, window, sites, scratch, report, tables)


def _check(device: Device, indexed: _Indexed, findings: Findings) -> Bounds:
    cloud, window = indexed.cloud, indexed.window
    bounds = findings.bounds(len(window.axes))
    cloud.box(bounds, window)
    if findings.has_duplicates:
        batch = None if cloud.batch is None else device.download(cloud.batch)
        host.index(cloud._replace(coords=device.download(cloud.coords), batch=batch))
        raise RuntimeError(f"{cloud.name} changed while a map was being made of it.")
    return bounds


def _onto_targets(
    device: Device, inputs: _Indexed | None, targets: Cloud, rank: int
) -> tuple[Sites, Sequence[Array]]:
    """The output sites, and the neighbours, turns and records if both sides have rows."""
    if not (outputs := _index(device, targets, centred_window((1,) * rank), None)):
        return _no_sites(device, targets), ()
    _check(device, outputs, Findings(device, outputs.report))
    if not inputs:
        return outputs.sites, ()
    arrays = inputs.sites.keys, inputs.scratch, inputs.report, outputs.sites.keys, outputs.report
    options, sizes = (inputs.window, False), (inputs.tables.row_bits,)
    return outputs.sites, run(map_ops.SEARCH, options, arrays, sizes=sizes)


def _onto_new_sites(
    device: Device, inputs: _Indexed, reaching: Window
) -> tuple[Sites, Sequence[Array]]:
    """The same for the sites that the inputs reach. It waits to learn their number."""
    findings = Findings(device, inputs.report)
    count, bits = findings.reached, findings.reached_key_bits(len(reaching.axes))
    check_map_size(inputs.window.taps, count, device)
    bounds = _check(device, inputs, findings).reached(reaching)
    has_room = all(Box.around("the output sites", bounds).extents)
    sizes = count, ceil_div(bits, sorting.DIGIT_BITS) | 1, *inputs.tables[2:]
    arrays = inputs.sites.keys, inputs.scratch, inputs.report
    keys, *found = run(map_ops.ONTO_NEW_SITES, inputs.window, arrays, sizes=sizes)
    box = _KeptBox(inputs.report, 1, device.stream())
    sites = inputs.cloud.sites(keys, box, bounds if has_room else None)
    return sites, found if count else ()
