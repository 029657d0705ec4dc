"""The tables that tell a GEMM plan's kernels what each word of k stands for."""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.halo import box_origins
from cuconv._layers.sweeps import Phase
from cuconv._primitives.gemm import MMA_STEP_WORDS
from cuconv._primitives.packing import PAIRED
from cuconv._runtime.memory import Table
from cuconv._runtime.structs import Struct, as_bytes, ints

_FILLER = 2**30  # Past the end of shared memory, and past every channel.


class Tables(NamedTuple):
    phases: Table  # `Phase` of layers/tiled_layer.cuh.
    boxes: Table  # These are `TapBox` structs of the same file.
    terms: Table
    sources: Table  # `WordSource` of common/gemm/pack_weights.cu.
    first_phase: Struct
    first_box: Struct


def make_tables(plan: GemmPlan) -> Tables:
    geometry = plan.written
    phases: list[Struct] = []
    boxes: list[Struct] = []
    words, mma_steps = [], 0
    for phase in geometry.phases():
        first_box = len(boxes)
        for box in _boxes(plan, phase):
            origins = _halo_origins(plan, box)
            words.append(_words(plan, box, origins))
            boxes.append(
                Struct(origin=origins, **ints(first_mma_step=mma_steps, mma_steps=len(words[-1])))
            )
            mma_steps += len(words[-1])
        firsts = [each.first for each in phase]
        phases.append(
            Struct(**ints(first=firsts, first_box=first_box, boxes=len(boxes) - first_box))
        )

    table = np.concatenate(words)
    terms = table[:, PAIRED, 0].astype(np.int32).ravel()
    sources = table[:, range(MMA_STEP_WORDS) if plan.policy.on_warpgroups else PAIRED, 1:]
    lists = Table.of(as_bytes(phases)), Table.of(as_bytes(boxes))
    return Tables(*lists, Table.of(terms), Table.of(sources), phases[0], boxes[0])


def _boxes(plan: GemmPlan, phases: Sequence[Phase]) -> Iterator[tuple[Phase, ...]]:
    """Cut a phase into boxes, each a phase with fewer taps."""
    return itertools.product(
        *(
            [
                Phase(origin + first * axis.dilation, taps[first : first + most])
                for first in range(0, len(taps), most)
            ]
            for axis, (origin, taps, _), most in zip(
                plan.geometry.axes, phases, plan.box_taps, strict=True
            )
        )
    )


def _halo_origins(plan: GemmPlan, box: Sequence[Phase]) -> list[int]:
    origins = [each.origin for each in box]
    if not plan.taps:
        origins = [min(box_origins(axis, None)) for axis in plan.geometry.axes]
    origins[-1] -= origins[-1] % plan.halo.run
    return origins


def _words(plan: GemmPlan, box: Sequence[Phase], origins: Sequence[int]) -> NDArray[np.int64]:
    """The term, the tap's offset in the weights and the channel of each word of each k-step."""
    geometry, halo = plan.geometry, plan.halo
    in_halo, in_weights = [], []
    for axis, part, origin, extent, pitch in zip(
        geometry.axes, box, origins, halo.extents, halo.axis_pitches, strict=True
    ):
        samples = part.origin - origin + np.arange(len(part.taps)) * axis.dilation
        in_halo.append(samples // extent.step * pitch)
        in_weights.append(np.array(part.taps) * geometry.weight_strides[axis.weight_axis])
    tap_terms, tap_offsets = (reduce(np.add.outer, each).ravel() for each in (in_halo, in_weights))

    word = np.arange(halo.words)
    columns = np.broadcast_arrays(
        tap_terms[:, None] + word // halo.vector_words * halo.pitches[1],
        tap_offsets[:, None],
        word * plan.policy.word_elements,
    )
    table = np.stack(columns, axis=-1)
    strided = geometry.axes[-1].stride > halo.extents[-1].step
    if halo.vector_words == 1 and (halo.words % 4 or strided):
        # Four vectors would share banks. Four neighbouring taps of one vector do not.
        table = table.swapaxes(0, 1)
    table = table.reshape(-1, 3)
    filler = np.tile([_FILLER, 0, _FILLER], (-len(table) % MMA_STEP_WORDS, 1))
    return np.concatenate([table, filler], dtype=np.int64).reshape(-1, MMA_STEP_WORDS, 3)
