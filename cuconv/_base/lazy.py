"""Imports a module at its first use, safely among threads and across a fork."""

import importlib
import os
import threading
from functools import cache
from typing import Any

# Two threads that enter a package by different modules could each wait for the other's.
_LOADING = threading.RLock()

# A child process would inherit a half-imported module, and locks that no thread of its own holds.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOADING.acquire, after_in_parent=_LOADING.release, after_in_child=_LOADING.release
    )


@cache
def load(name: str) -> Any:
    with _LOADING:
        return importlib.import_module(name)
