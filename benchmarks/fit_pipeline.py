"""Fit the cost model of Hopper's pipelined layers: time its plans on real networks' shapes."""

import itertools
from collections.abc import Iterator
from functools import partial

from benchmarks import fit_layers, networks
from benchmarks.fitting import main
from benchmarks.layer_cases import Layer
from benchmarks.rows import LAYER_ROWS, precisions
from cuconv._core.device import Limits
from cuconv._layers import plan as planner

PLANS_OF_A_KIND = 2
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


def plans_to_time(layer: Layer, limits: Limits) -> list[planner.Plan]:
    """The best few of each kind, and the one plan that they would replace."""

    def seconds(plan: planner.Plan) -> float:
        return plan.cost(limits).seconds()

    def kind(plan: planner.Plan) -> tuple[int, ...]:
        if not isinstance(plan, planner.PipelinePlan):
            return ()
        return *plan.crew, plan.rows, plan.row_bytes, plan.gathers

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
    main("pipeline", measure, partial(fit_layers.load, list(layers())), prefix="pipeline")
