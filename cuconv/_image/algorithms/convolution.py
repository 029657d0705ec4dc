"""Hands dense weights and long passes to the signal plans, and takes their sums into the output."""

from collections.abc import Iterator

from cuconv._base.dtypes import FLOAT64, DType, is_exact, sum_dtype
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec
from cuconv._base.symbolic import smaller
from cuconv._image.algorithms.combination import Combination
from cuconv._image.passes import rounding_of
from cuconv._primitives.rows import stretch
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._signal.sums import Sums

_SCRATCH_BYTES, _MOST_PARTITIONS = 56 << 20, 16
# A transform of integers of up to 16 bits errs by far less, and their float32 sums by more.
_TRANSFORM_ERROR = 2.0**-20


def partition_count(scratch_bytes: int) -> int:
    return int(smaller(ceil_div(scratch_bytes, _SCRATCH_BYTES), _MOST_PARTITIONS))


def partitions(sums: Sums, y: Buffer, count: int) -> Iterator[tuple[Sums, Buffer]]:
    """Cut the outputs along their outermost axis that is long enough, or else their longest."""
    shape = y.spec.shape
    axis = max(range(len(shape)), key=lambda axis: int(smaller(shape[axis], count)))
    count = int(smaller(shape[axis], count))
    for index in range(count):
        first = shape[axis] * index // count
        length, part = shape[axis] * (index + 1) // count - first, sums
        if axis in sums.origins:
            part = sums._replace(origins=sums.origins | {axis: sums.origins[axis] + first})
        else:
            cut = {
                name: stretch(array, first, length, axis=axis)
                for name, array in [("x", sums.x), ("h", sums.h)]
                if len(array.spec.shape) == len(shape) and array.spec.shape[axis] > 1
            }
            part = sums._replace(**cut)  # type: ignore[arg-type]
        yield part, stretch(y, first, length, axis=axis)


def bind_sums(
    build: Builder, sums: Sums, y: Buffer, dtype: DType, combination: Combination
) -> None:
    """`dtype` is the least in which to sum. Integer outputs are truncated."""
    x, h, is_cut = sums.x.spec, sums.h.spec, is_exact(y.spec.dtype)
    if is_cut:
        is_direct = is_exact(x.dtype) and is_exact(h.dtype) and float(sums.fill).is_integer()
    else:
        is_direct = sum_dtype(y.spec.dtype) == dtype
    if is_direct and combination == Combination():
        sums.bind(build, y)
        return

    relative = absolute = 0.0
    if is_cut:
        dtype, relative = FLOAT64, rounding_of(h.dtype) + rounding_of(FLOAT64, int(h.size))
        if is_exact(x.dtype) and x.dtype.itemsize <= 2:
            absolute = _TRANSFORM_ERROR
        else:
            sums = sums._replace(method="direct")
    for part, target in partitions(sums, y, partition_count(y.spec.size * dtype.itemsize)):
        part.bind(build, wide := build.scratch(ArraySpec.dense(target.spec.shape, dtype), "sums"))
        combination.bind(build, wide, target, relative, absolute)
