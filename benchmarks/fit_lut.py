"""Fit the lookup planner's cost model: time its plans on typical layers, and write its rates."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.fitting import Groups, main, worthwhile_plans
from benchmarks.layer_cases import Layer
from benchmarks.lut_cases import LutLayer
from benchmarks.rows import LUT_ROWS
from cuconv import LookupTable
from cuconv._lut import gpu, planner
from cuconv._lut.gpu.call import Call
from cuconv._runtime.device import Limits

INT8, FLOAT32 = (partial(Layer, dtype=dtype) for dtype in ("int8", "float32"))
TYPICAL = [
    *(row.layer for row in LUT_ROWS.values()),
    LutLayer(INT8((32, 64, 56, 56), (64, 64, 3, 3), padding=1), 16),
    LutLayer(INT8((1, 2208, 15, 20), (1104, 2208, 1, 1)), 7),
    LutLayer(INT8((1, 512, 7, 7), (512, 512, 3, 3), padding=1), 4),
    LutLayer(FLOAT32((16, 3, 224, 224), (64, 3, 7, 7), 2, 3), 5),
    LutLayer(FLOAT32((128, 16, 32, 32), (16, 16, 3, 3), padding=1), 11),
    LutLayer(FLOAT32((16, 256, 28, 28), (64, 256, 1, 1)), 12),
    LutLayer(FLOAT32((16, 96, 56, 56), (96, 1, 3, 3), padding=1, groups=96), 2),
    LutLayer(INT8((16, 128, 28, 28), (128, 4, 3, 3), padding=1, groups=32)),
    LutLayer(INT8((64, 1, 28, 28), (6, 1, 5, 5)), 1),
    LutLayer(INT8((1, 8, 16, 16), (8, 8, 3, 3))),
    LutLayer(INT8((1, 4096, 1, 1), (1000, 4096, 1, 1))),
    LutLayer(INT8((8, 128, 28, 28), (128, 128, 3, 3), 2, 1), entry_dtype="int32"),
    LutLayer(FLOAT32((8, 64, 56, 56), (64, 64, 3, 3), padding=1), encoding="sign_magnitude"),
]
MAX_DIRECT_PRODUCTS = 1e9


def plans_to_time(case: LutLayer, limits: Limits) -> list[planner.Plan]:
    """Some of each kind, so that the model learns where each wins."""
    plans = list(planner.candidates(case.geometry, case.terms, limits))
    kinds = {type(plan): [each for each in plans if type(each) is type(plan)] for plan in plans}
    if case.layer.products > MAX_DIRECT_PRODUCTS:
        del kinds[planner.DirectPlan]
    return [plan for kind in kinds.values() for plan in worthwhile_plans(kind, limits)]


def measure(path: Path) -> None:
    from benchmarks.data import lut_operands
    from benchmarks.timing import queued_seconds
    from cuconv._runtime.cupy_device import card

    device = card(0)
    with path.open("w") as file:
        print(json.dumps([device.name, device.limits]), file=file)
        for case in TYPICAL:
            x, weight = lut_operands(case)
            table = LookupTable(case.table(), case.encoding)._table
            assert len(table.terms or ()) == case.terms
            call = Call(x, weight, weight, table, weight, np.full(2, 1e3).view("V16"))
            y = case.geometry.problem.layer.allocate(device, channels_last=False)
            times = {
                str(plan): queued_seconds(partial(gpu.prepare(device, plan), call, y))
                for plan in plans_to_time(case, device.limits)
            }
            print(json.dumps([repr(case), times]), file=file, flush=True)


def load(path: Path) -> tuple[str, Groups]:
    (name, fields), *records = map(json.loads, path.read_text().splitlines())
    limits, saved, groups = Limits(*fields), dict(records), []
    for case in TYPICAL:
        times = saved.get(repr(case), {})
        plans = planner.candidates(case.geometry, case.terms, limits)
        groups.append([(p.cost(limits), times[str(p)]) for p in plans if str(p) in times])
    return name, [group for group in groups if group]


if __name__ == "__main__":
    main("lut", measure, load, prefix="lut ")
