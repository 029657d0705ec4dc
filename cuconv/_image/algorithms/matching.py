"""The launches of `match_template`: the windows' variances, a correlation, and their quotient."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, complex_dtype
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec
from cuconv._image.algorithms.boxes import Box, launch_boxes
from cuconv._image.algorithms.convolution import partitions
from cuconv._image.algorithms.windows import (
    FILTER_GRID,
    WindowAxis,
    Windows,
    batch_first,
    launch_over,
    windows_of,
)
from cuconv._primitives.dense import dense_target, laid_out
from cuconv._primitives.rows import as_rows
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP
from cuconv._runtime.program import ITEM_THREADS, Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import uint
from cuconv._signal.sums import Sums

_SCALE_BYTES = 32  # This is the size of `ImageScale` in image/scale.cuh.
_CENTRED_EACH = 8
_WHOLE_BYTES = 32 << 20  # A larger image is correlated in halves, which halves that scratch.
_LEAST_TEMPLATES = 8  # Each half then repeats little of the other's samples.


def extended(
    build: Builder,
    x: Buffer,
    axes: Sequence[int],
    samples: Sequence[tuple[int, int]],
    boundary: Boundary,
    fill: Any,
) -> Buffer:
    """A padded copy in the dtype of the fill."""
    order, shape = batch_first(len(samples), axes), tuple(stop - start for start, stop in samples)
    padded = build.scratch(ArraySpec.dense(shape, fill.dtype, order))
    sides = [
        WindowAxis(shape[a], x.spec.shape[a], 1, samples[a][0], x.spec.steps[a]) for a in order
    ]
    kernel = "image/extend_images.cu", x.spec.dtype, fill.dtype
    launch_over(build, kernel, Windows(sides, boundary=boundary), x, padded, fill)
    return padded


def bind(build: Builder, x: Buffer, h: Buffer, axes: Sequence[int], y: Buffer) -> None:
    """h has the rank of x."""
    order, dtype = batch_first(len(x.spec.shape), axes), y.spec.dtype
    x, h = laid_out(build, x, order), laid_out(build, h, order)
    size, taps = (math.prod(each.spec.shape[axis] for axis in axes) for each in (x, h))
    images, plan = x.spec.size // size, build.plan
    like_x = ArraySpec.dense(x.spec.shape, dtype, order)

    scales, variances = build.scratch(images * _SCALE_BYTES), build.scratch(like_x)
    kernel = Kernel.instance("image/find_scales.cu", x.spec.dtype)
    build.launch(kernel, Grid.of_items(images * WARP), x, scales, images, size)
    with build.temporaries():
        lengths = [h.spec.shape[axis] for axis in axes]
        _bind_variances(
            build, x.viewed(x.spec.transposed(order)), lengths, scales, variances, dtype
        )

    templates = build.scratch(ArraySpec.dense(h.spec.shape, dtype, order))
    kernel = Kernel.instance("image/centre_templates.cu", h.spec.dtype, dtype)
    build.launch(kernel, FILTER_GRID._replace(blocks=h.spec.size // taps), h, templates, taps)
    centred, blocks = build.scratch(like_x), ceil_div(size, ITEM_THREADS * _CENTRED_EACH)
    kernel = Kernel.instance("image/centre_images.cu", x.spec.dtype, dtype)
    build.launch(
        kernel, Grid(images * blocks, ITEM_THREADS), x, centred, scales, size, uint(blocks)
    )

    sums = Sums(centred, templates, dict.fromkeys(axes, 0), correlates=True, is_local=False)
    is_cut = like_x.nbytes > _WHOLE_BYTES and len(axes) > 1
    is_cut = is_cut and (images > 1 or x.spec.shape[axes[0]] >= _LEAST_TEMPLATES * lengths[0])
    with dense_target(build, y) as scores:
        for part, target in partitions(sums, scores, 1 + is_cut):
            part.bind(build, target)
        build.plan = f"{plan}, {build.plan}"
        scorer = "image/score_matches.cu", x.spec.dtype, dtype
        arguments = x, templates, variances, scales, scores, size, taps
        launch_over(build, scorer, windows_of(sums, y.spec.shape), *arguments)


def _bind_variances(
    build: Builder,
    x: Buffer,
    lengths: Sequence[int],
    scales: Buffer,
    variances: Buffer,
    dtype: DType,
) -> None:
    """x is in C's order, and the windows have these lengths along its last axes."""
    shape = x.spec.shape
    first = len(shape) - len(lengths)
    # The innermost axis is first, since its loads are the least efficient and that pass has fewest.
    axes = [axis for axis, k in reversed(list(enumerate(lengths, first))) if k > 1] or [first]
    before = x  # The kernel reads no pointer that it does not need.
    for step, axis in enumerate(axes):
        is_first, is_last, rows = step == 0, axis == axes[-1], as_rows(build, x, axis)
        spec = ArraySpec.dense(rows.spec.shape, dtype if is_last else complex_dtype(dtype))
        target = variances.viewed(spec) if is_last else build.scratch(spec, ("partial", step % 2))
        size, image_rows = lengths[axis - first], math.prod(shape[first:]) // shape[axis]
        kernel = partial(_variance_kernel, x.spec.dtype, dtype, is_first, is_last)
        box, others = Box(size, 0, Boundary.EDGE), (before, scales, image_rows)
        launch_boxes(build, kernel, box, rows, target, *others, most_each=15 if is_first else 7)
        before = target


def _variance_kernel(x: DType, dtype: DType, is_first: bool, is_last: bool, each: int) -> Kernel:
    return Kernel.instance("image/box_variances.cu", x, dtype, each, is_first, is_last)
