"""Hands dense weights and long passes to the signal plans, and takes their sums into the output."""

from collections.abc import Iterator

import numpy as np

from cuconv._base.dtypes import FLOAT64, DType, is_exact, sum_dtype, wide_dtype
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec
from cuconv._base.symbolic import smaller
from cuconv._image.algorithms.combination import Combination, Rounding
from cuconv._image.algorithms.windows import launch_over, windows_of
from cuconv._image.passes import rounding_of
from cuconv._primitives.rows import stretch
from cuconv._runtime.builder import SCRATCH_ALLOWANCE, Builder
from cuconv._runtime.program import Buffer
from cuconv._signal.sums import Sums

# So small a problem takes the GPU less time than a second launch takes the host (H100).
_FEW_TAPS, _FEW_PRODUCTS = 128, 2**22
_BLOCKS = 8  # An SM gets so many of those that mend NaN.
_MOST_PARTITIONS = 16
# A transform of integers of up to 16 bits errs by far less, and their float32 sums by more.
_TRANSFORM_ERROR = 2.0**-20


def partition_count(scratch_bytes: int) -> int:
    return int(smaller(ceil_div(scratch_bytes, SCRATCH_ALLOWANCE), _MOST_PARTITIONS))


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


def _writes_output(sums: Sums, output: DType, dtype: DType) -> bool:
    """Whether the signal plans' own sums for this output are the wanted ones."""
    if not is_exact(output):
        return sum_dtype(output) == dtype
    are_exact = is_exact(sums.x.spec.dtype) and is_exact(sums.h.spec.dtype)
    return are_exact and float(sums.fill).is_integer()


def _rounding(h: ArraySpec) -> Rounding:
    """That of the weights, and of a direct sum."""
    return Rounding(rounding_of(h.dtype) + rounding_of(FLOAT64, int(h.size)))


def bind_sums(
    build: Builder, sums: Sums, y: Buffer, dtype: DType, combination: Combination
) -> None:
    """`dtype` is the least in which to sum. Integer outputs are truncated."""
    if _writes_output(sums, y.spec.dtype, dtype) and combination == Combination():
        sums.bind(build, y)
        return
    x, rounding = sums.x.spec, _rounding(sums.h.spec)
    if is_exact(y.spec.dtype):
        dtype = FLOAT64
        if is_exact(x.dtype) and x.dtype.itemsize <= 2:
            rounding = rounding._replace(absolute=_TRANSFORM_ERROR)
        else:
            sums = sums._replace(method="direct")
    for part, target in partitions(sums, y, partition_count(y.spec.size * dtype.itemsize)):
        part.bind(build, wide := build.scratch(ArraySpec.dense(target.spec.shape, dtype), "sums"))
        combination.bind(build, wide, target, rounding)


def bind_dense(build: Builder, sums: Sums, y: Buffer, dtype: DType) -> None:
    """The same for dense weights, of which the zeros meet no NaN. The weights and y are dense."""
    x, h, output = sums.x.spec, sums.h.spec, y.spec.dtype
    may_be_nan = not (is_exact(output) or (is_exact(x.dtype) and np.isfinite(sums.fill)))
    is_one_launch = _writes_output(sums, output, dtype) and not may_be_nan
    is_small = not is_one_launch and h.size <= _FEW_TAPS and y.spec.size * h.size <= _FEW_PRODUCTS
    if is_small:
        build.plan = "direct, a thread an output"
    else:
        bind_sums(build, sums, y, dtype, Combination())
    if is_small or may_be_nan:
        grid = {"items_each": 1} if is_small else {"most_blocks": _BLOCKS * build.limits.sm_count}
        kernel = "image/sum_windows.cu", x.dtype, h.dtype, output, not is_small
        fill, rounding = np.array(sums.fill, wide_dtype(output)), _rounding(h).struct
        arguments = sums.x, sums.h, y, fill, h.size, sums.correlates, rounding
        launch_over(build, kernel, windows_of(sums, y.spec.shape), *arguments, **grid)
