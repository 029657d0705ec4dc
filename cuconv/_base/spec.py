"""`ArraySpec`, which is all that a check or a plan may know of an array."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import BYTE, DType
from cuconv._base.integers import contiguous_strides

VECTOR_BYTES = 16  # The widest load or store of one thread.

Shape: TypeAlias = tuple[int, ...]
# An array of any library. CuPy is optional and has no type information.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]


def with_length(shape: Sequence[int], axis: int, length: int) -> Shape:
    return *shape[:axis], length, *shape[axis + 1 :]


class ArraySpec(NamedTuple):
    """Strides count bytes. `misalignment` is the array's address modulo `VECTOR_BYTES`."""

    shape: Shape
    dtype: DType
    strides: Shape = ()
    misalignment: int = 0

    @classmethod
    def dense(cls, shape: Shape, dtype: DType, order: Sequence[int] = ()) -> "ArraySpec":
        """A new array. `order` lists its axes from the outermost in memory, if not in C's order."""
        if not order:
            return cls(shape, dtype, contiguous_strides(shape, dtype.itemsize))
        strides = contiguous_strides([shape[axis] for axis in order], dtype.itemsize)
        return cls(shape, dtype, tuple(strides[order.index(a)] for a in range(len(shape))))

    @classmethod
    def of_bytes(cls, count: int) -> "ArraySpec":
        return cls((count,), BYTE, (1,))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape, start=self.dtype.itemsize)

    @property
    def steps(self) -> Shape:
        """The strides in elements."""
        itemsize = self.dtype.itemsize
        return tuple([stride // itemsize for stride in self.strides])

    @property
    def is_aligned(self) -> bool:
        """Whether every element lies on a multiple of its size, as a GPU's loads require."""
        return not any(n % self.dtype.itemsize for n in (self.misalignment, *self.strides))

    @property
    def bounds(self) -> tuple[int, int]:
        """The offsets at which the array's memory begins and ends."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches)
        return (low, high + self.dtype.itemsize) if self.size else (0, 0)

    def has_strides_of(self, other: "ArraySpec") -> bool:
        """The other has the same shape. The stride of an axis of one element does not count."""
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return all(n == 1 or own == others for n, own, others in axes)

    def transposed(self, axes: Sequence[int]) -> "ArraySpec":
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def broadcast(self, shape: Shape) -> "ArraySpec":
        """A view of this shape, which has the same rank."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self._replace(shape=shape, strides=tuple(0 if n == 1 else step for n, step in pairs))

    def copied(self) -> "ArraySpec":
        """A copy in C order and native byte order."""
        return self.dense(self.shape, self.dtype.newbyteorder("="))

    def dense_like(self, dtype: DType) -> "ArraySpec":
        """A new array whose axes have the same order in memory."""
        order = sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))
        return self.dense(self.shape, dtype, order)

    def empty(self) -> HostArray:
        """A new host array of a `dense` spec."""
        return np.ndarray(self.shape, self.dtype, strides=self.strides if self.size else None)
