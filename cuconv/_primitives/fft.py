"""Unscaled FFTs over any number of trailing axes, from a device's transforms of up to three.

The axes go in groups of three, each moved to the end for its turn. A spectrum keeps the order that
this leaves, since it is only multiplied by another and transformed back.
"""

from cuconv._base.dtypes import DType, complex_dtype
from cuconv._base.spec import ArraySpec, Shape
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.strided_copy import copy_bits

MAX_FFT_RANK = 3


class Fft:
    """Between dense `signal`s, and spectra of the spec `bins`. Each direction uses up its source.

    A real signal gets half a spectrum.
    """

    def __init__(self, shape: Shape, rank: int, dtype: DType) -> None:
        self.signal, self._rank = ArraySpec.dense(shape, dtype), rank
        shapes = [shape if dtype.kind == "c" else (*shape[:-1], shape[-1] // 2 + 1)]
        axes = list(range(len(shape)))
        self._order = axes[:-rank] + axes[-MAX_FFT_RANK:] + axes[-rank:-MAX_FFT_RANK]
        for _ in range(MAX_FFT_RANK, rank, MAX_FFT_RANK):
            shapes.append(tuple(shapes[-1][axis] for axis in self._order))
        self._turns = [ArraySpec.dense(each, complex_dtype(dtype)) for each in shapes]
        self.bins = self._turns[-1]

    def forward(self, build: Builder, signal: Buffer, spectrum: Buffer) -> None:
        turns = self._buffers(build, spectrum)
        build.fft(signal, turns[0], self._rank_of(0), inverse=False)
        for turn in range(1, len(turns)):
            copy_bits(build, self._turned(turns[turn - 1]), turns[turn])
            build.fft(turns[turn], turns[turn], self._rank_of(turn), inverse=False)

    def inverse(self, build: Builder, spectrum: Buffer, signal: Buffer) -> None:
        turns = self._buffers(build, spectrum)
        for turn in reversed(range(1, len(turns))):
            build.fft(turns[turn], turns[turn], self._rank_of(turn), inverse=True)
            copy_bits(build, turns[turn], self._turned(turns[turn - 1]))
        build.fft(turns[0], signal, self._rank_of(0), inverse=True)

    def _buffers(self, build: Builder, spectrum: Buffer) -> list[Buffer]:
        """One for each turn, alternately in scratch and, as the last is, in `spectrum`."""
        return [
            spectrum.viewed(spec)
            if (len(self._turns) - turn) % 2
            else build.scratch(spec, "turned")
            for turn, spec in enumerate(self._turns)
        ]

    def _turned(self, buffer: Buffer) -> Buffer:
        return buffer.viewed(buffer.spec.transposed(self._order))

    def _rank_of(self, turn: int) -> int:
        return min(self._rank - turn * MAX_FFT_RANK, MAX_FFT_RANK)
