"""Plans and launches signal/gradient/spectral_gradient.cu, the gradient of a long filter's taps.

In the geometry, y stands for the output's gradient and h for that of the taps.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, is_exact, sum_dtype
from cuconv._base.integers import ceil_div, contiguous_strides, even_part
from cuconv._base.symbolic import decided, smaller
from cuconv._planning.buckets import bucket
from cuconv._primitives.split_k import ResultAxis, partials_for, reduce_partials
from cuconv._primitives.twiddles import RADIX, twiddle_table
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP, Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, ints, uints
from cuconv._signal.algorithms.structs import pack
from cuconv._signal.algorithms.transform import Transform, most_threads, piece_taps
from cuconv._signal.geometry import MAX_BATCH_RANK, Geometry

LEAST_TAPS = 32
_SIZES = tuple(2**power for power in range(9, 14))  # The least is a warp's.
_SAMPLE_PRODUCTS = 24  # A sample of a step's transforms takes as long as so many direct products.
_WAVES = 2


class SpectralPlan(NamedTuple):
    geometry: Geometry
    transform: Transform

    def __str__(self) -> str:
        return f"sum of spectra, segments of {self.transform.spans[0]} {self.transform.dtype}"

    def bind(self, build: Builder, x: Buffer, g: Buffer, dh: Buffer, _: None = None) -> None:
        geometry, transform = self
        (axis,), (span,) = geometry.axes, transform.spans
        taps, hop = _cut(axis.k, axis.m, span)
        filters = tuple(each for each in geometry.batch if each.h_stride)
        sharing = tuple(each for each in geometry.batch if not each.h_stride)
        pieces, piece_count = pack(replace(geometry, batch=filters), [ceil_div(axis.k, taps)])
        steps, step_count = pack(
            replace(geometry, batch=sharing, x_offset=0, y_offset=0), [ceil_div(axis.m, hop)]
        )
        room = _WAVES * _resident_blocks(transform) * build.limits.sm_count
        split_steps = even_part(step_count, ceil_div(step_count * piece_count, room))
        splits, split_stride = ceil_div(step_count, split_steps), geometry.filters * axis.k
        splitting = Struct(
            split_stride=split_stride,
            pieces=divisor(piece_count),
            **uints(split_steps=split_steps),
            **ints(piece_taps=taps, hop=hop),
        )
        has_unit_strides = axis.x_stride == axis.y_stride == 1
        form = geometry.x_dtype, transform.dtype, transform.size, has_unit_strides
        blocks = _resident_blocks(transform)
        kernel = Kernel.instance("signal/gradient/spectral_gradient.cu", *form, blocks)
        partials = partials_for(build, splits, split_stride, transform.dtype)
        grid = Grid(splits * piece_count, transform.threads, _shared_bytes(transform))
        table = twiddle_table(transform.size, transform.dtype)
        build.launch(kernel, grid, x, g, partials, table, pieces, steps, splitting)

        extents = [*(each.m for each in filters), axis.k]
        targets = (each.h_stride for each in (*filters, axis))
        axes = map(ResultAxis, extents, contiguous_strides(extents), targets)
        reduce_partials(build, partials, dh, axes, geometry.h_offset)


def _resident_blocks(transform: Transform) -> int:
    """A thread has the registers for two transforms, and where blocks are small a third more."""
    most = most_threads(transform.dtype) // 2
    return min(most // transform.threads, ceil_div(3 * most // 4, transform.threads))


def _shared_bytes(transform: Transform) -> int:
    return transform.shared_bytes + transform.size * transform.point.itemsize


def _cut(k: int, m: int, span: int) -> tuple[int, int]:
    """The taps of a piece, and the hop. Several segments each start on a whole cache line."""
    taps = smaller(piece_taps(k, span), m)
    return taps, m if m + taps - 1 <= span else (span - taps + 1) // WARP * WARP


def spectral_plan(geometry: Geometry, limits: Limits) -> SpectralPlan | None:
    """There is one if it can run, and should be faster than a direct sum."""
    axis, dtype = geometry.axes[0], geometry.y_dtype
    is_real = dtype.kind != "c" and not is_exact(dtype)
    if len(geometry.axes) > 1 or len(geometry.batch) > MAX_BATCH_RANK or not is_real:
        return None
    assert geometry.boundary <= Boundary.CONSTANT
    if axis.k < LEAST_TAPS or math.prod(geometry.shape) > limits.max_blocks:
        return None
    transform = decided(_transform, axis.k, bucket(axis.m), sum_dtype(dtype), limits)
    return transform and SpectralPlan(geometry, transform)


def _transform(k: int, m: int, dtype: DType, limits: Limits) -> Transform | None:
    def samples(transform: Transform) -> int:
        taps, hop = _cut(k, m, span := transform.spans[0])
        return ceil_div(k, taps) * ceil_div(m, hop) * span

    offered = (Transform(dtype, (2 * size,), 1) for size in _SIZES)
    fitting = [
        t for t in offered if _resident_blocks(t) and _shared_bytes(t) <= limits.shared_bytes
    ]
    best = min(fitting, key=lambda each: samples(each) * math.log(each.size, RADIX))
    return best if _SAMPLE_PRODUCTS * samples(best) < k * m else None
