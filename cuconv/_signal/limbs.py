"""Exact integer convolution by float64 transforms, on signed digits or *limbs* of the operands.

Each pair of a limb of x and a limb of h is one convolution, which is rounded and shifted into
place. The limbs are so narrow that no sum can be off by 1/2:

With u = 2^-53, a butterfly adds a relative error of at most 5u, and its root one of 11u, or of u
in a transform's first four stages. Those four also pay for the twiddle of a split transform, which
is within 46u, and real samples' weights add 24u once. So a transform of N points is within
d = 24 u log2(N), in norm and along each path from an input to an output. By Cauchy-Schwarz each of
the three transforms then moves a sum by at most d |x| |h|, in 2-norms, and the product of the
spectra by 3u |x| |h|. This is Percival's argument (Mathematics of Computation 72, 2003), with the
constants of common/block_fft.cuh.
The same bound is applied to SciPy's FFT and to cuFFT, for which it is not proved.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div

_ERROR_PER_STAGE = 75 * 2.0**-53


@dataclass(frozen=True)
class Limbs:
    """Limbs of `bits` bits, for operands and a result of these widths."""

    bits: int
    x_bits: int
    h_bits: int
    y_bits: int

    @classmethod
    def widest(cls, samples: int, taps: int, x_bits: int, h_bits: int, y_bits: int) -> "Limbs":
        """The widest exact limbs for a transform of `samples`. The widths include the sign."""
        error = _ERROR_PER_STAGE * math.log2(2 * samples) * math.sqrt(samples * taps)
        # A limb's magnitude is at most 2^(bits - 1).
        return cls(math.ceil(math.log2(0.5 / error) / 2), x_bits, h_bits, y_bits)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The places of the two limbs' lowest bits. Pairs that wrap out of the sum are left out."""
        # Limbs reach a little less far above zero than below, hence a spare bit.
        x_places, h_places = (range(0, bits + 1, self.bits) for bits in (self.x_bits, self.h_bits))
        return [(i, j) for i in x_places for j in h_places if i + j < self.y_bits]

    @property
    def bias(self) -> int:
        """Half of every limb's range. Added to a value, it makes all its limbs positive."""
        halves = (1 << (limb + 1) * self.bits - 1 for limb in range(ceil_div(64, self.bits)))
        return sum(halves) % 2**64


def signed_bits(dtype: DType) -> int:
    """The bits that hold every value of an integer or bool dtype, with a sign."""
    return 2 if dtype.kind == "b" else 8 * dtype.itemsize + (dtype.kind == "u")


def wrapping_bits(dtype: DType) -> int:
    """The bits at which sums wrap. Those of bool are counts, and do not."""
    return 64 if dtype.kind == "b" else 8 * dtype.itemsize
