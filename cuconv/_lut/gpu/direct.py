"""Launcher of lut/direct_lookup.cu."""

from cuconv._lut.gpu.call import Call, Step, planes_of
from cuconv._lut.gpu.structs import direct_layer
from cuconv._lut.planner import DirectPlan
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._runtime.sources import Kernel


def prepare_direct(device: Device, plan: DirectPlan) -> Step:
    geometry, problem, layer = plan.geometry, plan.geometry.problem, plan.geometry.problem.layer
    taps, fields = direct_layer(device, geometry)
    kernel = Kernel.instance(
        "lut/direct_lookup.cu",
        *(layer.x_dtype, layer.weight_dtype, layer.dtype, problem.entry_dtype),
        "unsigned" if geometry.outputs < 2**32 else "cuconv::index_t",
        len(geometry.axes),
    )
    grid = Grid(item_blocks(geometry.outputs), ITEM_THREADS)
    launch = Launch(device, kernel, grid, (fields,), str(plan))

    def run(call: Call, y: Array) -> None:
        planes = planes_of(device, problem, call.table, x_picks=False)
        launch(call.x, call.weight, call.bias, y, planes, taps, call.channel_scales, call.scales)

    return run
