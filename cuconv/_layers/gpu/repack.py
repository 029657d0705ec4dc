"""Launcher of layers/repack.cu."""

import math

import numpy as np

from cuconv._base.integers import ceil_div
from cuconv._layers.algorithms.pipeline import PipelinePlan
from cuconv._layers.algorithms.sources import AXES, Source
from cuconv._layers.gpu.pipeline_structs import SAMPLE_BOX, sample_box
from cuconv._runtime.device import VECTOR_BYTES, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

_THREADS, _POSITIONS = 256, 128  # Of a block.

_REPACKING = struct(box=SAMPLE_BOX, corner=(np.int32, (AXES,)), chunks=DIVISOR, groups=DIVISOR)


def prepare_repacking(
    device: Device,
    plan: PipelinePlan,
    source: Source,
    box: tuple[range, ...],
    label: tuple[str, int],
) -> Launch:
    """Is called with the operand, and room for the copy of this box of its positions."""
    shape, corner = tuple(map(len, box)), [samples.start for samples in box]
    counts = map(divisor, (plan.chunks, source.groups))
    job = by_value(_REPACKING, sample_box(source, shape), corner, *counts)
    form = plan.row_bytes, plan.parts, source.channels_inner, source.boundary.spelling
    kernel = Kernel.instance("layers/repack.cu", source.dtype, *form)
    blocks = ceil_div(math.prod(shape), _POSITIONS) * source.groups * plan.chunks
    shared_bytes = _POSITIONS * (plan.row_bytes + VECTOR_BYTES) * (not source.channels_inner)
    return Launch(device, kernel, Grid(blocks, _THREADS, shared_bytes), (job,), *label)
