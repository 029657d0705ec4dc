"""Fills the structs and the tables of layers/pipeline/."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import BYTE
from cuconv._base.integers import contiguous_strides
from cuconv._base.spec import Shape
from cuconv._layers.algorithms.pipeline import GROUP_ROWS, SLOT_BARRIER_BYTES, PipelinePlan
from cuconv._layers.algorithms.repacking import sample_box
from cuconv._layers.algorithms.sources import AXES, Partition
from cuconv._layers.algorithms.tiling import Tiling, spacing
from cuconv._layers.sweeps import Phase
from cuconv._runtime.structs import Struct, as_bytes, divisor, divisors, ints, uints


class Description(NamedTuple):
    layer: Struct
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
    axes = [
        Struct(
            y_stride=axis.output_stride,
            phase_stride=axis.y_stride,
            **ints(outputs=axis.m // axis.step, longer=axis.m % axis.step),
            **ints(tile_outputs=side, tile_samples=side * axis.stride),
            **uints(field=field, mask=(1 << side.bit_length()) - 1),
        )
        for axis, side, field in zip(tiling.axes, tiling.outputs, fields, strict=True)
    ]
    names, is_paired = ("columns", "phases", "boxes", "taps"), tiling.phases > 1
    layer = Struct(
        axes=axes,
        halo=sample_box(plan.x, tiling.halo, tiling.steps),
        halos=_ring(0, halo_barriers, rings.halos, plan.halo_bytes, plan.halo_pitch),
        weights=_ring(weights, weight_barriers, rings.weights, *[GROUP_ROWS * plan.row_bytes] * 2),
        tables=Struct(**uints(**dict(zip(names, starts, strict=True)), end=end)),
        **uints(staging=staging, set_pitch=tiling.set_pitch * plan.row_bytes, guards=guards),
        **ints(chunks=plan.chunks, group_chunks=plan.group_chunks),
        **ints(sample_chunks=plan.sample_chunks, out_channels=geometry.problem.out_channels),
        y_channel_stride=geometry.y_channel_stride,
        epilogue=geometry.epilogue.struct,
        **divisors(phases=plan.phase_tasks, channel_tiles=plan.channel_tiles, groups=plan.x.groups),
        **ints(
            tile_channels=plan.rows, phase_step=is_paired, channel_step=GROUP_ROWS * (not is_paired)
        ),
    )
    joined = np.concatenate([each.ravel().view(BYTE) for each in tables])
    return Description(layer, np.pad(joined, (0, plan.table_bytes - joined.size)), end)


def _ring(*sizes: int) -> Struct:
    names = "first_slot", "first_barrier", "slots", "box_bytes", "box_pitch"
    return Struct(**uints(**dict(zip(names, sizes, strict=True))))


def partition(plan: PipelinePlan, part: Partition) -> Struct:
    return Struct(
        tiles=list(map(divisor, part.tiles)),
        **ints(first_tile=part.first_tile, first_sample=part.first_sample),
        **uints(tasks=plan.tasks(part)),
    )


def _columns(tiling: Tiling, fields: list[int], guards: int) -> NDArray[np.int32]:
    """Each `Column`, with its place. The kernel fills in its offset in y."""
    positions = _positions(tiling.outputs)
    used = positions @ tiling.column_pitches
    columns = np.tile([0, guards], (tiling.columns, 1))
    columns[used, 1] = ((positions + 1) << fields).sum(axis=1)
    return columns.astype(np.int32)


def _steps(plan: PipelinePlan, tap_steps: Shape) -> list[NDArray[Any]]:
    """The phases, their boxes, and the boxes' taps. The phases of a pair have the same boxes."""
    tiling = plan.tiling
    pitches = contiguous_strides(tiling.halo, plan.row_bytes)
    spacings = [spacing(axis) for axis in tiling.axes]

    def taps_of(box: tuple[Phase, ...], corner: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each tap's window, and its weight."""
        origins, firsts, steps = np.array([(o, t.start, t.step) for o, t, _ in box]).T
        indices = _positions([len(each.taps) for each in box])
        windows = (origins - corner + indices * spacings) @ pitches
        return np.stack([windows, (firsts + indices * steps) @ tap_steps], axis=1)

    phases: list[Struct] = []
    boxes: list[Struct] = []
    taps: list[NDArray[np.int64]] = []  # Each `Tap`: two windows, and two weights.
    combinations = itertools.product(*(axis.phases for axis in tiling.axes))
    for together in zip(*[combinations] * tiling.phases, strict=True):
        first_box = len(boxes)
        for pair in zip(tiling.boxes(together[0]), tiling.boxes(together[-1]), strict=True):
            corner = np.min([[each.origin for each in box] for box in pair], axis=0)
            both = np.stack([taps_of(box, corner) for box in pair], axis=2)
            boxes.append(
                Struct(**ints(origin=corner, first_tap=len(taps), end_tap=len(taps) + len(both)))
            )
            taps += list(both)
        for phase in together:
            firsts = [each.first for each in phase]
            phases.append(Struct(**ints(first=firsts, first_box=first_box, end_box=len(boxes))))
    return [as_bytes(phases), as_bytes(boxes), np.array(taps).astype(np.int32)]


def _positions(shape: Sequence[int]) -> NDArray[np.int64]:
    """Each index into a box, as a row."""
    return np.indices(shape).reshape(AXES, -1).T
