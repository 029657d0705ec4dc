"""What the tests of resampling share."""

from cuconv._resample import planner as plan
from tests.planning import forcing


def tiled(pick, wanted=lambda _: True):
    """Make the planner take one of the tiles, and check that it ran."""

    def has_run(_, stages):
        return stages[-1].name == "polyphase_tile"

    return forcing(plan, wanted, pick, has_run)
