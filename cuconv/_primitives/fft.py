"""Unscaled FFTs over any number of trailing axes, from a device's transforms of up to three.

The axes go in groups of three, each moved to the end for its turn. A spectrum keeps the order that
this leaves, since it is only multiplied by another and transformed back.
"""

from functools import partial

from cuconv._base.dtypes import DType, complex_dtype
from cuconv._planning.workspace import Workspace
from cuconv._runtime.device import Array, Device

MAX_FFT_RANK = 3


class Fft:
    """Between contiguous signals of this `shape` and `dtype`, and spectra of the shape `bins`.

    A real signal gets half a spectrum. Each direction uses up its source.
    """

    def __init__(self, device: Device, shape: tuple[int, ...], rank: int, dtype: DType) -> None:
        self.shape, self._device, self._rank, self._dtype = shape, device, rank, dtype
        self._turns = [shape if dtype.kind == "c" else (*shape[:-1], shape[-1] // 2 + 1)]
        axes = list(range(len(shape)))
        self._order = axes[:-rank] + axes[-MAX_FFT_RANK:] + axes[-rank:-MAX_FFT_RANK]
        for _ in range(MAX_FFT_RANK, rank, MAX_FFT_RANK):
            self._turns.append(tuple(self._turns[-1][axis] for axis in self._order))
        self.bins = self._turns[-1]

    def forward(self, signal: Array, spectrum: Array, workspace: Workspace) -> None:
        turns = self._arrays(spectrum, workspace)
        self._transform(signal, turns[0], 0, False, workspace)
        for turn in range(1, len(turns)):
            turns[turn][...] = turns[turn - 1].transpose(self._order)
            self._transform(turns[turn], turns[turn], turn, False, workspace)

    def inverse(self, spectrum: Array, signal: Array, workspace: Workspace) -> None:
        turns = self._arrays(spectrum, workspace)
        for turn in reversed(range(1, len(turns))):
            self._transform(turns[turn], turns[turn], turn, True, workspace)
            turns[turn - 1].transpose(self._order)[...] = turns[turn]
        self._transform(turns[0], signal, 0, True, workspace)

    def _arrays(self, spectrum: Array, workspace: Workspace) -> list[Array]:
        """One for each turn, alternately in scratch and, as the last is, in `spectrum`."""
        point, last = complex_dtype(self._dtype), len(self._turns) - 1
        earlier = (
            workspace.array("turned", shape, point)
            if (last - turn) % 2
            else spectrum.reshape(shape)
            for turn, shape in enumerate(self._turns[:-1])
        )
        return [*earlier, spectrum]

    def _transform(
        self, source: Array, target: Array, turn: int, inverse: bool, workspace: Workspace
    ) -> None:
        rank = min(self._rank - turn * MAX_FFT_RANK, MAX_FFT_RANK)
        form = (target if inverse else source).shape, rank, source.dtype, target.dtype
        workspace.keep(form, partial(self._device.plan_fft, *form))(source, target, inverse)
