"""Sites, the boxes that give them keys, and the window of taps between input and output sites.

The batch counts as axis 0, with one tap. kernels_cu/sparse/sites.cuh has the same terms.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._core.device import Array
from cuconv._core.dtypes import INT64, DType
from cuconv._core.integers import ceil_div

MAX_RANK = 6
MAX_ROWS = 2**30
MAX_TAPS = 2**20
_COORDINATE_LIMIT = 2**62  # A stride and a kernel may be added to any coordinate in 64 bits.
_KEY_LIMIT = 2**63


class Axis(NamedTuple):
    """Tap j of output site q reads input site `q * stride + first + j * dilation`."""

    taps: int
    stride: int
    dilation: int
    first: int

    @classmethod
    def centred(cls, taps: int, stride: int = 1, dilation: int = 1) -> "Axis":
        return cls(taps, stride, dilation, -((taps - 1) // 2) * dilation)

    @property
    def span(self) -> int:
        """From the first tap to the last."""
        return (self.taps - 1) * self.dilation

    def reach(self, least: int, greatest: int) -> tuple[int, int]:
        """The first and the last output whose window meets these inputs. It may be none."""
        low = ceil_div(least - self.first - self.span, self.stride)
        return low, (greatest - self.first) // self.stride


class Window(NamedTuple):
    axes: tuple[Axis, ...]

    @classmethod
    def centred(cls, *settings: tuple[int, ...]) -> "Window":
        """From the spatial axes' sizes, and perhaps their strides and dilations."""
        return cls((Axis.centred(1), *map(Axis.centred, *settings)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([axis.taps for axis in self.axes[1:]])

    @property
    def taps(self) -> int:
        return math.prod(self.shape)

    @property
    def centre(self) -> int:
        """The tap whose offset is zero."""
        tap = 0
        for size in self.shape:
            tap = tap * size + (size - 1) // 2
        return tap

    def offsets(self) -> NDArray[np.int64]:
        """[tap][axis], the batch included."""
        along = (range(a.first, a.first + a.span + 1, a.dilation) for a in self.axes)
        return np.array(list(itertools.product(*along)), np.int64)

    def cells(self) -> "Window":
        """The window that reaches `floor(p / stride)` from each site p."""
        return Window(tuple([Axis(axis.stride, axis.stride, 1, 0) for axis in self.axes]))


class Bounds(NamedTuple):
    """The least and the greatest coordinate on each axis."""

    least: tuple[int, ...]
    greatest: tuple[int, ...]

    def reached(self, window: Window) -> "Bounds":
        least, greatest = zip(*map(Axis.reach, window.axes, *self), strict=True)
        return Bounds(least, greatest)


class Box(NamedTuple):
    """A site's key is its place in the box, in C order."""

    low: tuple[int, ...]
    extents: tuple[int, ...]

    @classmethod
    def around(cls, name: str, bounds: Bounds, window: Window | None = None) -> "Box":
        """With a `window`, each axis ends in a gap that a tap cannot cross."""
        gaps = [axis.span for axis in window.axes] if window else [0] * len(bounds.least)
        extents = tuple([b - a + 1 + gap for a, b, gap in zip(*bounds, gaps, strict=True)])
        if math.prod(extents) >= _KEY_LIMIT:
            raise ValueError(
                f"the box around {name} is too large for 64-bit keys: it has "
                f"{' x '.join(map(str, extents[1:]))} sites{' with the kernel' * bool(window)} in "
                f"{extents[0]} batch numbers, and needs fewer than 2^63 in all. Use larger voxels, "
                "or give distant parts consecutive batch numbers and nearby origins."
            )
        return cls(bounds.least, extents)

    @property
    def volume(self) -> int:
        return math.prod(self.extents)


class Cloud(NamedTuple):
    """The caller's sites, with the names of their arguments."""

    coords: Array
    batch: Array | None
    name: str
    batch_name: str

    def check_range(self, bounds: Bounds) -> None:
        """`bounds` may have taken uint64 as int64."""
        for axis, (least, greatest) in enumerate(zip(*bounds, strict=True)):
            name, array = (self.name, self.coords) if axis else (self.batch_name, self.batch)
            wrapped = least < 0 and array is not None and array.dtype.kind == "u"
            if wrapped or max(-least, greatest) > _COORDINATE_LIMIT:
                value = least % 2**64 if wrapped else max(least, greatest, key=abs)
                raise ValueError(
                    f"{name} holds {value}, which is too large for 64-bit keys. Move the origin, "
                    "so that every value lies within +-2^62."
                )


class Sites(NamedTuple):
    """A list of sites as keys in a box, with the dtypes in which the caller gets them back."""

    keys: Array
    box: Box
    dtype: DType
    batch_dtype: DType | None

    @classmethod
    def like(cls, cloud: Cloud, keys: Array, box: Box, bounds: Bounds | None = None) -> "Sites":
        """With the cloud's dtypes, or with int64 coordinates where new `bounds` need it."""
        dtype = cloud.coords.dtype.newbyteorder("=")
        if bounds:
            held = np.iinfo(dtype)
            fits = held.min <= min(bounds.least[1:]) and max(bounds.greatest[1:]) <= held.max
            dtype = dtype if fits else INT64
        batch_dtype = None if cloud.batch is None else cloud.batch.dtype.newbyteorder("=")
        return cls(keys, box, dtype, batch_dtype)
