"""Fills the structs and the tables of layers/pipeline/, field for field."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import BYTE
from cuconv._base.integers import contiguous_strides
from cuconv._layers.algorithms.pipeline import GROUP_ROWS, SLOT_BARRIER_BYTES, PipelinePlan
from cuconv._layers.algorithms.sources import AXES, Slab, Source
from cuconv._layers.algorithms.tiling import Tiling, spacing
from cuconv._layers.sweeps import Phase
from cuconv._planning.operands import Shape
from cuconv._runtime.structs import DIVISOR, by_value, divisor, records, struct

_EACH_AXIS = np.int32, (AXES,)
_COLUMN = struct(y_offset=np.int32, place=np.uint32)
_PHASE = struct(y_offset=np.int64, outputs=_EACH_AXIS, first_box=np.int32, end_box=np.int32)
_BOX = struct(origin=_EACH_AXIS, first_tap=np.int32, end_tap=np.int32)
_TAP = struct(window=(np.uint32, (2,)), weight=(np.int32, (2,)))
_AXIS = struct(y_stride=np.int64, tile_outputs=np.int32, tile_samples=np.int32, field=np.uint32)
_RING = struct(
    **dict.fromkeys(["first_slot", "first_barrier", "slots", "box_bytes", "box_pitch"], np.uint32)
)
SAMPLE_BOX = struct(
    axes=(struct(stride=np.int64, n=np.int32, step=np.int32, samples=DIVISOR), (AXES,)),
    **dict.fromkeys(["offset", "group_stride", "channel_stride"], np.int64),
    positions=np.uint32,
    channels=np.int32,
)
_LAYER = struct(
    axes=(_AXIS, (AXES,)),
    halo=SAMPLE_BOX,
    halos=_RING,
    weights=_RING,
    tables=struct(**dict.fromkeys(["columns", "phases", "boxes", "taps", "end"], np.uint32)),
    **dict.fromkeys(["staging", "set_pitch", "guards", "chunks", "out_channels"], np.uint32),
    **dict.fromkeys(["y_channel_stride", "bias_stride"], np.int64),
    **dict.fromkeys(["phases", "channel_tiles", "groups"], DIVISOR),
    **dict.fromkeys(["tile_channels", "phase_step", "channel_step"], np.int32),
    has_bias=np.bool_,
)
_SLAB = struct(
    tiles=(DIVISOR, (AXES,)), first_tile=_EACH_AXIS, first_sample=_EACH_AXIS, tasks=np.uint32
)


class Description(NamedTuple):
    layer: NDArray[np.void]
    tables: NDArray[np.uint8]
    shared_bytes: int


def describe(plan: PipelinePlan, tap_steps: Shape) -> Description:
    """`tap_steps` lead from one tap to the next in the weights' map, along each axis."""
    geometry, tiling, rings = plan.geometry, plan.tiling, plan.rings
    widths = (side.bit_length() + 1 for side in tiling.outputs)
    bounds = list(itertools.accumulate(widths, initial=0))
    fields, guards = bounds[:-1], sum(1 << (end - 1) for end in bounds[1:])
    tables = [_columns(tiling, fields, guards), *_steps(plan, tap_steps)]

    # Dropped columns may lie past their halo, and then read the weights that follow.
    sizes = (
        rings.halos * plan.parts * plan.halo_pitch,
        rings.weights * plan.parts * plan.weight_bytes,
        plan.staging_bytes,
        *(slots * SLOT_BARRIER_BYTES for slots in rings),
    )
    weights, staging, halo_barriers, weight_barriers, first_table = itertools.accumulate(sizes)
    starts = itertools.accumulate((each.nbytes for each in tables[:-1]), initial=first_table)
    end = first_table + plan.table_bytes
    layer = by_value(
        _LAYER,
        [
            (side * axis.output_stride, side, side * axis.stride, field)
            for axis, side, field in zip(tiling.axes, tiling.outputs, fields, strict=True)
        ],
        sample_box(plan.x, tiling.halo, tiling.steps),
        (0, halo_barriers, rings.halos, plan.halo_bytes, plan.halo_pitch),
        (weights, weight_barriers, rings.weights, *[GROUP_ROWS * plan.row_bytes] * 2),
        (*starts, end),
        staging,
        tiling.set_pitch * plan.row_bytes,
        guards,
        plan.chunks,
        geometry.problem.out_channels,
        geometry.y_channel_stride,
        geometry.bias_stride or 0,
        *map(divisor, (plan.phase_tasks, plan.channel_tiles, plan.x.groups)),
        plan.rows,
        *((1, 0) if tiling.phases > 1 else (0, GROUP_ROWS)),
        geometry.bias_stride is not None,
    )
    joined = np.concatenate([each.view(BYTE) for each in tables])
    return Description(layer, np.pad(joined, (0, plan.table_bytes - joined.size)), end)


def sample_box(source: Source, shape: Shape, steps: Shape = (1,) * AXES) -> tuple[Any, ...]:
    axes = list(zip(source.strides, source.shape, steps, map(divisor, shape), strict=True))
    strides = source.offset, source.group_stride, source.channel_stride
    return axes, *strides, math.prod(shape), source.channels


def slab(plan: PipelinePlan, part: Slab) -> NDArray[np.void]:
    firsts = ([each.start for each in ranges] for ranges in part)
    return by_value(_SLAB, [divisor(len(each)) for each in part.tiles], *firsts, plan.tasks(part))


def _columns(tiling: Tiling, fields: list[int], guards: int) -> NDArray[np.void]:
    positions = _positions(tiling.outputs)
    used = positions @ tiling.column_pitches
    columns = np.full(tiling.columns, np.array((0, guards), _COLUMN))
    columns["y_offset"][used] = positions @ [axis.output_stride for axis in tiling.axes]
    columns["place"][used] = ((positions + 1) << fields).sum(axis=1)
    return columns


def _steps(plan: PipelinePlan, tap_steps: Shape) -> list[NDArray[np.void]]:
    """The phases, their boxes, and the boxes' taps. The phases of a pair have the same boxes."""
    geometry, tiling = plan.geometry, plan.tiling
    pitches = contiguous_strides(tiling.halo, plan.row_bytes)
    spacings = [spacing(axis) for axis in tiling.axes]

    def taps_of(box: tuple[Phase, ...], corner: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each tap's window, and its weight."""
        origins, firsts, steps = np.array([(o, t.start, t.step) for o, t, _ in box]).T
        indices = _positions([len(each.taps) for each in box])
        windows = (origins - corner + indices * spacings) @ pitches
        return np.stack([windows, (firsts + indices * steps) @ tap_steps], axis=1)

    phases: list[tuple[Any, ...]] = []
    boxes: list[tuple[Any, ...]] = []
    taps: list[tuple[Any, ...]] = []
    combinations = itertools.product(*(axis.phases for axis in tiling.axes))
    for together in zip(*[combinations] * tiling.phases, strict=True):
        first_box = len(boxes)
        for shares in zip(tiling.boxes(together[0]), tiling.boxes(together[-1]), strict=True):
            corner = np.min([[each.origin for each in box] for box in shares], axis=0)
            both = np.stack([taps_of(box, corner) for box in shares], axis=2)
            boxes.append((corner, len(taps), len(taps) + len(both)))
            taps += map(tuple, both)
        for phase in together:
            y_offset = geometry.y_offset(phase[AXES - len(geometry.axes) :])
            phases.append((y_offset, [len(each.outputs) for each in phase], first_box, len(boxes)))
    return [records(_PHASE, phases), records(_BOX, boxes), records(_TAP, taps)]


def _positions(shape: Sequence[int]) -> NDArray[np.int64]:
    """Each index into a box, as a row."""
    return np.indices(shape).reshape(AXES, -1).T
