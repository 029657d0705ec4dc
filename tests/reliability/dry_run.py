"""Takes a benchmark row as far as its launches, at full size, on a `Collector`."""

from benchmarks.calls import call_of
from benchmarks.rows import SparseRow
from benchmarks.sparse_cases import SparseLayer
from cuconv._sparse import gpu
from cuconv._sparse import planner as plan


def dry_run(row, device):
    if not isinstance(row, SparseRow):
        call_of(row, device)()
        return
    # A map needs its kernels' results, so this plans for a surface with as many rows.
    share = row.size**2 / 9
    outputs = len(row._replace(coarsening=row.coarsening * row.stride).sites)
    census = plan.Census(outputs, 11 * share, 14 * share, 16 * share)
    layer = SparseLayer(row.cloud, row.channels, row.channels, row.dtype, row.size)
    gpu.prepare(device, plan.choose(layer.geometry, census, device.limits))
