"""The work that runs on other threads: compiling kernels, and freeing memory after its last use."""

import atexit
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")

_HELD: SimpleQueue[tuple[Iterable[Callable[[], object]], object] | None] = SimpleQueue()


def begin(job: Callable[[], Result]) -> Callable[[], Result]:
    """Start `job` on a thread of its own, and give a function that waits for its result.

    A failure is not kept: that function then runs the job itself, so the caller gets the error.
    """
    remembered = cache(job)

    def attempt() -> None:
        with suppress(Exception):
            remembered()

    def wait() -> Result:
        if thread.is_alive():
            thread.join()
        return remembered()

    thread = Thread(target=attempt, name="cuconv")
    with suppress(RuntimeError):  # Python starts no thread while it shuts down.
        thread.start()
    return wait


def release_after(waits: Iterable[Callable[[], object]], held: object) -> None:
    """Keep `held` alive until these functions have returned. `start_releasing` must come first."""
    _HELD.put((waits, held))


@cache
def start_releasing() -> None:
    """Start a daemon thread. An executor would refuse work once the main thread has ended."""

    def stop() -> None:
        _HELD.put(None)
        thread.join()

    thread = Thread(target=_release, name="cuconv", daemon=True)
    with suppress(RuntimeError):
        thread.start()
        atexit.register(stop)  # Some libraries abort if the interpreter ends during their wait.


def _release() -> None:
    while True:
        # A stream's event is recorded again and again, so one wait for each item would fall behind.
        batch = [_HELD.get(), *(_HELD.get() for _ in range(_HELD.qsize()))]
        for wait in {wait for item in batch if item for wait in item[0]}:
            with suppress(Exception):
                wait()
        if any(item is None for item in batch):
            return
        batch = wait = None  # type: ignore[assignment]
