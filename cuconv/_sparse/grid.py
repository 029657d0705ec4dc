"""Sites, the boxes that give them keys, and the window of taps between input and output sites.

The batch counts as axis 0, with one tap. kernels_cu/sparse/sites.cuh has the same terms.
"""

import itertools
import math
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import INT32, INT64, DType
from cuconv._base.spec import Array, ArraySpec
from cuconv._runtime.device import Device
from cuconv._runtime.memory import check_size

MAX_RANK = 6
MAX_ROWS = 2**30
MAX_TAPS = 2**20
COORDINATE_LIMIT = 2**62  # A stride and a kernel may be added to any coordinate in 64 bits.
_KEY_LIMIT = 2**63


class TapAxis(NamedTuple):
    """Tap j of output site q reads input site `q * stride + first + j * dilation`."""

    taps: int
    stride: int
    dilation: int
    first: int
    span: int  # The last tap lies this far from the first.

    @classmethod
    def centred(cls, taps: int, stride: int = 1, dilation: int = 1) -> "TapAxis":
        return cls(taps, stride, dilation, -((taps - 1) // 2) * dilation, (taps - 1) * dilation)

    def covering(self) -> "TapAxis":
        """This axis, moved until its taps include the `stride` sites of a cell, if they can."""
        if self.taps < self.stride or self.dilation > 1:
            return self
        return self._replace(first=max(self.first, self.stride - self.taps))


class Window:
    """Equal ones from `centred_window` are the same object, so it is hashed by identity."""

    def __init__(self, *spatial: TapAxis) -> None:
        self.axes = TapAxis.centred(1), *spatial
        self.shape = tuple(axis.taps for axis in spatial)
        self.taps = math.prod(self.shape)
        self.is_strided = any(axis.stride > 1 for axis in spatial)

    @cached_property
    def centre(self) -> int:
        """The tap whose offset is zero."""
        return int(np.ravel_multi_index([(size - 1) // 2 for size in self.shape], self.shape))

    @cached_property
    def cells(self) -> "Window":
        """The window that reaches `floor(p / stride)` from each site p."""
        return Window(*(TapAxis(a.stride, a.stride, 1, 0, a.stride - 1) for a in self.axes[1:]))

    @cached_property
    def covering(self) -> "Window":
        """The window of mode="same", under which a strided layer still sees every site."""
        axes = [axis.covering() for axis in self.axes[1:]]
        return self if axes == list(self.axes[1:]) else Window(*axes)

    def reaching(self, mode: str) -> "Window | None":
        """The window that reaches the mode's output sites, unless those are the inputs."""
        return self if mode == "full" else self.cells if self.is_strided else None

    def offsets(self) -> NDArray[np.int64]:
        """[tap][axis], the batch included."""
        along = (range(a.first, a.first + a.span + 1, a.dilation) for a in self.axes)
        return np.array(list(itertools.product(*along)), np.int64)


@lru_cache(maxsize=256)
def centred_window(sizes: tuple[int, ...], *steps: tuple[int, ...]) -> Window:
    """The window with these sizes on the spatial axes, and perhaps strides and dilations."""
    if not 1 <= len(sizes) <= MAX_RANK or math.prod(sizes) > MAX_TAPS:
        raise ValueError(
            f"kernel_size needs 1 to {MAX_RANK} axes and at most 2^20 taps; got {sizes}."
        )
    return Window(*map(TapAxis.centred, sizes, *steps))


class Bounds(NamedTuple):
    """The least and the greatest coordinate on each axis."""

    least: list[int]
    greatest: list[int]

    def reached(self, window: Window) -> "Bounds":
        """The bounds of the outputs whose window meets these inputs. An axis may have none."""
        bounds = Bounds([], [])
        for least, greatest, (_, stride, _, first, span) in zip(*self, window.axes, strict=True):
            bounds.least.append((least - first - span - 1) // stride + 1)
            bounds.greatest.append((greatest - first) // stride)
        return bounds


class Box(NamedTuple):
    """A site's key is its place in the box, in C order."""

    low: list[int]
    extents: list[int]

    @classmethod
    def around(cls, name: str, bounds: Bounds, window: Window | None = None) -> "Box":
        """With a `window`, each axis ends in a gap that a tap cannot cross."""
        gaps = [axis.span for axis in window.axes] if window else [0] * len(bounds.least)
        extents = [b - a + 1 + gap for a, b, gap in zip(*bounds, gaps, strict=True)]
        if math.prod(extents) >= _KEY_LIMIT:
            raise ValueError(
                f"the box around {name} is too large for 64-bit keys: it has "
                f"{' x '.join(map(str, extents[1:]))} sites{' with the kernel' * any(gaps)} in "
                f"{extents[0]} batch numbers, and needs fewer than 2^63 in all. Use larger voxels, "
                "or give distant parts consecutive batch numbers and nearby origins."
            )
        return cls(bounds.least, extents)


class Cloud(NamedTuple):
    """The caller's sites, with the names of their arguments."""

    coords: Array
    batch: Array | None
    name: str
    batch_name: str

    def box(self, bounds: Bounds, window: Window | None) -> Box:
        """`Box.around` these bounds, which may have taken uint64 as int64."""
        numbers: Array = self.batch
        batch = (self.batch_name, numbers, bounds.least[0], bounds.greatest[0])
        spatial = (self.name, self.coords, min(bounds.least[1:]), max(bounds.greatest[1:]))
        for name, array, least, greatest in batch, spatial:
            wrapped = least < 0 and array.dtype.kind == "u"
            if wrapped or least < -COORDINATE_LIMIT or greatest > COORDINATE_LIMIT:
                value = least % 2**64 if wrapped else max(least, greatest, key=abs)
                raise ValueError(
                    f"{name} holds {value}, which is too large for 64-bit keys. Move the origin, "
                    "so that every value lies within +-2^62."
                )
        return Box.around(self.name, bounds, window)

    def sites(self, keys: Array, box: Any, bounds: Bounds | None = None) -> "Sites":
        """Sites with this cloud's dtypes, or with int64 coordinates where new `bounds` need it."""
        dtype, least, greatest = _native(self.coords.dtype)
        if bounds and not least <= min(bounds.least[1:]) <= max(bounds.greatest[1:]) <= greatest:
            dtype = INT64
        return Sites(keys, box, dtype, None if self.batch is None else _native(self.batch.dtype)[0])


class Sites(NamedTuple):
    """A list of sites as keys, with the dtypes in which the caller gets them back."""

    keys: Array
    box: Any  # A GPU keeps the box in a report. Without keys it is never read.
    dtype: DType
    batch_dtype: DType | None


class Mapping(NamedTuple):
    neighbors: Array
    inputs: Sites
    outputs: Sites  # If the rows are the same, this is the same object as `inputs`.


def check_map_size(taps: int, rows: int, device: Device | None) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"a map takes at most 2^30 rows; got {rows:,}. Split the cloud.")
    remedy = "Use a smaller kernel, or split the cloud"
    check_size(ArraySpec((taps, rows), INT32), device, "the map", remedy)


@cache
def _native(dtype: DType) -> tuple[DType, int, int]:
    """An integer dtype in native byte order, with its least and its greatest value."""
    return dtype.newbyteorder("="), np.iinfo(dtype).min, np.iinfo(dtype).max
