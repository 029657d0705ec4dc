"""Runs an exact integer plan: split into limbs, convolve them in float64, round and add up."""

from collections.abc import Callable, Sequence

import numpy as np

from cuconv._base.dtypes import FLOAT64, UINT64, DType
from cuconv._planning.workspace import Step, Workspace
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import by_value, struct
from cuconv._signal.algorithms.limbs import MAX_PAIRS, InnerPlan, LimbPlan, lay_out_limbs
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.structs import fill_argument, pack

_LIMBS = struct(
    bias=np.uint64, stride=np.int64, bits=np.int32, count=np.int32, shifts=(np.uint8, (MAX_PAIRS,))
)


def prepare_limbs(
    device: Device,
    plan: LimbPlan,
    geometry: Geometry,
    prepare: Callable[[Device, InnerPlan, Geometry], Step],
) -> Step:
    layout, limbs = lay_out_limbs(geometry, plan.together), plan.limbs
    label = str(plan), plan.scratch_bytes(geometry)
    convolve = prepare(device, plan.inner, layout.inner)

    def launch(
        name: str, dtype: DType, part: Geometry, first: object, size: int, shifts: Sequence[int]
    ) -> Launch:
        padded = [*shifts, *[0] * (MAX_PAIRS - len(shifts))]
        pairs = by_value(_LIMBS, limbs.bias, size, limbs.bits, len(shifts), padded)
        packed, items = pack(part)
        kernel = Kernel.instance(f"signal/{name}_limbs.cu", dtype, len(part.axes))
        grid = Grid(item_blocks(items), ITEM_THREADS)
        return Launch(device, kernel, grid, (first, pairs, packed), *label)

    def split(part: Geometry, size: int, shifts: Sequence[int]) -> Launch:
        return launch("split", part.x_dtype, part, fill_argument(part, UINT64), size, shifts)

    x_size, h_size, y_size = layout.sizes
    rounds = []
    for start in range(0, len(limbs.pairs), plan.together):
        pairs = limbs.pairs[start : start + plan.together]
        split_x = split(layout.split_x, x_size, [i for i, _ in pairs])
        split_h = split(layout.split_h, h_size, [j for _, j in pairs])
        shifts = [i + j for i, j in pairs]
        join = launch("join", geometry.y_dtype, layout.join, np.bool_(start), y_size, shifts)
        rounds.append((split_x, split_h, join))
    sizes = [size * plan.together * FLOAT64.itemsize for size in layout.sizes]

    def run(x: Array, h: Array, y: Array, workspace: Workspace) -> None:
        x_limbs, h_limbs, sums = (workspace.scratch(*each) for each in enumerate(sizes))
        inner = workspace.keep("inner", lambda: Workspace(device))
        for split_x, split_h, join in rounds:
            split_x(x, x_limbs)
            split_h(h, h_limbs)
            convolve(x_limbs, h_limbs, sums, inner)
            join(sums, y)

    return run
