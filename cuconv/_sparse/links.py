"""All that a layer needs of a map: which rows it joins, and not where their sites lie."""

import weakref

from cuconv._base.once import once
from cuconv._interop.arrays import move, on_device
from cuconv._runtime.device import Array, Device
from cuconv._sparse import host_mapping as cpu
from cuconv._sparse.gpu import mapping as gpu
from cuconv._sparse.gpu.tables import Tables
from cuconv._sparse.grid import Window, check_map_size


class Links:
    """`neighbors` is on `device` or the host. With `same_rows`, the outputs are the inputs.

    With `any_rank` there is one tap, and nothing says how many axes the kernel has.
    """

    def __init__(
        self,
        device: Device | None,
        neighbors: Array,
        inputs: int,
        window: Window,
        same_rows: bool = False,
        tables: Tables | None = None,
        any_rank: bool = False,
    ) -> None:
        self.device, self.neighbors, self.window = device, neighbors, window
        self.inputs, self.outputs, self.same_rows = inputs, neighbors.shape[1], same_rows
        self.kernel_shape = None if any_rank else window.shape
        self._tables: dict[Device, Tables] = {}
        self._transposed: dict[None, Links] = {}
        self._original: weakref.ref[Links] | None = None  # A cycle would hold on to GPU memory.
        if device is None:
            neighbors.flags.writeable = False
        elif tables:
            self._tables[device] = tables
        elif neighbors.size:
            self.tables_on(device)

    @property
    def is_symmetric(self) -> bool:
        """Whether the transposed links are these with the taps reversed."""
        return self.same_rows and all(size % 2 for size in self.window.shape)

    def tables_on(self, device: Device) -> Tables:
        """Links from the host are copied to a card when they are first used there."""

        def make() -> Tables:
            neighbors = move(self.neighbors, self.device, device)
            tables = Tables(device, neighbors, self.window, self.same_rows)
            tables.wait()
            return tables

        return once(self._tables, device, make)

    def transposed(self) -> "Links":
        """The first call waits."""
        original = self._original and self._original()
        return original or once(self._transposed, None, self._transpose)

    def _transpose(self) -> "Links":
        check_map_size(len(self.neighbors), self.inputs, self.device)
        with on_device(self.device):
            inverse = invert(self.device, self.neighbors, self.inputs)
            sizes = self.outputs, self.window, self.same_rows
            transposed = Links(self.device, inverse, *sizes, any_rank=not self.kernel_shape)
        transposed._original = weakref.ref(self)
        return transposed


def invert(device: Device | None, neighbors: Array, inputs: int) -> Array:
    """It refuses a row that is out of range, or repeated within a tap."""
    return gpu.invert(device, neighbors, inputs) if device else cpu.invert(neighbors, inputs)
