"""Adds launches of common/copy_strided.cu to a program."""

import numpy as np

from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor

NARROW_LIMIT = 2**31  # A `Divisor` can count fewer elements than this.
_COPIED_EACH = 4


def copy(build: Builder, source: Buffer, target: Buffer, has_source: bool = True) -> None:
    """`target[...] = source` for aligned arrays of one shape. Without `has_source`, zeros."""
    if not (elements := target.spec.size):
        return
    axes = _merged(target.spec.shape, source.spec.strides, target.spec.strides)
    is_wide, dtypes = elements >= NARROW_LIMIT, (source.spec.dtype, target.spec.dtype)
    fields = [
        Struct(source_stride=a, target_stride=b, wide_extent=n, extent=divisor(1 if is_wide else n))
        for n, a, b in axes
    ]
    kernel = Kernel.instance("common/copy_strided.cu", *dtypes, len(axes), is_wide)
    job = Struct(axes=fields, elements=elements, has_source=has_source)
    build.launch(kernel, Grid.of_items(ceil_div(elements, _COPIED_EACH)), source, target, job)


def copy_bits(build: Builder, source: Buffer, target: Buffer) -> None:
    """`target[...] = source` for arrays of one dtype, which may be misaligned."""
    specs, itemsize = (source.spec, target.spec), source.spec.dtype.itemsize
    multiples = itemsize, *(n for spec in specs for n in (spec.misalignment, *spec.strides))
    size = next(size for size in (8, 4, 2, 1) if not any(n % size for n in multiples))
    shape, word = (*source.spec.shape, itemsize // size), np.dtype(f"u{size}")
    words = (b.viewed(ArraySpec(shape, word, (*b.spec.strides, size))) for b in (source, target))
    copy(build, next(words), next(words))


def _merged(shape: Shape, sources: Shape, targets: Shape) -> list[list[int]]:
    """As few axes as will do, each with its extent and two strides, from the target's innermost."""
    axes: list[list[int]] = []
    for n, *strides in sorted(zip(shape, sources, targets, strict=True), key=lambda a: abs(a[2])):
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1][0] *= n
        elif n > 1:
            axes.append([n, *strides])
    return axes or [[1, 0, 0]]
