"""A map as the kernels on one card read it."""

from cuconv._base.once import once
from cuconv._runtime.device import Array, Device
from cuconv._sparse.gpu.report import Findings, new_report
from cuconv._sparse.gpu.schedule import make_schedule
from cuconv._sparse.gpu.staged import PairLists, make_lists
from cuconv._sparse.grid import Window
from cuconv._sparse.planner import Census


class Tables:
    """Those of a map with outputs. Their work is only queued, so `wait` must precede any use."""

    census: Census

    def __init__(
        self,
        device: Device,
        neighbors: Array,
        window: Window,
        same_rows: bool,
        report: Array | None = None,
    ) -> None:
        self._report = new_report(device) if report is None else report
        self.neighbors, self._device = neighbors, device
        self._centre = window.centre if same_rows else None
        self.schedule = make_schedule(device, neighbors, window.shape, self._report)
        self._lists: dict[None, PairLists] = {}

    def wait(self) -> Findings:
        found = Findings(self._device, self._report)
        work = found.pairs, found.strip_taps, found.band_taps
        self.census = Census.rounded(self.neighbors.shape[1], *work)
        return found

    @property
    def lists(self) -> PairLists:
        """The first access waits."""
        arguments = self._device, self.neighbors, self._centre
        return once(self._lists, None, lambda: make_lists(*arguments))
