"""Runs a plan of passes: forward along each axis, the fused core, and back."""

import math
from functools import partial
from operator import attrgetter

from cuconv._base.dtypes import BYTE
from cuconv._planning.workspace import Step, Workspace
from cuconv._runtime.device import Array, Device
from cuconv._signal.algorithms.overlap_save import spectra_bytes
from cuconv._signal.algorithms.passes import PassPlan
from cuconv._signal.algorithms.screening import flag_sizes
from cuconv._signal.algorithms.stages import stages_of
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.screening import FirstKernel, prepare_spreading
from cuconv._signal.gpu.transforms import filter_spectra, forward_pass, fused, inverse_pass


def prepare_passes(device: Device, plan: PassPlan, geometry: Geometry) -> Step:
    stages, label = stages_of(geometry, plan.passes), (str(plan), plan.scratch_bytes(geometry))
    inner, turns = stages[-1].inner, plan.turns(stages)
    x_passes, h_passes = (
        [forward_pass(device, stage.transform, side(stage), label) for stage in stages]
        for side in (attrgetter("x"), attrgetter("h"))
    )
    y_passes = [inverse_pass(device, stage.transform, stage.y, label) for stage in stages]
    scale = 1 / math.prod(transform.size for transform in plan.passes)
    core_filters = filter_spectra(device, plan.core, inner, scale, label)
    core = fused(device, plan.core, inner, label)
    x_flag_bytes, h_flag_bytes = flag_sizes(geometry)
    spread = prepare_spreading(device, geometry, plan.passes[0].dtype, label)
    buffer_bytes = plan.buffer_bytes(stages)
    key = repr([*(stage.h for stage in stages), inner.reversed_taps()])
    of_taps = [((size,), BYTE) for size in (spectra_bytes(plan.core, inner), h_flag_bytes)]

    def transform_filters(h: Array, buffers: list[Array], spectra: Array, flags: Array) -> None:
        core_filters(_forward(h_passes, turns.h, h, buffers, flags), spectra)

    def run(x: Array, h: Array, y: Array, workspace: Workspace) -> None:
        buffers = [workspace.scratch(*each) for each in enumerate(buffer_bytes)]
        x_flags = workspace.scratch("flags", x_flag_bytes)
        spectra, h_flags = workspace.of_taps(key, of_taps, partial(transform_filters, h, buffers))
        targets = [y, *(buffers[turn] for turn in turns.y)]
        core(_forward(x_passes, turns.x, x, buffers, x_flags), spectra, targets[-1], spectra)
        for level in reversed(range(len(stages))):
            y_passes[level](targets[level + 1], targets[level], x_flags, h_flags)
        spread(x, h, y, x_flags, h_flags)

    return run


def _forward(
    passes: list[FirstKernel],
    turns: list[int],
    source: Array,
    buffers: list[Array],
    flags: Array,
) -> Array:
    """The buffer that the last pass fills."""
    for launch, turn in zip(passes, turns, strict=True):
        launch(source, buffers[turn], flags)
        source = buffers[turn]
    return source
