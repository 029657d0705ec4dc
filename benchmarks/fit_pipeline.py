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


def layers() -> Iterator[Layer]:
    shapes = [*networks.resnet50(), *networks.unet3d(), *networks.vocoder()]
    for index, layer in enumerate(shapes):
        yield from precisions(layer).values()
        others = [layer._replace(dtype="float16"), layer._replace(channels_last=True)]
        yield others[index % len(others)]
    for name, row in LAYER_ROWS.items():
        if name < "C04":  # A fifth of the clip teaches as much.
            shape = row.layer.x_shape
            yield row.layer._replace(x_shape=tuple(6 if n == 30 else n for n in shape))
        elif row.layer.groups < 64:
            yield row.layer


def plans_to_time(layer: Layer, limits: Limits) -> list[planner.Plan]:
    """The best few of each kind, and the one plan that they would replace."""

    def seconds(plan: planner.Plan) -> float:
        return plan.cost(limits).seconds()

    def kind(plan: planner.Plan) -> tuple[int, ...]:
        is_pipelined = isinstance(plan, planner.PipelinePlan)
        return (*plan.crew, plan.rows, plan.row_bytes, plan.gathers) if is_pipelined else ()

    plans = sorted(planner.candidates(layer.geometry, limits), key=lambda p: (kind(p), seconds(p)))
    best = min(plans, key=seconds)
    chosen: list[planner.Plan] = []
    for key, group in itertools.groupby(plans, kind):
        count = PLANS_OF_A_KIND * (2 if key == kind(best) else 1) if key else 1
        chosen += itertools.islice(group, count)
    return [p for p in chosen if not kind(p) or seconds(p) < HOPELESS_RATIO * seconds(best)]


if __name__ == "__main__":
    measure = partial(fit_layers.measure, list(layers()), plans_to_time)
    main("pipeline", measure, partial(fit_layers.load, list(layers())), prefix="pipeline")
