"""Fit the layer planner's cost model: time its plans on typical layers, and write its rates."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.fitting import Groups, main, worthwhile_plans
from benchmarks.layer_cases import Layer
from benchmarks.rows import LAYER_ROWS, precisions
from cuconv._layers import gpu, planner
from cuconv._runtime.device import Limits

# Of image, volume and audio networks.
TYPICAL = [
    Layer((64, 64, 56, 56), (64, 64, 3, 3), padding=1),
    Layer((64, 512, 7, 7), (512, 512, 3, 3), padding=1),
    Layer((64, 256, 14, 14), (1024, 256, 1, 1)),
    Layer((32, 128, 56, 56), (128, 128, 3, 3), 2, 1),
    Layer((1, 256, 28, 28), (256, 256, 3, 3), padding=1),
    Layer((2, 32, 64, 64, 64), (32, 32, 3, 3, 3), padding=1),
    Layer((32, 128, 56, 56), (128, 4, 3, 3), padding=1, groups=32),
    Layer((32, 256, 28, 28), (256, 8, 3, 3), padding=1, groups=32),
    Layer((16, 1, 65536), (64, 1, 15), padding=7),
    Layer((64, 144, 56, 56), (144, 1, 3, 3), 2, 1, groups=144),
    Layer((64, 384, 14, 14), (384, 1, 3, 3), padding=1, groups=384),
    Layer((32, 240, 28, 28), (240, 1, 5, 5), padding=2, groups=240),
    Layer((16, 256, 4096), (256, 1, 31), padding=15, groups=256),
    Layer((16, 64, 64, 64), (64, 1, 4, 4), 2, 1, groups=64, transposed=True),
    Layer((8, 256, 2048), (256, 128, 16), 8, 4, transposed=True),
    Layer((8, 32, 128, 128), (32, 16, 2, 2), 2, transposed=True),
    Layer((8, 64, 256, 256), (3, 64, 3, 3), padding=1),
    Layer((16, 3, 256, 256), (16, 3, 3, 3), padding=1),
    Layer((32, 3, 224, 224), (192, 3, 16, 16), 16),
    Layer((3, 256, 256, 256), (256, 256, 3, 3), padding=1),
]
MAX_PRODUCTS = 2e11  # Larger layers repeat what smaller ones teach.


def layers() -> Iterator[Layer]:
    yield from (row.layer for row in LAYER_ROWS.values() if row.layer.products < MAX_PRODUCTS)
    for index, layer in enumerate(TYPICAL):
        fp32, tf32, fp16 = precisions(layer).values()
        others = [tf32, fp16._replace(dtype="int8")]
        others += [layer._replace(dtype=dtype) for dtype in ("float16", "float64", "complex64")]
        yield from (fp32, fp16, others[index % len(others)])


def plans_to_time(layer: Layer, limits: Limits) -> list[planner.Plan]:
    """The plans that need Hopper have a fit of their own."""
    limits = limits._replace(has_warp_groups=False)
    return worthwhile_plans(planner.candidates(layer.geometry, limits), limits)


def measure(
    wanted: list[Layer], choose: Callable[[Layer, Limits], list[planner.Plan]], path: Path
) -> None:
    from benchmarks.data import layer_operands
    from benchmarks.timing import queued_seconds
    from benchmarks.variants import compile_all
    from cuconv._runtime.cupy_device import card

    device = card(0)
    trials = {layer: choose(layer, device.limits) for layer in wanted}
    compile_all(partial(gpu.prepare, plan=plan) for plans in trials.values() for plan in plans)
    with path.open("w") as file:
        print(json.dumps([device.name, device.limits]), file=file)
        for layer, plans in trials.items():
            arrays = (
                *layer_operands(layer),
                layer.problem.allocate(device, layer.channels_last),
            )
            times = {
                str(p): queued_seconds(partial(gpu.prepare(device, p), *arrays)) for p in plans
            }
            print(json.dumps([repr(layer), times]), file=file, flush=True)


def load(wanted: list[Layer], path: Path) -> tuple[str, Groups]:
    """A changed model can be fitted to saved times."""
    (name, fields), *records = map(json.loads, path.read_text().splitlines())
    limits, saved = Limits(*fields), dict(records)
    groups = []
    for layer in wanted:
        times = saved.get(repr(layer), {})
        plans = planner.candidates(layer.geometry, limits)
        groups.append([(p.cost(limits), times[str(p)]) for p in plans if str(p) in times])
    return name, [group for group in groups if group]


if __name__ == "__main__":
    main("layers", partial(measure, list(layers()), plans_to_time), partial(load, list(layers())))
