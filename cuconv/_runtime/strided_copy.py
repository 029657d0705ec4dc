"""Adds launches of common/copy_strided.cu to a program, and lays out common/strided.cuh."""

from typing import NamedTuple

import numpy as np

from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor

NARROW_LIMIT = 2**31  # A `Divisor` can count fewer elements than this.
_STRIDED_EACH = 4


class Strided(NamedTuple):
    """The kernels' type of that name. Each axis has its extent, and then each array's stride."""

    axes: list[list[int]]
    elements: int

    @classmethod
    def of(cls, target: ArraySpec, *others: Shape) -> "Strided":
        """It has as few axes as will do, from the target's innermost. The others are strides."""
        axes: list[list[int]] = []
        given = zip(target.shape, target.strides, *others, strict=True)
        for n, *strides in sorted(given, key=lambda axis: abs(axis[1])):
            if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
                axes[-1][0] *= n
            elif n > 1:
                axes.append([n, *strides])
        return cls(axes or [[1, 0, *[0] * len(others)]], target.size)

    @property
    def is_wide(self) -> bool:
        return self.elements >= NARROW_LIMIT

    @property
    def grid(self) -> Grid:
        return Grid.of_items(ceil_div(self.elements, _STRIDED_EACH))

    @property
    def struct(self) -> Struct:
        axes = [
            Struct(strides=strides, wide_extent=n, extent=divisor(1 if self.is_wide else n))
            for n, *strides in self.axes
        ]
        return Struct(axes=axes, elements=self.elements)


def copy(build: Builder, source: Buffer, target: Buffer, has_source: bool = True) -> None:
    """`target[...] = source` for aligned arrays of one shape. Without `has_source`, zeros."""
    if target.spec.size:
        arrays = Strided.of(target.spec, source.spec.strides)
        shape = source.spec.dtype, target.spec.dtype, len(arrays.axes), arrays.is_wide
        kernel = Kernel.instance("common/copy_strided.cu", *shape)
        build.launch(kernel, arrays.grid, target, source, arrays.struct, has_source)


def copy_bits(build: Builder, source: Buffer, target: Buffer) -> None:
    """`target[...] = source` for arrays of one dtype, which may be misaligned."""
    specs, itemsize = (source.spec, target.spec), source.spec.dtype.itemsize
    multiples = itemsize, *(n for spec in specs for n in (spec.misalignment, *spec.strides))
    size = next(size for size in (8, 4, 2, 1) if not any(n % size for n in multiples))
    shape, word = (*source.spec.shape, itemsize // size), np.dtype(f"u{size}")
    words = (b.viewed(ArraySpec(shape, word, (*b.spec.strides, size))) for b in (source, target))
    copy(build, next(words), next(words))
