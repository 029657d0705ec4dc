"""Which samples and taps a run of outputs needs, for `convolve_chunked` and for Dask."""

from collections.abc import Iterable
from typing import NamedTuple

from cuconv._base.integers import ceil_div
from cuconv._signal.problem import Problem


class Span(NamedTuple):
    """One axis. With `p = first + i * down`, output i is `sum_j x[j] * h[p - j * up]`.

    On an axis that is not filtered, the n samples and k taps broadcast to the m outputs.
    """

    n: int
    k: int
    m: int
    first: int = 0
    is_filtered: bool = True
    up: int = 1
    down: int = 1

    @classmethod
    def batch(cls, n: int, k: int = 1) -> "Span":
        return cls(n, k, k if n == 1 else n, is_filtered=False)

    @property
    def halo(self) -> int:
        """The samples that an output needs before its newest."""
        return ceil_div(self.k, self.up) - 1 if self.is_filtered else 0

    def position(self, output: int) -> int:
        return self.first + output * self.down

    def window(self, outputs: range) -> range:
        """The samples that these outputs meet. It may stick out of the signal."""
        if not self.is_filtered:
            return outputs if self.n > 1 else range(1)
        oldest = self.position(outputs.start) // self.up - self.halo
        return range(oldest, self.position(outputs.stop - 1) // self.up + 1)

    def samples(self, outputs: range) -> range:
        return within(self.window(outputs), self.n)

    def taps(self, outputs: range) -> range:
        """The taps that these outputs need. Without resampling, a convolution commutes."""
        return self._replace(n=self.k, k=self.n).samples(outputs)


def within(window: range, n: int) -> range:
    return range(min(max(window.start, 0), n), max(min(window.stop, n), 0))


def as_slices(box: Iterable[range]) -> tuple[slice, ...]:
    return tuple(slice(side.start, side.stop) for side in box)


def spans_of(problem: Problem) -> list[Span]:
    """A span for each axis. The signal is the problem's x, which may be in2."""
    return [Span(*extent[:5]) for extent in problem.extents]


def lags_of(outputs: Iterable[tuple[range, int]]) -> tuple[tuple[int, int], ...]:
    """Keeps these outputs of a full convolution, along axes that have so many taps in in2."""
    return tuple((kept.start - k + 1, kept.stop - k + 1) for kept, k in outputs)
