"""Plans for layers/implicit_gemm.cu and layers/resident_phases.cu."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuconv._base.integers import ceil_div, round_up
from cuconv._base.spec import VECTOR_BYTES, Shape
from cuconv._base.symbolic import larger
from cuconv._layers.algorithms.halo import Halo, plan_halo
from cuconv._layers.geometry import Geometry
from cuconv._planning.cost import Cost
from cuconv._primitives import gemm
from cuconv._primitives.gemm import MMA_STEP_WORDS, MmaPolicy, Tile
from cuconv._runtime.device import BANK_BYTES, SECTOR_BYTES, Limits

TERM_BYTES = 4
_MAX_KEPT_ITEMS = 6  # Each takes four registers.
_SWIZZLE_BYTES = 256  # After which that of `SplitColumns` repeats.


@dataclass(frozen=True)
class GemmPlan:
    """A plan for the implicit GEMM. layers/tiled_layer.cuh explains its terms."""

    geometry: Geometry = field(compare=False)
    policy: MmaPolicy
    tile: Tile
    outputs: Shape  # The box of a tile's rows.
    taps: Shape | None  # The box of a step; None if one halo is resident for all phases.
    halo: Halo
    stages: int
    splits: int = 1

    def __str__(self) -> str:
        tile, phases = self.tile, self.geometry.phase_count
        outputs, taps = ("x".join(map(str, box)) for box in (self.outputs, self.box_taps))
        steps = f"{self.stages} stages of {taps} taps by {self.chunk_channels} channels"
        return (
            f"{'implicit GEMM' if self.taps else 'resident halo'}, {self.policy}, "
            f"tiles of {outputs} positions by {tile.columns} channels in "
            f"{tile.warps_down}x{tile.warps_across} warps"
            + f", {steps}" * bool(self.taps)
            + f", {phases} phases" * (phases > 1)
            + f", {self.splits} splits" * (self.splits > 1)
        )

    @property
    def launches(self) -> int:
        return 2 + (self.splits > 1)

    @cached_property
    def written(self) -> Geometry:
        """The geometry with the y that the kernel writes: the result, or one split's sums."""
        return self.geometry.dense(self.policy.sum) if self.splits > 1 else self.geometry

    @property
    def split_bytes(self) -> int:
        return (self.splits > 1) * math.prod(self.geometry.problem.shape) * self.policy.sum.itemsize

    @property
    def chunk_channels(self) -> int:
        return self.halo.words * self.policy.word_elements

    @property
    def chunks(self) -> int:
        """The chunks of input channels in each split."""
        return ceil_div(self.geometry.problem.in_channels, self.chunk_channels * self.splits)

    @property
    def column_tiles(self) -> int:
        return ceil_div(self.geometry.problem.out_channels, self.tile.columns)

    @property
    def tiles(self) -> Shape:
        return tuple(map(ceil_div, (axis.outputs for axis in self.geometry.axes), self.outputs))

    @property
    def blocks(self) -> int:
        phases = self.geometry.phase_count if self.taps else 1
        tiles = math.prod(self.tiles) * self.column_tiles * self.geometry.problem.groups
        return tiles * phases * self.splits

    @property
    def box_taps(self) -> Shape:
        return self.taps or tuple(axis.taps for axis in self.geometry.axes)

    @cached_property
    def boxes(self) -> dict[int, int]:
        """For each number of taps, how many boxes of all phases have it."""
        counts = {1: 1}
        for axis, most in zip(self.geometry.axes, self.box_taps, strict=True):
            grown: dict[int, int] = {}
            for phase, (taps, count) in itertools.product(axis.phases, counts.items()):
                whole, rest = divmod(len(phase.taps), most)
                for size, times in (most, whole), (rest, 1):
                    if size and times:
                        grown[taps * size] = grown.get(taps * size, 0) + count * times
            counts = grown
        return counts

    def mma_steps_of(self, taps: int) -> int:
        return ceil_div(taps * self.halo.words, MMA_STEP_WORDS)

    @cached_property
    def mma_steps(self) -> int:
        """The k-steps of one chunk, over all boxes of all phases."""
        return sum(self.mma_steps_of(taps) * count for taps, count in self.boxes.items())

    @property
    def has_filler(self) -> bool:
        return any(taps * self.halo.words % MMA_STEP_WORDS for taps in self.boxes)

    @property
    def mma_step_bytes(self) -> int:
        return self.policy.mma_step_bytes(self.tile)

    @property
    def packed_mma_steps(self) -> int:
        chunks = self.splits * self.chunks
        return self.geometry.problem.groups * self.column_tiles * chunks * self.mma_steps

    @cached_property
    def stage_layout(self) -> tuple[int, int, int]:
        """A stage's bytes, and where its weights and its halo begin."""
        mma_steps = self.mma_steps_of(max(self.boxes)) if self.taps else self.mma_steps
        alignment = _SWIZZLE_BYTES if self.policy.on_warpgroups else BANK_BYTES
        weights = round_up(mma_steps * MMA_STEP_WORDS * TERM_BYTES, alignment)
        halo = weights + mma_steps * self.mma_step_bytes
        return round_up(halo + self.halo.bytes, alignment), weights, halo

    @cached_property
    def most_steps(self) -> int:
        boxes = map(ceil_div, (axis.taps for axis in self.geometry.axes), self.box_taps)
        return self.chunks * math.prod(boxes)

    @property
    def shared_bytes(self) -> int:
        """The stages in use, and one vector of zeros."""
        return min(self.stages, self.most_steps) * self.stage_layout[0] + VECTOR_BYTES

    @property
    def kept_items(self) -> int:
        """`HaloCopy::kKeptItems`."""
        items = self.halo.items(self.tile.threads)
        return items if self.chunks > 1 and items <= _MAX_KEPT_ITEMS else 0

    @property
    def channel_run(self) -> int:
        """The channels in one store."""
        problem = self.written.problem
        most = math.gcd(VECTOR_BYTES // problem.dtype.itemsize, 2 * self.tile.across)
        return self.written.y_channel_run(math.gcd(most, problem.out_channels))

    @property
    def paired(self) -> bool:
        """Whether a resident plan can store two phases along the last axis as one vector."""
        room = self.policy.sum_registers(self.tile) <= 64
        return (
            not self.taps and self.geometry.has_adjacent_phases and room and self.channel_run == 1
        )

    @cached_property
    def work(self) -> gemm.Work:
        geometry, tile, halo = self.geometry, self.tile, self.halo
        phases = geometry.phase_count
        steps = self.chunks * sum(self.boxes.values()) / phases if self.taps else 1
        mma_steps = self.chunks * self.mma_steps / (phases if self.taps else 1)
        passes = 1 if self.taps else phases
        rank = len(self.outputs)

        storing = tile.down * (6 * rank + tile.across * (8 + 12 / self.channel_run))
        instructions = 100 + 25 * rank + 8 * tile.across + passes * storing
        finding = halo.finding(tile.threads) / (self.chunks if self.kept_items else 1)
        instructions += steps * (50 + finding + halo.copying(tile.threads))
        instructions += 4 * mma_steps * self.mma_step_bytes / (VECTOR_BYTES * tile.threads)
        moved = steps * halo.fetched_bytes(geometry) + mma_steps * self.mma_step_bytes
        exposed = steps * halo.copying(tile.threads) / 200 * (not halo.asynchronous)
        return gemm.Work(
            blocks=self.blocks,
            shared_bytes=self.shared_bytes,
            steps=steps,
            mma_steps=mma_steps,
            left_loads=2 if halo.vector_words > 1 else 8 if self.has_filler else 5,
            left_conflicts=self._conflicts(),
            instructions=instructions,
            cache_bytes=moved + passes * tile.rows * tile.columns * self._bytes_an_output(),
            requests=steps * halo.requests(geometry) + mma_steps * self.mma_step_bytes / BANK_BYTES,
            memory_bytes=geometry.problem.traffic,
            waits=1 + exposed + steps / (self.stages - 1) / 4,
        )

    def _conflicts(self) -> float:
        """Eight rows are read together, without conflicts if they are neighbours in the halo."""
        apart = self.geometry.axes[-1].stride > self.halo.extents[-1].step
        narrow = self.outputs[-1] < 8 and self.halo.extents[-1].samples > self.outputs[-1]
        return 2 if apart or narrow else 1

    def _bytes_an_output(self) -> float:
        """The traffic that one output causes, since stores move whole sectors."""
        itemsize = self.written.problem.dtype.itemsize
        if abs(self.geometry.y_channel_stride) == 1:
            together = 4 * self.channel_run
        elif abs(self.geometry.axes[-1].output_stride) == 1:
            together = min(self.outputs[-1], 8)
        else:
            step = abs(self.geometry.axes[-1].output_stride) * itemsize / (1 + self.paired)
            return min(max(step, itemsize), SECTOR_BYTES)
        return max(SECTOR_BYTES / together, itemsize)

    def cost(self, limits: Limits) -> Cost:
        bounds, serial = gemm.cost(self.policy, self.tile, self.work, limits)
        others = {
            "launch": self.launches,
            "packing": self.packed_mma_steps * self.mma_step_bytes / self.policy.right_parts,
            "adding splits": self.splits * self.split_bytes,
            "misaligned stores": self.geometry.misaligned_y_bytes,
        }
        return Cost(bounds, {**serial, **others})

    def moved(self, geometry: Geometry, limits: Limits) -> "GemmPlan | None":
        """The same plan for a layer of other lengths, if it can run that."""
        shape = self.outputs, self.taps, self.halo.words, self.tile.threads
        plan = replace(self, geometry=geometry, halo=plan_halo(geometry, self.policy, *shape))
        is_usable = self.splits == 1 or not geometry.problem.has_gaps
        return plan if is_usable and plan.fits(limits) else None

    def fits(self, limits: Limits) -> bool:
        launchable = larger(self.blocks, self.packed_mma_steps) <= limits.max_blocks
        return launchable and self.shared_bytes <= limits.shared_bytes
