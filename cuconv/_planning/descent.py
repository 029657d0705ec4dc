"""Finds a good plan among hundreds by pricing a dozen: coordinate descent from rough guesses."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

_MOST_GAIN = 0.6  # A descent seldom covers more of the way from its start to its floor.
_NEAR_THE_FLOOR = 1.03  # So little to gain is not worth a search.


class Descent(NamedTuple):
    """Plans of one kind. Each move gives those that differ from a plan in one respect."""

    floor: float  # No such plan takes fewer seconds.
    starts: Callable[[], Iterable[Any]]
    moves: Sequence[Callable[[Any], Iterable[Any]]] = ()


def descend(descents: Iterable[Descent], seconds: Callable[[Any], float]) -> Any:
    """The best plan that the descents find, or None. The earlier wins a tie."""
    seconds, started, least = cache(seconds), [], math.inf
    for floor, starts, moves in sorted(descents, key=lambda each: each.floor):
        if _NEAR_THE_FLOOR * floor < least and (plan := min(starts(), key=seconds, default=None)):
            started.append((plan, moves, floor))
            least = min(least, seconds(plan))
    best = None
    for plan, moves, floor in sorted(started, key=lambda each: seconds(each[0])):
        if seconds(plan) - _MOST_GAIN * max(seconds(plan) - floor, 0) <= least:
            for move in moves:
                if seconds(plan) > _NEAR_THE_FLOOR * floor:
                    plan = min([plan, *move(plan)], key=seconds)
            best = min(best or plan, plan, key=seconds)
            least = seconds(best)
    return best
