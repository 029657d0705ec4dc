"""A kernel launch prepared once and repeated with other arrays."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from cuconv._base.integers import ceil_div
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.profile import RECORDERS, stage
from cuconv._runtime.sources import Kernel, TemplateArgument

HOST_LAUNCH_SECONDS = 6e-6  # CuPy's time for one, beside an H100.
ITEM_THREADS = 256
_HARMLESS_SPILL_BYTES = 48  # Spills this small lie outside the inner loop.


class Launch:
    """A compiled kernel with its grid and its trailing `constants`; a call supplies the arrays.

    `plan` and `scratch_bytes` are what a profile shows beside it.
    """

    __slots__ = ("_launch", "_stage")

    def __init__(
        self,
        device: Device,
        kernel: Kernel,
        grid: Grid,
        constants: tuple[Any, ...],
        plan: str,
        scratch_bytes: int = 0,
    ) -> None:
        self._launch = device.bind(kernel, grid, constants)
        self._stage = device, kernel.name, plan, scratch_bytes

    def __call__(self, *arrays: Array) -> None:
        if RECORDERS.get():  # Even an idle context manager would add a tenth to a small call.
            with stage(*self._stage):
                self._launch(arrays)
        else:
            self._launch(arrays)

    def over(self, blocks: int, *arguments: Any) -> None:
        """The same on a grid that changes from call to call. `arguments` may end in structs."""
        if not blocks:
            return
        if RECORDERS.get():
            with stage(*self._stage):
                self._launch(arguments, blocks)
        else:
            self._launch(arguments, blocks)


@lru_cache(maxsize=256, typed=True)
def itemwise(device: Device, plan: str, path: str, *arguments: TemplateArgument) -> Launch:
    """An instance of a kernel that uses common/items.cuh, to be run `over` the `item_blocks`."""
    return Launch(device, Kernel.instance(path, *arguments), Grid(0, ITEM_THREADS), (), plan)


def item_blocks(items: int) -> int:
    return ceil_div(items, ITEM_THREADS)


def capped(device: Device, instance: Callable[[int], Kernel], tight: int, roomy: int) -> Kernel:
    """The kernel for `tight` blocks a multiprocessor, or for `roomy` if it would spill much.

    A tight cap on registers usually pays, but only the assembler knows when it backfires.
    """
    kernel = instance(tight)
    return instance(roomy) if device.spilled_bytes(kernel) > _HARMLESS_SPILL_BYTES else kernel
