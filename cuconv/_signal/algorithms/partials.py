"""Adds up the partial sums of a plan that splits its taps, into the outputs of a geometry."""

import math
from collections.abc import Sequence

from cuconv._base.dtypes import DType
from cuconv._primitives.split_k import ResultAxis, reduce_partials
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._signal.algorithms.cost import Work
from cuconv._signal.geometry import Geometry


def add_partials(
    build: Builder, geometry: Geometry, partials: Buffer, strides: Sequence[int], y: Buffer
) -> None:
    """The first axis of `partials` is that of the splits. Within one, `strides` follow `shape`."""
    pairs = zip(geometry.batch + geometry.axes, strides, strict=True)
    axes = [ResultAxis(axis.m, stride, axis.y_stride) for axis, stride in pairs]
    reduce_partials(build, partials, y, axes, geometry.y_offset, geometry.y_dtype)


def adding_work(geometry: Geometry, splits: int, dtype: DType) -> Work:
    outputs = math.prod(geometry.shape)
    traffic = outputs * (splits * dtype.itemsize + geometry.y_dtype.itemsize)
    return Work("partials", 1, traffic, arithmetic=0, elements=outputs, depth=0)
