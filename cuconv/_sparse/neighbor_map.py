"""All that a layer needs of a map: which rows it joins, and not where their sites lie."""

from typing import Self

from cuconv._base.spec import Array, HostArray
from cuconv._interop.arrays import on_device, to_host
from cuconv._planning.run import run
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._sparse import host_mapping, mapping
from cuconv._sparse.algorithms import map_ops
from cuconv._sparse.algorithms.schedule import Schedule
from cuconv._sparse.grid import Window, check_map_size


class NeighborMap:
    """It takes over `neighbors`, which is on `device` or the host.

    With `same_rows`, the outputs are the inputs. With `any_rank` there is one tap, and nothing says
    how many axes the kernel has.
    """

    def __init__(
        self,
        device: Device | None,
        neighbors: Array,
        inputs: int,
        window: Window,
        same_rows: bool = False,
        any_rank: bool = False,
    ) -> None:
        self.neighbors = Table.adopt(device, neighbors) if device else Table.of(neighbors)
        self.device, self.window, self.same_rows = device, window, same_rows
        self.inputs, self.outputs = inputs, neighbors.shape[1]
        self.kernel_shape = None if any_rank else window.shape
        self._schedules: dict[Device, Schedule] = {}

    @property
    def is_symmetric(self) -> bool:
        """Whether the transposed map is this one with the taps reversed."""
        return self.same_rows and all(size % 2 for size in self.window.shape)

    def keep_schedule(self, device: Device, turns: Array, records: Array) -> Schedule:
        self._schedules[device] = schedule = self._schedule(device, turns, records)
        return schedule

    def schedule_on(self, device: Device) -> Schedule:
        """The first call for each GPU waits."""
        if device not in self._schedules:
            with device.make_current():
                *made, report = run(map_ops.SCHEDULE, self.window.shape, (self._array_on(device),))
                schedule = self._schedule(device, *made)
                schedule.wait(report)
            self._schedules.setdefault(device, schedule)
        return self._schedules[device]

    def _schedule(self, device: Device, *arrays: Array) -> Schedule:
        return Schedule(
            device, self.neighbors, self.window.centre if self.same_rows else None, *arrays
        )

    def _array_on(self, device: Device | None) -> Array:
        """The neighbours, for work that is waited for while this map lives."""
        return self.neighbors.on(device, device.stream()).array if device else self.neighbors.host

    def on_host(self) -> HostArray:
        with on_device(self.device):
            return to_host(self._array_on(self.device), self.device)

    def ready(self) -> Self:
        """Wait until any stream may use the map."""
        if self.device and self.neighbors.spec.size:
            self.schedule_on(self.device)
        return self

    def transposed(self) -> "NeighborMap":
        """The map from the outputs back to the inputs. Making it waits for the GPU."""
        device, any_rank = self.device, not self.kernel_shape
        check_map_size(len(self.neighbors), self.inputs, device)
        with on_device(device):
            inverse = invert(device, self._array_on(device), self.inputs)
            return NeighborMap(
                device, inverse, self.outputs, self.window, self.same_rows, any_rank
            ).ready()


def invert(device: Device | None, neighbors: Array, inputs: int) -> Array:
    """The neighbours as [tap][input]. A row that is out of range or repeated is refused."""
    return (
        mapping.invert(device, neighbors, inputs)
        if device
        else host_mapping.invert(neighbors, inputs)
    )
