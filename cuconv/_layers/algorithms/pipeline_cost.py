"""The amounts of work of a pipelined plan, on its busiest SM."""

import math
from typing import TYPE_CHECKING

from cuconv._base.integers import ceil_div
from cuconv._planning.cost import Cost
from cuconv._runtime.device import SECTOR_BYTES, WARP, Limits

if TYPE_CHECKING:
    from cuconv._layers.algorithms.pipeline import PipelinePlan

_MMA_STEP_BYTES = 32  # One wgmma instruction reads this much of each row.
_GATHERING_THREADS = 3 * WARP
_HOT_COLUMNS = 2e7  # Some milliseconds of products, which take Hopper to its power limit.
_CACHED_BYTES = 24 << 20  # What stays in the L2 cache, whose halves each keep a copy.


def pipeline_cost(plan: "PipelinePlan", limits: Limits) -> Cost:
    tiling, groups = plan.tiling, plan.consumers.warpgroups
    total, blocks = sum(map(plan.tasks, plan.partitions)), plan.blocks(plan.partitions[0])
    sharing = ceil_div(blocks, limits.sm_count)
    turns = ceil_div(total, blocks)  # The tasks of one block.
    tasks = ceil_div(total * sharing, blocks)

    # These amounts are those of one task.
    chunks = plan.group_chunks // (1 + plan.tries_halves)
    steps = chunks * tiling.tap_count / plan.phase_tasks
    halos = chunks * tiling.box_count / plan.phase_tasks
    products = steps * (3 if plan.parts > 1 else 1) * plan.row_bytes / _MMA_STEP_BYTES
    weights, samples = steps * plan.weight_bytes, halos * plan.halo_bytes * (not plan.gathers)
    mapped = plan.parts * (weights + samples)
    # The TMA is slow to fill up a row with zeros. Repacked operands have whole ones.
    in_place = weights * (not plan.repacks_weights) + samples * (not plan.repacks_x)
    filled = in_place / chunks * (plan.x.channels % plan.chunk_channels > 0)
    batches, gathered = (halos * each for each in _gathering(plan))
    split_loads = plan.loads_in_flight * (plan.parts - 1)
    stored = _stored_sectors(plan)
    added = steps * tiling.columns * (plan.parts - 1)
    columns = tasks * groups * products * tiling.columns
    # Float16 products are so quick that the adding of their sums shows, most of all if no other
    # warpgroup multiplies meanwhile.
    adding = "pipeline lone adding" if groups * sharing == 1 else "pipeline adding"
    additions = plan.tries_halves * tasks * groups * added * (2 - plan.keeps_cross_products)
    heat = min(columns / _HOT_COLUMNS, 1)

    # Products stop while a block stores, unless another block has some.
    exposure = "exposed" if sharing == 1 else "shared"
    stores = "line stores" if plan.store == "kChannels" else "stores"
    copied = plan.repacks_x * sum(math.prod(partition.shape) for partition in plan.partitions)
    repacking = "pipeline repacking" if plan.parts == 1 else "pipeline splitting"
    is_copied_twice = plan.tries_halves and not plan.may_gather
    return Cost(
        bounds=(
            {  # Whatever else uses shared memory holds the tensor cores up.
                f"pipeline {plan.products}": columns,
                adding: additions,
                "pipeline hot columns": heat * columns,
                "pipeline hot weight reads": heat * tasks * groups * products,
                "pipeline hot gathered sectors": heat * tasks * gathered,
                "pipeline gathered sectors": tasks * gathered,
            },
            {"pipeline cache": tasks * mapped},
            {
                "pipeline rows": tasks * mapped / plan.row_bytes,
                "pipeline filled rows": tasks * filled / plan.row_bytes,
            },
            {
                "pipeline batch latency": turns * batches,
                "pipeline cold batch latency": turns * batches * _cold_fraction(plan),
                "pipeline sector latency": tasks * gathered,
                "pipeline splitting latency": turns * batches * split_loads,
            },
            {"pipeline memory": _memory_bytes(plan)},
            {"pipeline load latency": turns * steps / plan.steps_ahead(plan.rings)},
            {"pipeline step latency": turns * steps, "pipeline adding latency": turns * added},
        ),
        serial={
            f"pipeline {exposure} {stores}": tasks * stored,
            f"pipeline {exposure} tasks": turns,
            "pipeline first halo": batches / halos,
            "pipeline scaling": plan.tries_halves,
            # The blocks of a fallback's copy start even if they are not needed.
            "pipeline idle repacking": copied * plan.position_bytes * is_copied_twice,
            "pipeline start": len(plan.partitions),
            repacking: copied * _copied_bytes(plan) * (4 / 3 if plan.tries_halves else 1),
            "pipeline weight repacking": plan.weight_copy_bytes,
            "pipeline repacking launch": plan.launches - len(plan.partitions),
        },
    )


def _copied_bytes(plan: "PipelinePlan") -> int:
    """The bytes that are written at each position of x's copy, unless the fallback runs."""
    return plan.x.groups * plan.group_bytes // (1 + plan.tries_halves)


def _memory_bytes(plan: "PipelinePlan") -> float:
    """The kernel reads the copy of x, if there is one, and not the samples that a stride skips."""
    problem, x = plan.geometry.problem, plan.x
    each = _copied_bytes(plan) if plan.repacks_x else x.groups * x.channels * x.dtype.itemsize
    return math.prod(x.shape) * each + math.prod(problem.shape) * problem.dtype.itemsize


def _cold_fraction(plan: "PipelinePlan") -> float:
    """The fraction of the halos that come from memory and not from the cache."""
    uses = plan.channel_tiles * plan.tiling.box_count
    return (plan.geometry.problem.traffic > _CACHED_BYTES) / uses


def _gathering(plan: "PipelinePlan") -> tuple[float, float]:
    """A thread's batches of loads for one halo, and the sectors that all threads read."""
    if not plan.gathers:
        return 0, 0
    *lines, width = plan.tiling.halo
    rounds = ceil_div(math.prod(plan.tiling.halo), _GATHERING_THREADS)
    step = plan.tiling.steps[-1] * abs(plan.x.strides[-1]) * plan.x.dtype.itemsize
    sectors = math.prod(lines) * min(1 + width * step / SECTOR_BYTES, width)
    return rounds * plan.chunk_channels / plan.loads_in_flight, sectors * plan.chunk_channels


def _stored_sectors(plan: "PipelinePlan") -> float:
    """The sectors that one task stores. Each counts for every instruction that writes to it."""
    tiling, itemsize = plan.tiling, plan.x.dtype.itemsize
    *lines, width = tiling.outputs
    rows = min(plan.rows, plan.geometry.problem.out_channels) * math.prod(lines)
    if plan.store in ("kChannels", "kSingles"):
        together = SECTOR_BYTES // itemsize if plan.store == "kChannels" else 8
        return tiling.phases * rows * width / together
    span = width * abs(tiling.axes[-1].output_stride) * itemsize
    sectors = min(span / SECTOR_BYTES + (span % SECTOR_BYTES > 0), width)
    return rows * max(sectors, 1) * (1 if plan.store == "kPairs" else tiling.phases)
