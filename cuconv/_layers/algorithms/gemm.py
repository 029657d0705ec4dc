"""Plans for layers/implicit_gemm.cu and layers/resident_phases.cu."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuconv._base.integers import ceil_div, even_part, round_up
from cuconv._base.spec import VECTOR_BYTES, Shape
from cuconv._base.symbolic import larger
from cuconv._layers.algorithms.halo import Halo, plan_halo
from cuconv._layers.geometry import Geometry
from cuconv._layers.problem import result_dtype
from cuconv._planning.cost import Cost
from cuconv._primitives import gemm
from cuconv._primitives.gemm import MMA_STEP_WORDS, MmaPolicy, Tile
from cuconv._runtime.device import BANK_BYTES, SECTOR_BYTES, Limits

TERM_BYTES = 4
_BOX_TAPS = (1, 8, 16, 64)
_CHUNK_WORDS = (4, 8, 16, 32, 64)
_MAX_KEPT_ITEMS = 6  # Each takes four registers.
_SWIZZLE_BYTES = 256  # After which that of `SplitColumns` repeats.
_MAX_SPLITS = 32
_LEAST_SPLIT_MMA_STEPS = 8
_FINALISTS = 6
_OUTPUT_BOXES = 4  # The search tries this many boxes of outputs for each finalist's tile.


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


def layer_plans(geometry: Geometry, limits: Limits) -> Iterator[GemmPlan]:
    """Plans for each MMA policy, with split-K variants of those that leave SMs idle."""
    policy = policy_of(geometry, limits)
    plans = list(gemm_plans(geometry, limits, policy, gemm.TILES))
    if by_groups := gemm.split_warpgroups(policy, limits):
        plans += gemm_plans(geometry, limits, by_groups, gemm.SPLIT_WARPGROUP_TILES)
    yield from plans
    if not geometry.problem.has_gaps:  # No split would write those.
        yield from (split for plan in plans for split in _with_split_k(plan, limits))


def policy_of(geometry: Geometry, limits: Limits) -> MmaPolicy:
    problem = geometry.problem
    dtypes = problem.x_dtype, problem.weight_dtype, result_dtype(problem.x_dtype)
    return gemm.choose_policy(*dtypes, problem.tf32, limits)


def _with_split_k(plan: GemmPlan, limits: Limits) -> Iterator[GemmPlan]:
    """Variants with as many splits as fill the GPU once, and half as many, so scratch is small."""
    resident = gemm.resident_blocks(plan.policy, plan.tile, plan.shared_bytes, limits)
    mma_steps = plan.chunks * plan.mma_steps // plan.geometry.phase_count
    room = resident * limits.sm_count // plan.blocks
    most = min(room, plan.chunks, mma_steps // _LEAST_SPLIT_MMA_STEPS, _MAX_SPLITS)
    counts = {ceil_div(plan.chunks, ceil_div(plan.chunks, n)) for n in (most, most // 2) if n > 1}
    variants = (replace(plan, splits=count) for count in sorted(counts))
    return (each for each in variants if each.fits(limits))


def gemm_plans(
    geometry: Geometry, limits: Limits, policy: MmaPolicy, offered: Iterable[Tile], period: int = 0
) -> Iterator[GemmPlan]:
    """Every tile with every shape of step; and for the best of those, other boxes and stages.

    With a `period`, each chunk of channels divides that many words.
    """
    tiles = list(gemm.tiles(policy, geometry.problem.out_channels, offered))
    boxes = {rows: _output_boxes(geometry, rows) for rows in {tile.rows for tile in tiles}}

    def make(tile: Tile, outputs: Shape, taps: Shape | None, words: int) -> GemmPlan:
        halo = plan_halo(geometry, policy, outputs, taps, words, tile.threads)
        return GemmPlan(geometry, policy, tile, outputs, taps, halo, stages=2)

    shapes = itertools.product(tiles, _step_shapes(geometry, policy, period))
    plans = [make(tile, boxes[tile.rows][0], *step) for tile, step in shapes]
    plans = [plan for plan in plans if plan.fits(limits)]
    plans.sort(key=lambda plan: plan.cost(limits).seconds())
    yield from plans
    for plan in plans[:_FINALISTS]:
        others = [make(plan.tile, b, plan.taps, plan.halo.words) for b in boxes[plan.tile.rows][1:]]
        if plan.most_steps > 2:
            others += [replace(each, stages=3) for each in (plan, *others)]
        yield from (each for each in others if each.fits(limits))


def _step_shapes(
    geometry: Geometry, policy: MmaPolicy, period: int
) -> Iterator[tuple[Shape | None, int]]:
    """Boxes of taps, each with the words of a chunk of channels."""
    total = ceil_div(geometry.problem.in_channels, policy.word_elements)
    chunks = {
        total if total <= most else round_up(even_part(total, most), 4) for most in _CHUNK_WORDS
    }
    if period:
        divisors = [words for words in range(4, max(_CHUNK_WORDS) + 1, 4) if period % words == 0]
        chunks = {max((w for w in divisors if w <= most), default=period) for most in _CHUNK_WORDS}
    boxes = {_tap_box(geometry, most) for most in _BOX_TAPS}
    for taps, words in itertools.product(sorted(boxes), sorted(chunks)):
        mma_steps = math.prod(taps) * words / MMA_STEP_WORDS
        if mma_steps <= 32 and (mma_steps >= 2 or words == max(chunks) or words == MMA_STEP_WORDS):
            yield taps, words
    if geometry.phase_count > 1 and total <= max(_CHUNK_WORDS) and not policy.on_warpgroups:
        yield None, total


def _tap_box(geometry: Geometry, most: int) -> Shape:
    """A box of at most this many taps, with the last axes filled first."""
    box: Shape = ()
    for axis in reversed(geometry.axes):
        box = (even_part(axis.taps, most // math.prod(box)), *box)
    return box


def _output_boxes(geometry: Geometry, rows: int) -> list[Shape]:
    """Boxes of at most `rows` outputs that waste few and have small halos, in several widths."""
    axes = geometry.axes
    room = [1 << (axis.outputs - 1).bit_length() for axis in axes]

    def cost(box: Shape) -> float:
        tiles = math.prod(ceil_div(a.outputs, side) for a, side in zip(axes, box, strict=True))
        halo = math.prod(
            side + min((a.taps - 1) * a.dilation / a.stride, side * (a.taps - 1))
            for a, side in zip(axes, box, strict=True)
        )
        return tiles * (16 * rows + halo * (1 + 4 / box[-1]))

    def filled(width: int) -> Shape:
        """Double whichever other side lowers the cost most, until the tile is full."""
        box = (*[1] * (len(axes) - 1), width)
        while math.prod(box) < rows:
            growing = [a for a in reversed(range(len(axes) - 1)) if box[a] < room[a]]
            if not growing:
                break
            box = min(((*box[:a], 2 * box[a], *box[a + 1 :]) for a in growing), key=cost)
        return box

    boxes = sorted(
        (filled(1 << bits) for bits in range(min(rows, room[-1]).bit_length())), key=cost
    )
    return [box for box in boxes[:_OUTPUT_BOXES] if cost(box) < 1.5 * cost(boxes[0])]
