"""Lays out a step's halo in shared memory, and chooses how layers/halo_loader.cuh copies it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cuconv._base.integers import ceil_div, contiguous_strides, round_up
from cuconv._base.spec import VECTOR_BYTES, Shape
from cuconv._layers.geometry import Geometry, LayerAxis
from cuconv._primitives.gemm import MmaPolicy
from cuconv._runtime.device import BANK_BYTES, SECTOR_BYTES

# Instructions of a thread to find a position, for each axis; and to copy one vector there.
_FINDING, _COPYING = 14, 7


class Extent(NamedTuple):
    """Along one axis, `samples` are staged, each `step` from the last."""

    samples: int
    step: int


@dataclass(frozen=True)
class Halo:
    """A box of positions, each with `vectors` vectors of `vector_words` words of channels."""

    extents: tuple[Extent, ...]
    word_bytes: int
    vector_words: int
    vectors: int
    run: int  # Positions in one copy.
    asynchronous: bool
    vectors_each: int  # A thread copies this many vectors at each position that it locates.

    @property
    def positions(self) -> int:
        return math.prod(extent.samples for extent in self.extents)

    @property
    def words(self) -> int:
        return self.vectors * self.vector_words

    @property
    def copiers(self) -> int:
        return self.vectors // self.vectors_each

    @property
    def pitches(self) -> tuple[int, int]:
        """The bytes between positions and between vectors, padded to avoid bank conflicts."""
        if self.vector_words == 1:
            # A quad reads four vectors, so each starts a quarter of the banks after the last.
            return self.word_bytes, _pad(self.positions * self.word_bytes, BANK_BYTES // 4)
        if self.vectors > 2:
            return (self.vectors | 1) * VECTOR_BYTES, VECTOR_BYTES
        return VECTOR_BYTES, _pad(self.positions * VECTOR_BYTES, BANK_BYTES // 2)

    @property
    def axis_pitches(self) -> Shape:
        return contiguous_strides([extent.samples for extent in self.extents], self.pitches[0])

    @property
    def bytes(self) -> int:
        position, vector = self.pitches
        return max(self.positions * position, self.vectors * vector)

    def items(self, threads: int) -> int:
        """The positions that each thread has to locate and copy."""
        return ceil_div(self.positions // self.run * self.copiers, threads)

    def finding(self, threads: int) -> int:
        """The instructions of a thread to find its items."""
        return self.items(threads) * _FINDING * (1 + len(self.extents))

    def copying(self, threads: int) -> int:
        return self.items(threads) * self.vectors_each * _COPYING * (1 if self.asynchronous else 3)

    def requests(self, geometry: Geometry) -> float:
        """The lines of the cache that it touches."""
        if geometry.channels_inner:
            return self.positions * ceil_div(self.words * self.word_bytes, BANK_BYTES)
        samples, step = self.extents[-1]
        itemsize = geometry.problem.x_dtype.itemsize
        rows = self.positions // samples * self.words * self.word_bytes // itemsize
        return rows * (1 + (samples - self.run) * step * itemsize / BANK_BYTES)

    def fetched_bytes(self, geometry: Geometry) -> float:
        """The halo's traffic, including the unused parts of the sectors that it touches."""
        useful = self.positions * self.words * self.word_bytes
        if geometry.channels_inner:
            together = self.words * self.word_bytes
            return useful * round_up(together, SECTOR_BYTES) / together
        samples, step = self.extents[-1]
        itemsize = geometry.problem.x_dtype.itemsize
        spread = min(step * max(abs(geometry.axes[-1].x_stride), 1) * itemsize, SECTOR_BYTES)
        return useful * (samples * spread + SECTOR_BYTES) / (samples * itemsize)


def vector_words(geometry: Geometry, policy: MmaPolicy) -> int:
    """Four if tensor cores can take the channels in aligned vectors, and otherwise one."""
    channels = 4 * policy.word_elements
    whole = geometry.x_channel_run(math.gcd(channels, geometry.problem.in_channels)) == channels
    return 4 if whole and policy.on_tensor_cores and policy.word_bytes == 4 else 1


def plan_halo(
    geometry: Geometry,
    policy: MmaPolicy,
    outputs: Shape,
    taps: Shape | None,
    words: int,
    threads: int,
) -> Halo:
    """The halo of boxes of `outputs` and `taps`, or else of all the taps of every phase."""
    boxes = taps or (None,) * len(outputs)
    extents = [_extent(*each) for each in zip(geometry.axes, outputs, boxes, strict=True)]
    last = geometry.axes[-1]
    run = 1
    if extents[-1].step == 1:
        run = geometry.x_column_run(VECTOR_BYTES // policy.word_bytes)
        run = math.gcd(run, outputs[-1] * last.stride)
        if extents[-1].samples > outputs[-1] == run:  # Whole vectors would triple so narrow a row.
            run = ceil_div(run, 2)
        # Each row is staged from the start of a vector.
        lead = max(origin % run for origin in box_origins(last, boxes[-1]))
        extents[-1] = Extent(round_up(lead + extents[-1].samples, run), 1)

    width = 1 if words % 4 else vector_words(geometry, policy)
    elements = policy.word_elements
    together = geometry.x_channel_run(math.gcd(elements, geometry.problem.in_channels)) == elements
    if run > 1:  # A copy holds several positions or several channels, not both.
        together, width = elements == 1, 1
    vectors = words // width
    counts = [each for each in range(1, 9) if vectors % each == 0]
    options = [
        Halo(tuple(extents), policy.word_bytes, width, vectors, run, together, each)
        for each in counts
    ]
    if geometry.channels_inner:  # A quad of threads should read neighbouring vectors.
        filled = [halo for halo in options if halo.copiers >= 4]
        options = filled or (options[:1] if together else options)
    return min(options, key=lambda halo: halo.finding(threads) + halo.copying(threads))


def box_origins(axis: LayerAxis, taps: int | None) -> set[int]:
    """Where the first tile's halos begin: a sample of them, with every remainder by a vector."""
    if taps is None:
        return {min(phase.origin for phase in axis.phases)}
    return {
        phase.origin + first * axis.dilation
        for phase in axis.phases
        for first in range(0, len(phase.taps), taps)[:4]
    }


def _extent(axis: LayerAxis, outputs: int, taps: int | None) -> Extent:
    reach = (outputs - 1) * axis.stride
    if taps is None:
        first = min(phase.origin for phase in axis.phases)
        last = max(phase.origin + (len(phase.taps) - 1) * axis.dilation for phase in axis.phases)
        return Extent(reach + last - first + 1, 1)
    # Samples that no tap meets are left out, where they fall regularly.
    step = math.gcd(axis.stride * (outputs > 1), axis.dilation * (taps > 1)) or 1
    return Extent((reach + (taps - 1) * axis.dilation) // step + 1, step)


def _pad(size: int, remainder: int) -> int:
    """The least size from this one on that is an odd multiple of `remainder`."""
    return size + (remainder - size) % (2 * remainder)
