"""Launcher of lut/direct_lookup.cu."""

import numpy as np

from cuconv._core.device import Array, Device, Grid
from cuconv._core.launch import ITEM_THREADS, Launch, item_blocks
from cuconv._core.sources import Kernel
from cuconv._core.structs import by_value, struct
from cuconv._layers.problem import is_channels_last
from cuconv._lut.gpu.call import Call, Step, planes_of
from cuconv._lut.gpu.structs import ENCODING, encoding_fields
from cuconv._lut.plan import DirectPlan


def prepare_direct(device: Device, plan: DirectPlan) -> Step:
    geometry, problem, layer = plan.geometry, plan.geometry.problem, plan.geometry.problem.layer
    axes, rank = geometry.axes, len(geometry.axes)
    places = np.indices([axis.taps for axis in axes], np.int64).reshape(rank, -1).T
    reaches = places * [axis.dilation for axis in axes]
    offsets = reaches @ [a.x_stride for a in axes], places @ [a.weight_stride for a in axes]
    taps = device.upload(np.ascontiguousarray(np.column_stack([reaches, *offsets])), wait=True)

    layout = struct(
        axes=(np.int64, (rank, 6)),
        counts=(np.int64, (5,)),
        strides=(np.int64, (5,)),
        encodings=(ENCODING, (2,)),
        has_bias=np.bool_,
        channels_inner=np.bool_,
    )
    channels = layer.in_channels, layer.out_channels, layer.groups * layer.out_channels
    strides = geometry.x_channel_stride, geometry.y_channel_stride, *geometry.weight_strides[:2]
    fields = by_value(
        layout,
        [(a.n, a.outputs, a.origin, a.step, a.x_stride, a.y_stride) for a in axes],
        (geometry.outputs, geometry.taps, *channels),
        (*strides, geometry.bias_stride or 0),
        [encoding_fields(problem.x_encoding), encoding_fields(problem.weight_encoding)],
        geometry.bias_stride is not None,
        is_channels_last(layer.shape, geometry.y.strides, rank - 1),
    )
    kernel = Kernel.instance(
        "lut/direct_lookup.cu",
        *(layer.x_dtype, layer.weight_dtype, layer.dtype, problem.entry_dtype),
        "unsigned" if geometry.outputs < 2**32 else "cuconv::index_t",
        rank,
    )
    grid = Grid(item_blocks(geometry.outputs), ITEM_THREADS)
    launch = Launch(device, kernel, grid, (fields,), str(plan))

    def run(call: Call, y: Array) -> None:
        planes = planes_of(device, problem, call.table, x_picks=False)
        launch(call.x, call.weight, call.bias, y, planes, taps, call.channel_scales, call.scales)

    return run
