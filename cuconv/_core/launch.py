"""A kernel launch prepared once and repeated with other arrays."""

from typing import Any

from cuconv._core.device import Array, Device, Grid
from cuconv._core.profile import RECORDERS, stage
from cuconv._core.sources import Kernel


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
