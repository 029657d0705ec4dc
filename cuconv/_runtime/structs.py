"""C structs that kernels take by value, described as NumPy dtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cuconv._base.dtypes import DType


def struct(**fields: DTypeLike) -> DType:
    """A dtype laid out as a C compiler lays out these fields."""
    return np.dtype(list(fields.items()), align=True)


def records(layout: DType, rows: Sequence[tuple[Any, ...]]) -> NDArray[np.void]:
    """An array of structs. Their padding is zero, so that equal structs have equal bytes."""
    array = np.zeros(len(rows), layout)
    array[:] = rows
    return array


def by_value(layout: DType, *fields: Any) -> NDArray[np.void]:
    """A kernel argument: CuPy passes a host array of one element by value."""
    return records(layout, [fields]).view((np.void, layout.itemsize))


def indices(*values: int) -> NDArray[np.void]:
    """A kernel argument of a struct that holds nothing but `index_t`."""
    return np.array(values, np.int64).view(f"V{8 * len(values)}")


DIVISOR = struct(value=np.uint32, multiplier=np.uint32, shift=np.uint32)


def divisor(value: int) -> tuple[int, int, int]:
    """The fields of `Divisor` in common/divisor.cuh.

    The multiplier is 2^(32 + shift) / value, rounded up, without its leading bit.
    """
    shift = (value - 1).bit_length()
    return value, (1 << 32 + shift) // value + 1 - (1 << 32), shift
