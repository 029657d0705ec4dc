"""What an object makes at its first use on a card, for all threads and streams."""

from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Kept = TypeVar("Kept")


def once(kept: dict[Key, Kept], key: Key, make: Callable[[], Kept]) -> Kept:
    """`kept[key]`, from `make` if need be. That must wait for the card before it returns.

    Threads that race all get the first result. To replace it would hand its memory back to the
    pool, while another stream may still read it.
    """
    if key not in kept:
        kept.setdefault(key, make())
    return kept[key]
