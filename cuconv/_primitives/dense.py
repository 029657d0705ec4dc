"""Gives a kernel the dense arrays that it needs, through a copy if the caller's are not."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cuconv._base.dtypes import DType
from cuconv._base.spec import ArraySpec
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.strided_copy import copy


def laid_out(
    build: Builder, x: Buffer, order: Sequence[int] = (), dtype: DType | None = None
) -> Buffer:
    """x as a dense array of this dtype, which is a copy if it has to be."""
    spec = ArraySpec.dense(x.spec.shape, dtype or x.spec.dtype, order)
    if spec.dtype == x.spec.dtype and x.spec.has_strides_of(spec):
        return x.viewed(spec._replace(misalignment=x.spec.misalignment))
    copy(build, x, dense := build.scratch(spec))
    return dense


@contextmanager
def dense_target(
    build: Builder, y: Buffer, dtype: DType | None = None, name: str | None = None
) -> Iterator[Buffer]:
    """An array in C's order and of this dtype, whose values end up in y. Scratch has the `name`."""
    spec = ArraySpec.dense(y.spec.shape, dtype or y.spec.dtype)
    if spec.dtype == y.spec.dtype and y.spec.has_strides_of(spec):
        yield y
        return
    yield (dense := build.scratch(spec, name))
    copy(build, dense, y)
