"""Launcher of layers/repack.cu."""

import math

import numpy as np

from cuconv._core.device import VECTOR_BYTES, Device, Grid
from cuconv._core.integers import ceil_div
from cuconv._core.launch import Launch
from cuconv._core.sources import Kernel
from cuconv._core.structs import DIVISOR, by_value, divisor, struct
from cuconv._layers.plan.pipeline import PipelinePlan
from cuconv._layers.plan.sources import AXES, Source

_THREADS, _POSITIONS = 256, 128  # Of a block.

_AXIS = struct(stride=np.int64, n=np.int32, first=np.int32, samples=DIVISOR)
_REPACKING = struct(
    axes=(_AXIS, (AXES,)),
    **dict.fromkeys(["offset", "group_stride", "channel_stride"], np.int64),
    positions=np.uint32,
    channels=np.int32,
    chunks=DIVISOR,
    groups=DIVISOR,
)


def prepare_repacking(
    device: Device,
    plan: PipelinePlan,
    source: Source,
    box: tuple[range, ...],
    label: tuple[str, int],
) -> Launch:
    """Is called with the operand, and room for the copy of this box of its positions."""
    axes = [
        (stride, n, samples.start, divisor(len(samples)))
        for stride, n, samples in zip(source.strides, source.shape, box, strict=True)
    ]
    positions = math.prod(map(len, box))
    strides = source.offset, source.group_stride, source.channel_stride
    counts = positions, source.channels, divisor(plan.chunks), divisor(source.groups)
    layout = plan.row_bytes, plan.parts, source.channels_inner, source.boundary.spelling
    kernel = Kernel.instance(
        "layers/repack.cu", source.dtype, *layout, plan.cheap * (1 + (source is plan.weights))
    )
    blocks = ceil_div(positions, _POSITIONS) * source.groups * plan.chunks
    shared_bytes = _POSITIONS * (plan.row_bytes + VECTOR_BYTES) * (not source.channels_inner)
    constants = (by_value(_REPACKING, axes, *strides, *counts),)
    return Launch(device, kernel, Grid(blocks, _THREADS, shared_bytes), constants, *label)
