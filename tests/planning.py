"""Lets a test choose a plan in its planner's place."""

from contextlib import contextmanager
from unittest import mock

import cuconv


@contextmanager
def planned_by(choose, planner, forget_plans):
    """Gives a profile. No cached plan hides `choose`, and none of its plans outlives the block."""
    forget_plans()
    try:
        with mock.patch.object(planner, "choose", choose), cuconv.profile() as run:
            yield run
    finally:
        forget_plans()
