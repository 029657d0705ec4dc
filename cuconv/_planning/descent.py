"""Finds a good plan among hundreds by pricing a dozen: coordinate descent from rough guesses."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

_HOPELESS_START = 1.5  # A descent seldom gains this much.


class Descent(NamedTuple):
    """Plans of one kind. Each move gives those that differ from a plan in one respect."""

    floor: float  # No such plan takes fewer seconds.
    starts: Callable[[], Iterable[Any]]
    moves: Sequence[Callable[[Any], Iterable[Any]]] = ()


def descend(descents: Iterable[Descent], seconds: Callable[[Any], float]) -> Any:
    """The best plan that the descents find, or None. The earlier wins a tie."""
    seconds, started, least = cache(seconds), [], math.inf
    for floor, starts, moves in sorted(descents, key=lambda each: each.floor):
        if floor < least and (plan := min(starts(), key=seconds, default=None)):
            started.append((plan, moves))
            least = min(least, seconds(plan))
    best = None
    for plan, moves in sorted(started, key=lambda each: seconds(each[0])):
        if seconds(plan) < _HOPELESS_START * least:
            for move in moves:
                plan = min([plan, *move(plan)], key=seconds)
            best = min(best or plan, plan, key=seconds)
            least = seconds(best)
    return best
