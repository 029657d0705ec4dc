"""What is made at its first use, and then shared by all threads and streams."""

from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Kept = TypeVar("Kept")


def once(kept: dict[Key, Kept], key: Key, make: Callable[[], Kept]) -> Kept:
    """`kept[key]`, from `make` if need be. If that queues work, it must wait for it.

    Threads that race all get the first result. To replace it would hand its memory back to the
    pool, while another stream may still read it.
    """
    if key not in kept:
        kept.setdefault(key, make())
    return kept[key]
