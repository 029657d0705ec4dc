"""Gives a kernel the dense arrays that it needs, through a copy if the caller's are not."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cuconv._base.dtypes import DType
from cuconv._base.spec import ArraySpec
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.strided_copy import copy


def _is_laid_out(spec: ArraySpec, order: Sequence[int] = ()) -> bool:
    """Whether the array is dense, in C's order or in this one."""
    wanted = ArraySpec.dense(spec.shape, spec.dtype, order)
    strides = zip(spec.shape, spec.strides, wanted.strides, strict=True)
    return all(n == 1 or given == dense for n, given, dense in strides)


def laid_out(
    build: Builder, x: Buffer, order: Sequence[int] = (), dtype: DType | None = None
) -> Buffer:
    """x as a dense array of this dtype, which is a copy if it has to be."""
    spec = ArraySpec.dense(x.spec.shape, dtype or x.spec.dtype, order)
    if _is_laid_out(x.spec, order) and spec.dtype == x.spec.dtype:
        return x.viewed(spec._replace(misalignment=x.spec.misalignment))
    copy(build, x, dense := build.scratch(spec))
    return dense


@contextmanager
def dense_target(
    build: Builder, y: Buffer, dtype: DType | None = None, name: str | None = None
) -> Iterator[Buffer]:
    """An array in C's order and of this dtype, whose values end up in y. Scratch has the `name`."""
    if _is_laid_out(y.spec) and (dtype or y.spec.dtype) == y.spec.dtype:
        yield y
        return
    yield (dense := build.scratch(ArraySpec.dense(y.spec.shape, dtype or y.spec.dtype), name))
    copy(build, dense, y)
