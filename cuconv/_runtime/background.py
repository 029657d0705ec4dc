"""Lets the slow first steps of a call, such as compiling its kernels, run side by side."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")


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
