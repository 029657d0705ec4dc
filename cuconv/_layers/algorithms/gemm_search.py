"""The GEMM plans that a search tries."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from operator import getitem
from typing import Any, TypeAlias

from cuconv._base.integers import ceil_div, even_part, round_up
from cuconv._base.spec import Shape
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.halo import plan_halo
from cuconv._layers.geometry import Geometry, LayerAxis
from cuconv._layers.problem import result_dtype
from cuconv._planning.cost import fitted_rates
from cuconv._planning.descent import Descent
from cuconv._primitives import gemm
from cuconv._primitives.gemm import MMA_STEP_WORDS, MmaPolicy, Tile
from cuconv._runtime.device import BANK_BYTES, Limits

_BOX_TAPS = (1, 8, 16, 64)
_CHUNK_WORDS = (4, 8, 16, 32, 64)
_MAX_SPLITS = 32
_LEAST_SPLIT_MMA_STEPS = 8
_FINALISTS = 6
_OUTPUT_BOXES = 4  # The search tries this many boxes of outputs for each finalist's tile.
_TILES_TRIED, _STEPS_TRIED = 3, 3
_USUAL_MMA_STEPS = 10  # A step of about this many k-steps is most often the fastest.
_ENOUGH_BLOCKS = 4

Step: TypeAlias = tuple[Shape | None, int]  # A box of taps, and the words of a chunk of channels.


class GemmSpace:
    """The plans of one MMA policy. With a `period`, each chunk divides that many words."""

    def __init__(
        self,
        geometry: Geometry,
        limits: Limits,
        policy: MmaPolicy,
        offered: Iterable[Tile],
        period: int = 0,
    ) -> None:
        self.geometry, self.limits, self.policy, self.period = geometry, limits, policy, period
        self.offered, problem = offered, geometry.problem
        self.taps = math.prod(axis.taps for axis in geometry.axes)
        self.positions = math.prod(axis.outputs for axis in geometry.axes)
        taps = math.prod(sum(len(phase.taps) for phase in axis.phases) for axis in geometry.axes)
        self.mma_steps = taps * ceil_div(problem.in_channels, policy.word_elements) / MMA_STEP_WORDS

    @cached_property
    def tiles(self) -> list[Tile]:
        """From the most promising on."""
        tiles = gemm.tiles(self.policy, self.geometry.problem.out_channels, self.offered)
        return sorted(tiles, key=self._rough_seconds)

    @cached_property
    def steps(self) -> list[Step]:
        return list(_step_shapes(self.geometry, self.policy, self.period))

    def steps_for(self, tile: Tile) -> list[Step]:
        """From the most promising on: large boxes of taps, and steps of about the best length."""

        def oddness(step: Step) -> float:
            taps = math.prod(step[0] or ())
            return abs(math.log(taps * step[1] / words)) - math.log(taps) if step[0] else -math.inf

        words = MMA_STEP_WORDS * self._step_length(tile)
        return sorted(self.steps, key=oddness)

    def plans(self) -> Iterator[GemmPlan]:
        """Every tile with every shape of step; and for the best, other boxes and stages."""
        plans = [plan for tile in self.tiles for plan in self._made(tile, self.steps)]
        plans.sort(key=lambda plan: plan.cost(self.limits).seconds())
        yield from plans
        for plan in plans[:_FINALISTS]:
            others = self._other_boxes(plan)
            yield from others
            yield from (deeper for each in (plan, *others) for deeper in self._deeper(each))

    def descent(self, may_split: bool) -> Descent:
        def tried(plans: Iterable[GemmPlan], count: int) -> Iterator[GemmPlan]:
            """A plan that leaves most of the GPU idle is tried with split-K too."""
            for plan in itertools.islice(plans, count):
                yield plan
                if may_split and plan.blocks <= 2 * self.limits.sm_count:
                    yield from self.with_split_k(plan)[-1:]

        def usual(tiles: list[Tile]) -> Iterator[GemmPlan]:
            for tile in tiles:
                yield from itertools.islice(self._made(tile, self.steps_for(tile)), 1)

        def other_tiles(plan: GemmPlan) -> Iterator[GemmPlan]:
            return tried(usual([tile for tile in self.tiles if tile != plan.tile]), _TILES_TRIED)

        def other_steps(plan: GemmPlan) -> Iterator[GemmPlan]:
            steps = [s for s in self.steps_for(plan.tile) if s != (plan.taps, plan.halo.words)]
            return tried(self._made(plan.tile, steps), _STEPS_TRIED)

        def other_splits(plan: GemmPlan) -> list[GemmPlan]:
            return self.with_split_k(replace(plan, splits=1)) if may_split else []

        moves = other_tiles, other_steps, self._other_boxes, other_splits, self._deeper
        return Descent(self._floor(), lambda: tried(usual(self.tiles), 1), moves)

    def with_split_k(self, plan: GemmPlan) -> list[GemmPlan]:
        """As many splits as fill the GPU once, and half as many, so that scratch stays small."""
        limits = self.limits
        resident = gemm.resident_blocks(plan.policy, plan.tile, plan.shared_bytes, limits)
        mma_steps = plan.chunks * plan.mma_steps // plan.geometry.phase_count
        room = resident * limits.sm_count // plan.blocks
        most = min(room, plan.chunks, mma_steps // _LEAST_SPLIT_MMA_STEPS, _MAX_SPLITS)
        counts = {
            ceil_div(plan.chunks, ceil_div(plan.chunks, n)) for n in (most, most // 2) if n > 1
        }
        variants = (replace(plan, splits=count) for count in sorted(counts))
        return [each for each in variants if each.fits(limits)]

    def _made(self, tile: Tile, steps: Iterable[Step]) -> Iterator[GemmPlan]:
        outputs = _output_boxes(self.geometry.axes, tile.rows)[0]
        return (plan for step in steps for plan in self._if_fitting(tile, outputs, *step))

    def _if_fitting(self, tile: Tile, outputs: Shape, taps: Any, words: int) -> list[GemmPlan]:
        halo = plan_halo(self.geometry, self.policy, outputs, taps, words, tile.threads)
        plan = GemmPlan(self.geometry, self.policy, tile, outputs, taps, halo, stages=2)
        return [plan] if plan.fits(self.limits) else []

    def _other_boxes(self, plan: GemmPlan) -> list[GemmPlan]:
        boxes = _output_boxes(self.geometry.axes, plan.tile.rows)
        step = plan.taps, plan.halo.words
        return [each for box in boxes[1:] for each in self._if_fitting(plan.tile, box, *step)]

    def _deeper(self, plan: GemmPlan) -> list[GemmPlan]:
        is_possible = plan.most_steps > 2 and (plan := replace(plan, stages=3)).fits(self.limits)
        return [plan] if is_possible else []

    def _floor(self) -> float:
        """Two launches, and the products of full tiles or else the traffic."""
        rates, problem, way = fitted_rates(), self.geometry.problem, self.policy.rate_prefix
        unit, _ = gemm.mma_step_cost(self.policy, Tile(1, 1, 1, 1), 1, 1, self.limits)
        fragments = self.positions / 16 * problem.groups * ceil_div(problem.out_channels, 8)
        each = fragments * self.mma_steps / (self.limits.sm_count * gemm.SCHEDULERS)
        busy = max(each * unit * rates[f"{way} multiplying"], problem.traffic * rates["memory"])
        return 2 * rates["launch"] + busy

    def _mma_step_bytes(self, tile: Tile) -> float:
        """The weights of one k-step, and its share of a typical halo."""
        halo: float = tile.rows * MMA_STEP_WORDS * self.policy.word_bytes / self.taps**0.75
        return halo + self.policy.mma_step_bytes(tile)

    def _step_length(self, tile: Tile) -> float:
        """The k-steps of a step with which shared memory holds as many blocks as registers do."""
        blocks = max(min(self.policy.blocks_by_registers(tile), _ENOUGH_BLOCKS), 1)
        room = gemm.shared_bytes_each(blocks, self.limits) / 2
        return min(room / self._mma_step_bytes(tile), _USUAL_MMA_STEPS)

    def _rough_seconds(self, tile: Tile) -> float:
        """The cost with a typical halo, which takes far less time to work out."""
        problem, phases = self.geometry.problem, self.geometry.phase_count
        tiles = ceil_div(self.positions, tile.rows) * ceil_div(problem.out_channels, tile.columns)
        mma_steps = self.mma_steps / phases
        steps = math.ceil(mma_steps / self._step_length(tile))
        moved = mma_steps * self._mma_step_bytes(tile)
        instructions = 200 + 20 * tile.fragments + 100 * steps + moved / tile.threads
        loop = int(2 * moved / steps), steps, mma_steps, 3, 1, instructions
        traffic = moved + tile.rows * tile.columns * problem.dtype.itemsize, moved / BANK_BYTES, 0
        work = gemm.Work(tiles * problem.groups * phases, *loop, *traffic, waits=1)
        return gemm.cost(self.policy, tile, work, self.limits).seconds()


def layer_plans(geometry: Geometry, limits: Limits) -> Iterator[GemmPlan]:
    """Plans for each MMA policy, with split-K variants of those that leave SMs idle."""
    plans = [(space, plan) for space in _spaces(geometry, limits) for plan in space.plans()]
    yield from (plan for _, plan in plans)
    if not geometry.problem.has_gaps:  # No split would write those.
        yield from (split for space, plan in plans for split in space.with_split_k(plan))


def gemm_descents(geometry: Geometry, limits: Limits) -> list[Descent]:
    return [space.descent(not geometry.problem.has_gaps) for space in _spaces(geometry, limits)]


def _spaces(geometry: Geometry, limits: Limits) -> Iterator[GemmSpace]:
    policy = policy_of(geometry, limits)
    yield GemmSpace(geometry, limits, policy, gemm.TILES)
    if by_groups := gemm.split_warpgroups(policy, limits):
        yield GemmSpace(geometry, limits, by_groups, gemm.SPLIT_WARPGROUP_TILES)


def policy_of(geometry: Geometry, limits: Limits) -> MmaPolicy:
    problem = geometry.problem
    dtypes = problem.x_dtype, problem.weight_dtype, result_dtype(problem.x_dtype)
    return gemm.choose_policy(*dtypes, problem.tf32, limits, is_packed=True)


def _step_shapes(geometry: Geometry, policy: MmaPolicy, period: int) -> Iterator[Step]:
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


@lru_cache(maxsize=16)
def _output_boxes(axes: tuple[LayerAxis, ...], rows: int) -> list[Shape]:
    """Boxes of at most `rows` outputs that waste few and have small halos, in several widths."""
    tiles, halos = [], []  # Each axis has both for each power of two as its side.
    for axis in axes:
        outputs, gaps = axis.outputs, axis.taps - 1
        sides = [1 << bits for bits in range((min(outputs, rows) - 1).bit_length() + 1)]
        tiles.append([ceil_div(outputs, side) for side in sides])
        halos.append([side + gaps * min(axis.dilation / axis.stride, side) for side in sides])

    def cost(bits: list[int]) -> float:
        halo: float = math.prod(map(getitem, halos, bits)) * (1 + 4 / (1 << bits[-1]))
        return math.prod(map(getitem, tiles, bits)) * (16 * rows + halo)

    def filled(width_bits: int) -> tuple[float, Shape]:
        """Double whichever other side lowers the cost most, until the tile is full."""
        bits = [0] * (len(axes) - 1) + [width_bits]
        for _ in range(rows.bit_length() - 1 - width_bits):
            growing = [a for a in reversed(range(len(axes) - 1)) if bits[a] + 1 < len(tiles[a])]
            grown = [[*bits[:a], bits[a] + 1, *bits[a + 1 :]] for a in growing] or [bits]
            bits = min(grown, key=cost) if grown[1:] else grown[0]
        return cost(bits), tuple(1 << each for each in bits)

    boxes = sorted(map(filled, range(len(tiles[-1]))), key=lambda pair: pair[0])
    return [box for each, box in boxes[:_OUTPUT_BOXES] if each < 1.5 * boxes[0][0]]
