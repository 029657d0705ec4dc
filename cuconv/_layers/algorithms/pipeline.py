"""Plans for layers/pipelined_gemm.cu, which needs Hopper."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from cuconv._base.dtypes import FLOAT32, is_half
from cuconv._base.integers import ceil_div, round_up
from cuconv._base.spec import VECTOR_BYTES
from cuconv._base.symbolic import larger, smaller
from cuconv._layers.algorithms import sources
from cuconv._layers.algorithms.pipeline_cost import pipeline_cost
from cuconv._layers.algorithms.repacking import Repacking
from cuconv._layers.algorithms.sources import AXES, Partition, Source
from cuconv._layers.algorithms.tiling import Tiling
from cuconv._layers.geometry import Geometry, LayerAxis
from cuconv._planning.cost import Cost
from cuconv._primitives.gemm import shared_bytes_each
from cuconv._runtime.device import Limits

GROUP_ROWS = 64
_SWIZZLE_BYTES = 1024  # After which the widest swizzle repeats. Boxes begin on a multiple.
SLOT_BARRIER_BYTES = 16
_STAGING_BYTES = 8192  # `kStagingBytes` of layers/pipeline/writer.cuh.
_MAX_SLOTS = 8
_GATHERED_TAPS = 4  # A halo must serve this many taps to hide the latency of gathering it.
# The keys are the consumer warpgroups and the parts of an element. 3xTF32 has two sets of
# accumulators, and one instruction's must fit the registers that a thread has at launch.
MAX_COLUMNS = {(1, 1): 192, (1, 2): 176, (2, 1): 256, (2, 2): 208}
_REGISTERS = {1: 256, 2: 504}  # One thread from each of a block's warpgroups adds up to this.
_INDEX_LIMIT = 2**31


class Consumers(NamedTuple):
    """The warpgroups that multiply in a block, and the blocks on an SM."""

    warpgroups: int
    blocks: int


class Rings(NamedTuple):
    """The slots in each of the two rings in shared memory."""

    halos: int
    weights: int


@dataclass(frozen=True)
class PipelinePlan:
    """layers/pipeline/layer.cuh explains tasks, columns and halos."""

    geometry: Geometry = field(compare=False)
    x: Source = field(compare=False)
    weights: Source = field(compare=False)
    tiling: Tiling
    consumers: Consumers
    row_bytes: int  # One chunk of channels takes this much at each position.
    gathers: bool  # Whether threads load all halos, and not the TMA.
    limits: Limits

    def __str__(self) -> str:
        rings, partitions, phases = self.rings, len(self.partitions), self.geometry.phase_count
        return (
            f"pipelined GEMM, {'3xFP16 or ' * self.tries_halves}{self.products}, {self.tiling}, "
            f"{self.consumers.blocks}x{self.rows} output by {self.chunk_channels} input channels, "
            f"{rings.halos}+{rings.weights} slots"
            + f", {phases} phases" * (phases > 1)
            + " in pairs" * (self.tiling.phases > 1)
            + f", {partitions} partition{'s' * (partitions > 1)}" * self.repacks_x
            + (", gathered halos" if self.gathers else ", gathered fallback") * self.may_gather
        )

    @property
    def parts(self) -> int:
        """The parts of each element. Under 3xTF32 a float has a high and a low one."""
        return 2 if self.x.dtype == FLOAT32 and not self.geometry.problem.tf32 else 1

    @property
    def products(self) -> str:
        if self.x.dtype != FLOAT32:
            return "16-bit products"
        return "3xTF32" if self.parts > 1 else "TF32 products"

    @property
    def tries_halves(self) -> bool:
        """Whether floats run as float16 products if they fit (layers/pipeline/scale.cuh)."""
        return self.parts > 1 and not self.gathers and self.chunks > 1

    @property
    def may_gather(self) -> bool:
        """The fallback of float16 products gathers too, if a halo serves enough taps."""
        tiling = self.tiling
        return self.gathers or (
            self.tries_halves
            and not self.keeps_cross_products
            and tiling.tap_count >= _GATHERED_TAPS * tiling.box_count
            and can_gather(self.x, tiling.axes)
        )

    @property
    def rows(self) -> int:
        """The channels of a task."""
        return self.consumers.warpgroups // self.tiling.phases * GROUP_ROWS

    @property
    def phase_tasks(self) -> int:
        return self.geometry.phase_count // self.tiling.phases

    @property
    def channel_tiles(self) -> int:
        return ceil_div(self.geometry.problem.out_channels, self.rows)

    @property
    def chunk_channels(self) -> int:
        return self.row_bytes // self.x.dtype.itemsize

    @property
    def chunks(self) -> int:
        return ceil_div(self.x.channels, self.chunk_channels)

    @property
    def group_chunks(self) -> int:
        """The room for a group in a copy. Two chunks of floats make one of float16."""
        return round_up(self.chunks, 1 + self.tries_halves)

    @property
    def group_bytes(self) -> int:
        return self.group_chunks * self.parts * self.row_bytes

    @property
    def sample_chunks(self) -> int:
        """The room for a group in x's copy, which is half if it only ever holds float16 parts."""
        return self.group_chunks // (1 + self.may_gather)

    @property
    def position_bytes(self) -> int:
        """The bytes at each position of x's copy."""
        return self.x.groups * self.sample_chunks * self.parts * self.row_bytes

    @property
    def weight_repacking(self) -> Repacking:
        """Float16 parts follow the TF32 ones, since some partitions of x may need either."""
        group_bytes = self.group_bytes + self.tries_halves * self.group_bytes // 2
        return Repacking.whole(self.weights, self.row_bytes, group_bytes)

    @property
    def sample_copy_bytes(self) -> int:
        """The scratch that each stream needs for its copy of x."""
        positions = larger(0, *(math.prod(partition.shape) for partition in self.partitions))
        return self.repacks_x * positions * self.position_bytes

    @property
    def weight_copy_bytes(self) -> int:
        return self.repacks_weights * self.weight_repacking.nbytes

    @cached_property
    def repacks_x(self) -> bool:
        """A chunk must not reach into the next group, where a zero weight could meet a NaN."""
        is_ragged = self.x.groups > 1 and self.x.channels % self.chunk_channels > 0
        return not self.gathers and (self.parts > 1 or is_ragged or not self.x.is_mappable)

    @cached_property
    def repacks_weights(self) -> bool:
        return self.parts > 1 or not (self.weights.is_mappable or self.reads_weights_by_terms)

    @cached_property
    def reads_weights_by_terms(self) -> bool:
        """wgmma can transpose 16-bit weights whose output channels lie together."""
        weights = self.weights
        return is_half(weights.dtype) and not weights.is_mappable and weights.swapped.is_mappable

    @cached_property
    def partitions(self) -> list[Partition]:
        if self.repacks_x:
            return list(sources.cut_partitions(self.tiling, self.x.boundary, self.position_bytes))
        return [sources.whole_partition(self.tiling)]

    @property
    def streams(self) -> int:
        return min(len(self.partitions), sources.STREAMS)

    @property
    def launches(self) -> int:
        each = 3 if self.tries_halves else 1
        of_x = (each - self.may_gather) * self.repacks_x
        return each * self.repacks_weights + len(self.partitions) * (1 + of_x)

    def tasks(self, partition: Partition) -> int:
        tiles = math.prod(partition.tiles)
        return tiles * self.x.groups * self.channel_tiles * self.phase_tasks

    def blocks(self, partition: Partition) -> int:
        """Where phases differ in their taps, every block must get each of them in turn."""
        blocks = self.consumers.blocks * self.limits.sm_count
        tasks, phases = self.tasks(partition), self.phase_tasks
        uneven = self.tiling.tap_count < phases * math.prod(axis.taps for axis in self.tiling.axes)
        while uneven and tasks > blocks and math.gcd(blocks, phases) > 1:
            blocks -= 1
        return smaller(tasks, blocks)

    @cached_property
    def store(self) -> str:
        """A `Store` of layers/pipeline/writer.cuh."""
        geometry = self.geometry
        run = math.gcd(VECTOR_BYTES // self.x.dtype.itemsize, geometry.problem.out_channels)
        if geometry.y_channel_run(run) == 8:
            return "kChannels"
        if self.tiling.phases > 1 and geometry.has_adjacent_phases:
            return "kPairs"
        return "kSingles" if abs(geometry.y_channel_stride) == 1 else "kPositions"

    @property
    def keeps_cross_products(self) -> bool:
        """Whether 3xTF32 has registers for a third set of sums (common/product_group.cuh)."""
        most = MAX_COLUMNS[self.consumers.warpgroups, 2]
        return self.parts > 1 and not self.gathers and 3 * self.tiling.columns <= 2 * most

    @property
    def loader_registers(self) -> int:
        """Gathering takes all that the sums leave."""
        sums = self.parts * self.tiling.columns // 2
        spare = _REGISTERS[self.consumers.warpgroups] - self.consumers.warpgroups * (sums + 40)
        return min(max(spare, 40), 88) if self.may_gather else 40

    @property
    def loads_in_flight(self) -> int:
        """The loads that a gathering thread issues before it waits."""
        return min(self.chunk_channels, 32 if self.loader_registers >= 72 else 16)

    @property
    def halo_bytes(self) -> int:
        """The bytes of one part of a halo."""
        return math.prod(self.tiling.halo) * self.row_bytes

    @property
    def halo_pitch(self) -> int:
        """The bytes from one part of a halo to the next, in the ring."""
        return round_up(self.halo_bytes, _SWIZZLE_BYTES)

    @property
    def weight_bytes(self) -> int:
        """The bytes of one part of a step's weights, for all warpgroups."""
        return self.consumers.warpgroups * GROUP_ROWS * self.row_bytes

    @property
    def staging_bytes(self) -> int:
        copies_residual = self.store == "kChannels" and self.geometry.epilogue.has_residual
        each = _STAGING_BYTES * (self.store != "kSingles") * (1 + copies_residual)
        return self.consumers.warpgroups * each

    @property
    def table_bytes(self) -> int:
        """The structs of layers/pipeline/layer.cuh."""
        sizes = 8 * self.tiling.columns, 24 * self.geometry.phase_count, 24 * self.tiling.box_count
        return round_up(sum(sizes) + 16 * self.tiling.tap_count, VECTOR_BYTES)

    @cached_property
    def rings(self) -> Rings:
        """Slots for as many steps ahead as will fit. With fewer than two, the plan is no good."""
        halo = self.parts * self.halo_pitch + SLOT_BARRIER_BYTES
        weights = self.parts * self.weight_bytes + SLOT_BARRIER_BYTES
        room = shared_bytes_each(self.consumers.blocks, self.limits)
        room -= self.staging_bytes + self.table_bytes
        options = (
            Rings(halos, min((room - halos * halo) // weights, _MAX_SLOTS))
            for halos in range(2, _MAX_SLOTS + 1)
        )
        return max(options, key=self.steps_ahead)

    def steps_ahead(self, rings: Rings) -> float:
        return min(
            (rings.halos - 1) * self.tiling.tap_count / self.tiling.box_count, rings.weights - 1
        )

    def fits(self) -> bool:
        tiling = self.tiling
        sides = zip(tiling.outputs, tiling.axes, strict=True)
        y_reach = sum((side - 1) * abs(axis.output_stride) for side, axis in sides)
        return (
            tiling.columns <= MAX_COLUMNS[self.consumers.warpgroups, self.parts]
            and self.rings.weights >= 2
            and tiling.overrun * self.row_bytes <= self.rings.weights * self.weight_bytes
            and larger(y_reach, self.tasks(sources.whole_partition(tiling))) < _INDEX_LIMIT
            and bool(self.partitions)
        )

    def moved(self, geometry: Geometry, limits: Limits) -> "PipelinePlan | None":
        """The same plan for a layer of other lengths, if it can run that."""
        x, axes = sources.sample_source(geometry)
        weights, tiling = sources.weight_source(geometry, axes), replace(self.tiling, axes=axes)
        plan = replace(self, geometry=geometry, x=x, weights=weights, tiling=tiling)
        new, old = (
            [(a.stride, a.dilation, a.phases) for a in each] for each in (axes, self.tiling.axes)
        )
        is_able = new == old and suits(geometry) and (not self.gathers or can_gather(x, axes))
        return plan if is_able and plan.fits() else None

    def cost(self, limits: Limits) -> Cost:
        return pipeline_cost(self, limits)


def suits(geometry: Geometry) -> bool:
    """Whether the tensor cores take its dtype, and maps its axes and their coordinates.

    Depthwise layers and their like would leave the tiles all but empty, and are not worth planning.
    """
    problem, dtype, axes = geometry.problem, geometry.problem.x_dtype, geometry.axes
    ends = (
        axis.n
        + 2 * (axis.m * axis.stride + axis.taps * axis.dilation)
        + max(abs(phase.origin) for phase in axis.phases)
        for axis in axes
    )
    return (
        (is_half(dtype) or dtype == FLOAT32)
        and (problem.groups < 8 or problem.in_channels * problem.out_channels > GROUP_ROWS)
        and len(axes) + bool(axes[0].weight_axis) <= AXES
        and all(end < _INDEX_LIMIT for end in ends)
    )


def can_gather(x: Source, axes: tuple[LayerAxis, ...]) -> bool:
    """Three warps cannot keep up with one tap a halo (ResNet-50's 1x1 layers, H200)."""
    has_taps = any(axis.taps > 1 for axis in axes)
    return has_taps and not x.channels_inner and 0 <= x.channel_stride * x.dtype.itemsize < 2**32
