"""One axis taken out of a convolution by transforming it.

A pass transforms the first axis of x and of h. Every bin is then a member of a batch, with a
filter of its own along the axes that are left. An inverse pass turns that batch's results into y.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.symbolic import Size
from cuconv._signal.algorithms.transform import Cut, Transform
from cuconv._signal.geometry import DenseArray, Geometry, SignalAxis, batch_axis, merged


class Pass(NamedTuple):
    """One launch, over a geometry of one axis."""

    geometry: Geometry
    cut: Cut
    spectrum_stride: int  # The bins of neighbouring segments lie this far apart.
    points: int  # All segments together have this many bins.
    is_inverse: bool = False

    @property
    def is_in_place(self) -> bool:
        """Whether each thread writes just what it has read, as it may on a circle."""
        axes = self.geometry.batch + self.geometry.axes
        return self.geometry.cyclic and all(axis.x_stride == axis.y_stride for axis in axes)


class Stage(NamedTuple):
    transform: Transform
    x: Pass
    h: Pass
    y: Pass
    inner: Geometry  # What is left to convolve.


def stages_of(geometry: Geometry, transforms: Sequence[Transform]) -> list[Stage]:
    """Each works on what the one before leaves."""
    numbers = itertools.chain(*geometry.batch, *geometry.axes, [geometry.x_offset])
    stage = _stage.__wrapped__ if Size in map(type, numbers) else _stage
    stages = [stage(geometry.trimmed(), transforms[0])]
    for transform in transforms[1:]:
        stages.append(stage(stages[-1].inner, transform))
    return stages


@lru_cache(maxsize=64)  # Many plans begin alike, and each is asked for its stages several times.
def _stage(geometry: Geometry, transform: Transform) -> Stage:
    """The bins keep the order that y has in memory, with the segments outermost."""
    first, order, taps = len(geometry.batch), geometry.memory_order, geometry.reversed_taps()
    axes, (cut,) = geometry.batch + geometry.axes, transform.cuts(geometry)
    bins = transform.size * transform.pitch

    def extents(batch: Sequence[int], convolved: Sequence[int]) -> list[int]:
        return [*batch, bins, *convolved[1:]]

    x_extents = extents(geometry.distinct_signals().shape[:first], [a.n for a in geometry.axes])
    h_extents = extents(taps.shape[:first], taps.shape[first:])
    y_extents = extents(geometry.shape[:first], geometry.shape[first:])
    x, h, y = (DenseArray.of(each, order) for each in (x_extents, h_extents, y_extents))

    def one_pass(
        whole: Geometry,
        extents: list[int],
        sources: Sequence[int],
        numbers: Sequence[int],
        targets: Sequence[int],
    ) -> Geometry:
        others = (
            batch_axis(extents[a], sources[a], numbers[a], targets[a]) for a in order if a != first
        )
        axis = whole.axes[0]._replace(x_stride=sources[first], y_stride=targets[first])
        batch = tuple(merged(others))
        return replace(whole, axes=(axis,), batch=batch, h_offset=0, cyclic=geometry.cyclic)

    x_strides, h_strides = (
        [a.x_stride for a in each.batch + each.axes] for each in (geometry, taps)
    )
    x_pass = one_pass(geometry, x_extents, x_strides, geometry.numbering(signals=True), x.strides)
    h_pass = one_pass(taps, h_extents, h_strides, geometry.numbering(filters=True), h.strides)
    both = geometry.numbering(signals=True, filters=True)
    y_pass = one_pass(geometry, y_extents, y.strides, both, [axis.y_stride for axis in axes])
    point = transform.point
    x_pass = replace(x_pass, y_dtype=point, y_offset=0, conjugate_output=False)
    return Stage(
        transform,
        Pass(x_pass, cut, x.size, x.size * cut.segments),
        Pass(replace(h_pass, y_dtype=point), Cut(0, transform.spans[0], 1), 0, h.size),
        Pass(replace(y_pass, x_dtype=point, x_offset=0), cut, y.size, y.size * cut.segments, True),
        _inner(geometry, transform, cut.segments, x, h, y),
    )


def _inner(
    geometry: Geometry,
    transform: Transform,
    segments: int,
    x: DenseArray,
    h: DenseArray,
    y: DenseArray,
) -> Geometry:
    first, pitch = len(geometry.batch), transform.pitch
    batch, axes = [batch_axis(segments, x.size, 0, y.size)], []
    h_offset = 0
    for index in geometry.memory_order:
        axis = (geometry.batch + geometry.axes)[index]
        x_stride, h_stride, y_stride = x.strides[index], h.strides[index], y.strides[index]
        if index < first:
            strides = x_stride * bool(axis.x_stride), h_stride * bool(axis.h_stride), y_stride
            batch.append(batch_axis(axis.m, *strides))
            continue
        n, k, m, origin = axis[:4]
        if index == first:
            strides = x_stride * pitch, h_stride * pitch, y_stride * pitch
            batch.append(batch_axis(transform.size, *strides))
            n, k, m, origin = pitch, pitch, pitch, 1 - pitch
        if index > first or pitch > 1:  # The pass has reversed the taps along every axis.
            h_offset += (k - 1) * h_stride
            axes.append(SignalAxis(n, k, m, origin, x_stride, -h_stride, y_stride))
    dtypes = transform.point, transform.point, transform.point
    return Geometry(
        tuple(axes),
        tuple(merged(batch)),
        *dtypes,
        h_offset=h_offset,
        boundary=geometry.boundary if len(geometry.axes) > 1 else Boundary.ZERO,
        cyclic=pitch > 1,
        is_guarded=False,
    )
