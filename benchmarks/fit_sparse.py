"""Fit the sparse planner's cost model: time its plans on typical layers, and write its rates."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.clouds import cloud
from benchmarks.fitting import Groups, main, worthwhile_plans
from benchmarks.sparse_cases import SparseLayer
from cuconv import sparse_kernel_map
from cuconv._runtime.device import Limits
from cuconv._sparse import gpu, planner

INDOOR, AERIAL, SWEEP = "indoor_rgbd", "aerial_lidar", "lidar_sweep"
# Of U-Nets, whose deeper levels have fewer sites and more channels.
TYPICAL = [
    SparseLayer(INDOOR, 32, 32),
    SparseLayer(AERIAL, 64, 64),
    SparseLayer(AERIAL, 256, 256),
    SparseLayer(AERIAL, 64, 64, "float32"),
    SparseLayer(SWEEP, 32, 32),
    SparseLayer(INDOOR, 64, 64, size=2, stride=2),
    SparseLayer(INDOOR, 3, 32, size=5),
    SparseLayer(AERIAL, 16, 16),
    SparseLayer(INDOOR, 96, 96),
    SparseLayer(INDOOR, 18, 64),
    SparseLayer(SWEEP, 128, 128),
    SparseLayer(SWEEP, 256, 256, size=5),
    SparseLayer(AERIAL, 128, 128, coarsening=2),
    SparseLayer(INDOOR, 256, 256, coarsening=8),
    SparseLayer(AERIAL, 512, 512, coarsening=16),
    SparseLayer(AERIAL, 128, 64, size=2, stride=2, transposed=True),
    SparseLayer(INDOOR, 64, 64),
    SparseLayer(SWEEP, 64, 64),
    SparseLayer(AERIAL, 32, 64),
    SparseLayer(AERIAL, 128, 128),
    SparseLayer(INDOOR, 64, 128, coarsening=2),
    SparseLayer(AERIAL, 64, 32, coarsening=2),
    SparseLayer(INDOOR, 48, 48),
    SparseLayer(AERIAL, 96, 64, size=5, coarsening=4),
    SparseLayer(INDOOR, 32, 32, "float32"),
    SparseLayer(SWEEP, 128, 128, "float32"),
    SparseLayer(INDOOR, 256, 256, "float32", coarsening=16),
    SparseLayer(SWEEP, 4, 16, "float32"),
    SparseLayer(INDOOR, 64, 64, "float32", precision="tf32"),
    SparseLayer(AERIAL, 32, 32, "float64", coarsening=2),
]
STREAMS = 4


def plans_to_time(layer: SparseLayer, census: planner.Census, limits: Limits) -> list[planner.Plan]:
    """Some of each method and multiply type, so that the model learns where each wins."""
    kinds = defaultdict(list)
    for plan in planner.candidates(layer.geometry, census, limits):
        kinds[plan.method, plan.tiling.multiply].append(plan)
    return [
        plan
        for (method, _), plans in kinds.items()
        for plan in worthwhile_plans(plans, limits)[: 3 if method == "staged" else None]
    ]


def measure(path: Path) -> None:
    import cupy

    from benchmarks.data import random_array
    from benchmarks.timing import queued_seconds
    from benchmarks.variants import compile_all
    from cuconv._runtime.cupy_device import card

    device, trials = card(0), []
    for layer in TYPICAL:
        coords = cupy.asarray(cloud(layer.cloud, layer.coarsening))
        kmap = sparse_kernel_map(coords, layer.size, stride=layer.stride)
        kmap = kmap.T if layer.transposed else kmap
        census = kmap._links.tables_on(device).census
        trials.append((layer, kmap, plans_to_time(layer, census, device.limits)))
    compile_all(partial(gpu.prepare, plan=plan) for *_, plans in trials for plan in plans)
    with path.open("w") as file:
        print(json.dumps([device.name, device.limits]), file=file)
        for layer, kmap, plans in trials:
            x = random_array((kmap._links.inputs, layer.ins), layer.dtype)
            weights = random_array(layer.weight_shape, layer.dtype, 1)
            y = cupy.empty((kmap._links.neighbors.shape[1], layer.outs), layer.dtype)
            tables = kmap._links.tables_on(device)
            arguments = tables, STREAMS, x, weights, weights, y
            times = {
                str(p): queued_seconds(partial(gpu.prepare(device, p), *arguments)) for p in plans
            }
            print(json.dumps([layer, tables.census, times]), file=file, flush=True)


def load(path: Path) -> tuple[str, Groups]:
    (name, fields), *records = map(json.loads, path.read_text().splitlines())
    limits, groups = Limits(*fields), []
    for layer, census, times in records:
        plans = planner.candidates(SparseLayer(*layer).geometry, planner.Census(*census), limits)
        groups.append([(p.cost(limits), times[str(p)]) for p in plans if str(p) in times])
    return name, groups


if __name__ == "__main__":
    main("sparse", measure, load)
