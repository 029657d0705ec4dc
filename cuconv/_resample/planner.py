"""Chooses the tile of a resampling. Pure: the same filtering and limits give the same plan."""

from cuconv._resample.algorithms.polyphase_tile import Filtering, TilePlan
from cuconv._resample.algorithms.polyphase_tile import tile_plans as candidates
from cuconv._runtime.device import Limits

__all__ = ["Filtering", "TilePlan", "candidates", "choose"]


def choose(filtering: Filtering, limits: Limits) -> TilePlan | None:
    """The tile that should be fastest, if any fits."""
    return min(candidates(filtering, limits), key=lambda plan: plan.cost(limits), default=None)
