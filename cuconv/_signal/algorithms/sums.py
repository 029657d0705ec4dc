"""The types in which the direct kernels multiply and add."""

from typing import NamedTuple

import numpy as np

from cuconv._base.dtypes import DType, is_exact, real_dtype, sum_dtype
from cuconv._base.spec import VECTOR_BYTES
from cuconv._signal.geometry import Geometry


class SumTypes(NamedTuple):
    """The template arguments X, H, Y and T of a direct kernel."""

    x: DType
    h: DType
    y: DType
    sum: DType

    @property
    def tap(self) -> DType:
        """`Tap<T, H>` of signal/geometry.cuh."""
        return self.sum if self.h.kind == "c" else real_dtype(self.sum)

    @property
    def vector(self) -> int:
        """How many sums one access to shared memory moves."""
        return VECTOR_BYTES // self.sum.itemsize

    @property
    def operations(self) -> int:
        """Scalar multiply-adds in one product."""
        return 4 if self.h.kind == "c" else 2 if self.sum.kind == "c" else 1


def sum_types(geometry: Geometry) -> SumTypes:
    x, h, y = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype
    if not is_exact(y):
        return SumTypes(x, h, y, sum_dtype(y))
    # For bool the sums count, and must not wrap to zero.
    total = sum_dtype(np.dtype(np.uint64) if y.kind == "b" and geometry.taps >= 2**32 else y)
    # At the width of the sum a sign changes no bit, and samples can be staged as they are.
    x, h, y = (total if dtype.itemsize == total.itemsize else dtype for dtype in (x, h, y))
    return SumTypes(x, h, y, total)
