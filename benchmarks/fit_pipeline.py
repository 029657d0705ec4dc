"""Fit the cost model of the layers that need Hopper: time their plans on real and random shapes."""

import itertools
from collections.abc import Iterator
from functools import partial

from benchmarks import fit_layers, networks
from benchmarks.fitting import main
from benchmarks.layer_cases import Layer
from benchmarks.random_rows import COUNT, random_rows
from benchmarks.rows import LAYER_ROWS, LayerRow, precisions
from cuconv._layers import planner
from cuconv._runtime.device import Limits

PLANS_OF_A_KIND = 2
RANDOM_LAYERS = 160
FITTED_RATES = "pipeline", "group", "adding shares", "misaligned stores"
HOPELESS_RATIO = 2.5
LARGE_PRODUCTS, LARGE_HOPELESS_RATIO = 1e11, 1.15  # Such a layer takes long to time.
SKIPPED_ROWS = "C03", "C11", "C12"  # The same plans as C02, and depthwise layers.


def layers() -> Iterator[Layer]:
    shapes = [*networks.resnet50(), *networks.unet3d(), *networks.vocoder()]
    for index, layer in enumerate(shapes):
        yield from precisions(layer).values()
        others = [layer._replace(dtype="float16"), layer._replace(channels_last=True)]
        yield others[index % len(others)]
    yield from (row.layer for name, row in LAYER_ROWS.items() if name[:3] not in SKIPPED_ROWS)
    for layer in networks.resnet50(batch=1):
        yield from (layer, precisions(layer)["fp16"])
    for row in random_rows("layers", COUNT + RANDOM_LAYERS)[COUNT:]:  # The sweep has the others.
        if isinstance(row, LayerRow) and row.layer.weight_shape[1] > 1:
            yield row.layer


def plans_to_time(layer: Layer, limits: Limits) -> list[planner.Plan]:
    """The best few of each kind, and the one plan that they would replace."""

    def seconds(plan: planner.Plan) -> float:
        return plan.cost(limits).seconds()

    def kind(plan: planner.Plan) -> tuple[int, ...]:
        if isinstance(plan, planner.PipelinePlan):
            return *plan.crew, plan.rows, plan.row_bytes, plan.gathers
        if isinstance(plan, planner.GemmPlan) and plan.shares > 1:
            return plan.multiply.on_warp_groups, plan.tile.rows > 64
        if isinstance(plan, planner.GemmPlan) and plan.multiply.on_warp_groups:
            return *plan.tile, True
        return ()

    plans = sorted(planner.candidates(layer.geometry, limits), key=lambda p: (kind(p), seconds(p)))
    best = min(plans, key=seconds)
    chosen: list[planner.Plan] = []
    for key, group in itertools.groupby(plans, kind):
        count = PLANS_OF_A_KIND * (2 if key[:-1] == kind(best)[:-1] else 1) if key else 1
        chosen += itertools.islice(group, count)
    if layer.products > LARGE_PRODUCTS:
        return [p for p in chosen if seconds(p) < LARGE_HOPELESS_RATIO * seconds(best)]
    return [p for p in chosen if not kind(p) or seconds(p) < HOPELESS_RATIO * seconds(best)]


if __name__ == "__main__":
    measure = partial(fit_layers.measure, list(layers()), plans_to_time)
    main("pipeline", measure, partial(fit_layers.load, list(layers())), FITTED_RATES)
