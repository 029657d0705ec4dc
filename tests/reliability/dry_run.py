"""Takes a benchmark row as far as its launches, at full size, on a `Collector`."""

from unittest import mock

import numpy as np

from benchmarks.cases.calls import call_of
from benchmarks.cases.rows import SparseRow
from benchmarks.cases.sparse import SparseLayer
from cuconv._base.spec import ArraySpec
from cuconv._primitives.epilogue import Addends
from cuconv._runtime.memory import Table
from cuconv._sparse import planner
from cuconv._sparse.algorithms.pair_lists import PairLists
from tests.planning import load


def dry_run(row, device):
    if not isinstance(row, SparseRow):
        call_of(row, device)()
        return
    # A map needs its kernels' results, so this plans for a surface with as many rows.
    share = row.size**2 / 9
    outputs = len(row._replace(coarsening=row.coarsening * row.stride).sites)
    statistics = planner.MapStatistics(outputs, 11 * share, 14 * share, 16 * share)
    layer = SparseLayer(row.cloud, row.channels, row.channels, row.dtype, row.size)
    load_sparse(device, planner.choose(layer.geometry, statistics, device.limits))


def load_sparse(device, plan):
    """Load a sparse plan's program, with one small table in the place of all a map's."""
    table = Table.of(np.zeros(1, "int32"))
    schedule = mock.Mock(turns=table, records=table, lists=PairLists(*[table] * 4, 1))
    specs = [ArraySpec.of_bytes(1)] * 4

    def bind(build, x, weights, bias, y):
        plan.bind(build, lambda _: schedule, 2, x, weights, Addends(bias, y), y)

    load(device, specs, bind)
