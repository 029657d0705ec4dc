"""Cuts a layer's outputs into tiles and its taps into boxes, for layers/pipeline/layer.cuh."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import NamedTuple

from cuconv._base.integers import ceil_div, contiguous_strides, even_part
from cuconv._base.spec import Shape
from cuconv._layers.geometry import LayerAxis
from cuconv._layers.sweeps import Phase
from cuconv._runtime.tensor_map import MAX_BOX_SPAN, MAX_BOX_STEP

SET_COLUMNS = 8  # These are neighbours in the halo. Sets may lie any distance apart.
COLUMN_COUNTS = range(32, 257, 16)
_HALVINGS = 4  # A line may be as narrow as the columns halved this often.


@dataclass(frozen=True)
class Tiling:
    """A halo holds every `stride`-th sample, so the taps of a box share a remainder by the stride.

    The columns run through the halo's samples in order. In a *strip* they take only the first set
    of each line, and so skip the line's border.
    """

    axes: tuple[LayerAxis, ...] = field(compare=False)
    outputs: Shape
    taps: Shape
    is_strip: bool
    phases: int  # A halo serves one phase, or a pair of them along the last axis.
    columns: int

    def __str__(self) -> str:
        outputs, taps = ("x".join(map(str, box)) for box in (self.outputs, self.taps))
        kind = "strips" if self.is_strip else "tiles"
        return f"{kind} of {outputs} positions in {self.columns} columns, boxes of {taps} taps"

    @cached_property
    def halo(self) -> Shape:
        reaches = _reaches(self.axes, self.taps, self.phases)
        return tuple(side + reach for side, reach in zip(self.outputs, reaches, strict=True))

    @property
    def steps(self) -> Shape:
        """The samples of x from one of the halo to the next."""
        sides = zip(self.axes, self.halo, strict=True)
        return tuple(axis.stride if side > 1 else 1 for axis, side in sides)

    @cached_property
    def tap_count(self) -> int:
        """The taps of all phases, where a pair of phases counts once."""
        taps = (sum(len(phase.taps) for phase in axis.phases) for axis in self.axes)
        return math.prod(taps) // self.phases

    @property
    def set_pitch(self) -> int:
        """The samples of the halo from one set of columns to the next."""
        return self.halo[-1] if self.is_strip else SET_COLUMNS

    @cached_property
    def column_pitches(self) -> Shape:
        """The columns from one position to the next, along each axis."""
        return contiguous_strides((*self.halo[:-1], SET_COLUMNS) if self.is_strip else self.halo)

    @cached_property
    def span(self) -> int:
        """The columns from the first position to the last."""
        return 1 + sum((n - 1) * p for n, p in zip(self.outputs, self.column_pitches, strict=True))

    @property
    def overrun(self) -> int:
        """The most samples by which the columns after those may pass the end of the halo."""
        return ceil_div(self.columns - self.span, SET_COLUMNS) * self.set_pitch

    @cached_property
    def tiles(self) -> Shape:
        return tuple(map(ceil_div, (axis.outputs for axis in self.axes), self.outputs))

    @cached_property
    def box_count(self) -> int:
        """The boxes of taps of all phases, where a pair of phases counts once."""
        return math.prod(map(_count_boxes, self.axes, self.taps)) // self.phases

    def boxes(self, phases: tuple[Phase, ...]) -> Iterator[tuple[Phase, ...]]:
        """Cut a phase into boxes, each a phase with fewer taps."""
        return itertools.product(*map(_boxes, self.axes, phases, self.taps))


def spacing(axis: LayerAxis) -> int:
    """The samples of the halo between the taps of a box."""
    return axis.dilation // math.gcd(axis.stride, axis.dilation)


def has_pairs(axis: LayerAxis) -> bool:
    """Whether each two of its phases have the same number of taps."""
    counts = [len(phase.taps) for phase in axis.phases]
    return counts[::2] == counts[1::2]


class Sketch(NamedTuple):
    """What makes a `Tiling`, and the few figures by which a search ranks it."""

    outputs: Shape
    taps: Shape
    is_strip: bool
    columns: int
    tiles: int
    lines: int
    tap_count: int
    samples: int  # These are the samples of one tile's halos, over all its boxes of taps.


def sketches(axes: tuple[LayerAxis, ...], phases: int, counts: Sequence[int]) -> Iterable[Sketch]:
    """Every way to fill each of these numbers of columns, for each box of taps."""
    found, outputs = {}, [axis.outputs for axis in axes]
    for taps in _tap_boxes(axes):
        *reaches, reach = _reaches(axes, taps, phases)
        whole, room = Tiling(axes, (), taps, False, phases, 0), _most_samples(axes[-1]) - reach
        outer = [(outputs[a], _most_samples(axes[a]) - r, r) for a, r in enumerate(reaches)][::-1]
        narrow, even = min(outputs[-1], SET_COLUMNS), cache(partial(even_part, outputs[-1]))
        for columns in counts if room > 0 else ():
            widest = min(columns, room)
            widths = [(even(widest >> k or 1), False) for k in range(_HALVINGS + 1)]
            widths += [(narrow, True)] * (0 < reach > SET_COLUMNS - narrow and narrow <= widest)
            for width, is_strip in dict.fromkeys(widths):
                pitch = SET_COLUMNS if is_strip else width + reach
                box, span, tiles, lines, halo = _fill(outer, columns, width, pitch)
                if (key := (box, taps, is_strip)) not in found:
                    samples = whole.box_count * halo * (width + reach)
                    tiles *= ceil_div(outputs[-1], width)
                    found[key] = Sketch(
                        *key,
                        counts[bisect.bisect_left(counts, span)],
                        tiles,
                        lines,
                        whole.tap_count,
                        samples,
                    )
    return found.values()


def _fill(
    outer: list[tuple[int, int, int]], columns: int, width: int, pitch: int
) -> tuple[Shape, int, int, int, int]:
    """A tile of as many lines as fit, where each has `width` outputs and takes `pitch` columns.

    Also gives its span, and along the outer axes the tiles, the lines and the lines of the halo.
    """
    box: Shape = (width,)
    span, tiles, lines, halo = width, 1, 1, 1
    for outputs, most, reach in outer:
        side = 1
        if outputs > 1:
            count = -(-outputs // min((columns - span) // pitch + 1, most))
            side, tiles = -(-outputs // count), tiles * count
        box, span, lines = (side, *box), span + (side - 1) * pitch, lines * side
        pitch, halo = pitch * (side + reach), halo * (side + reach)
    return box, span, tiles, lines, halo


def _tap_boxes(axes: tuple[LayerAxis, ...]) -> list[Shape]:
    """Boxes with taps along the last few axes, which leave half of a halo's side to the outputs."""
    most = []
    for axis in axes:
        taps = ceil_div(axis.taps, _period(axis))
        most.append(even_part(taps, _most_samples(axis) // 2 // spacing(axis) + 1))
    return sorted({(*[1] * first, *most[first:]) for first in range(len(axes) + 1)})


def _most_samples(axis: LayerAxis) -> int:
    return MAX_BOX_SPAN // axis.stride if axis.stride <= MAX_BOX_STEP else 1


def _period(axis: LayerAxis) -> int:
    """Taps this far apart have the same remainder by the stride."""
    return axis.stride // math.gcd(axis.stride, axis.dilation)


def _reaches(axes: tuple[LayerAxis, ...], taps: Shape, phases: int) -> Shape:
    """The samples of a halo beyond one for each output."""
    *reaches, last = ((count - 1) * spacing(axis) for axis, count in zip(axes, taps, strict=True))
    origins = [phase.origin for phase in axes[-1].phases]
    pairs = zip(origins[::phases], origins[phases - 1 :: phases], strict=True)
    return (*reaches, last + max(abs(first - second) for first, second in pairs))


def _boxes(axis: LayerAxis, phase: Phase, most: int) -> list[Phase]:
    origin, taps, _ = phase
    period = _period(axis)
    return [
        Phase(origin + first * axis.dilation, taps[first::period][:most])
        for remainder in range(min(period, len(taps)))
        for first in range(remainder, len(taps), most * period)
    ]


def _count_boxes(axis: LayerAxis, most: int) -> int:
    """The number of `_boxes` of all phases, without listing them."""
    period, count = _period(axis), 0
    for phase in axis.phases:
        each, longer = divmod(len(phase.taps), period)
        count += longer * ceil_div(each + 1, most) + (period - longer) * ceil_div(each, most)
    return count
