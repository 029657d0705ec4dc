"""A sparse layer over the strides of its arrays. It says nothing of how many rows there are."""

import math
from typing import NamedTuple

from cuconv._base.dtypes import DType
from cuconv._base.integers import round_up
from cuconv._base.spec import VECTOR_BYTES, ArraySpec, Shape
from cuconv._primitives.epilogue import Epilogue
from cuconv._sparse.problem import Problem


class Rows(NamedTuple):
    """A matrix of rows by channels. Strides count bytes."""

    dtype: DType
    channels: int
    row_stride: int
    channel_stride: int
    misalignment: int  # This is the address modulo the widest vector.

    @classmethod
    def of(cls, matrix: ArraySpec) -> "Rows":
        (_, channels), dtype, (row_stride, channel_stride), misalignment = matrix
        return cls(dtype, channels, row_stride, channel_stride, misalignment)

    @classmethod
    def of_vectors(cls, dtype: DType, channels: int) -> "Rows":
        """A buffer, with the channels filled up to whole vectors."""
        row_bytes = round_up(channels * dtype.itemsize, VECTOR_BYTES)
        return cls(dtype, row_bytes // dtype.itemsize, row_bytes, dtype.itemsize, 0)

    def run(self, most: int) -> int:
        """The longest aligned vector of channels that divides both `most` and a row."""
        size = self.dtype.itemsize
        if self.channel_stride != size:
            return 1
        whole = math.gcd(VECTOR_BYTES, self.misalignment, self.row_stride) // size
        return math.gcd(whole, most, self.channels)


class Geometry(NamedTuple):
    problem: Problem
    x: Rows
    y: Rows
    weight_strides: Shape  # These count elements.
    epilogue: Epilogue
