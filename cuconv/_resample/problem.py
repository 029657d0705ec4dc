"""Checks the arguments of a resampling, and states it in one form for every function."""

import math
import operator
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.checks import COUNT_LIMIT
from cuconv._base.dtypes import CUDA_TYPES, FLOAT32, DType, is_half
from cuconv._base.integers import ceil_div
from cuconv._interop.arrays import as_array
from cuconv._runtime.device import Array, Device


class Extension(IntEnum):
    """How a row goes on past its ends. The values are those of kernels_cu/resample/rows.cuh."""

    CONSTANT = 1
    WRAP = 2
    SYMMETRIC = 3
    REFLECT = 4
    EDGE = 5
    ANTISYMMETRIC = 6
    ANTIREFLECT = 7
    SMOOTH = 8
    LINE = 9


MODES = {extension.name.lower(): extension for extension in Extension}


class Problem(NamedTuple):
    """With `p = shift + i * down`, `y[i] = gain * sum_t h[p % up + t * up] * x[p // up - t]`."""

    up: int
    down: int
    axis: int
    outputs: int
    dtype: DType
    shift: int = 0
    gain: int = 1
    extension: Extension = Extension.CONSTANT
    fill: Any = 0

    @property
    def is_zero_padded(self) -> bool:
        return self.extension == Extension.CONSTANT and not self.fill

    def shape(self, x_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*x_shape[: self.axis], self.outputs, *x_shape[self.axis + 1 :])


def full_length(n: int, taps: int, up: int, down: int) -> int:
    return max(ceil_div((n - 1) * up + taps, down), 0)


def as_factor(name: str, value: Any, *, whole: bool) -> int:
    """SciPy's `upfirdn` truncates a fraction, and its `resample_poly` wants a `whole` number."""
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be an integer; got {value!r}.") from None
    if whole and number != value:
        raise ValueError(f"{name} must be an integer; got {value!r}.")
    if not 1 <= number < COUNT_LIMIT:
        raise ValueError(f"up and down must be >= 1, and below 2^31; got {name}={value!r}.")
    return number


def as_taps(name: str, value: Any) -> tuple[Array, Device | None]:
    h, device = as_array(name, value)
    if h.ndim != 1 or not h.size:
        raise ValueError(f"{name} must be 1-D with non-zero length; got shape {h.shape}.")
    return h, device


def check_axis(axis: Any, shape: tuple[int, ...]) -> int:
    """The axis, counted from the front. Like NumPy's, the error is an IndexError as well."""
    if not -len(shape) <= operator.index(axis) < len(shape):
        raise np.exceptions.AxisError(axis, len(shape), f"x has shape {shape}")
    return operator.index(axis) % len(shape)


@lru_cache(maxsize=256)
def result_dtype(x: DType, h: DType) -> DType:
    for name, dtype in ("x", x), ("the filter", h):
        if dtype.name not in CUDA_TYPES:
            raise TypeError(
                f"{name} has dtype {dtype}. Convert it to a number of at most double precision."
            )
    return np.result_type(*(FLOAT32 if is_half(each) else each for each in (x, h)), FLOAT32)


def as_extension(name: str, mode: Any, n: int, others: tuple[str, ...] = ()) -> Extension:
    """`others` are the further choices to name in the error."""
    extension = MODES.get(mode.lower()) if isinstance(mode, str) else None
    if extension is None:
        raise ValueError(f"{name} must be one of {', '.join([*MODES, *others])}; got {mode!r}.")
    return extension if n else Extension.CONSTANT


def as_fill(cval: Any, dtype: DType) -> Any:
    array, device = as_array("cval", cval)
    if device is not None or array.size != 1 or array.dtype.kind not in "biuf" + dtype.kind:
        raise TypeError(f"cval must be one host number that {dtype} can hold; got {cval!r}.")
    return array.item()


def state_upfirdn(
    h: Array, x: Array, up: Any, down: Any, axis: Any, mode: Any, cval: Any
) -> Problem:
    dtype = result_dtype(x.dtype, h.dtype)
    up, down = as_factor("up", up, whole=False), as_factor("down", down, whole=False)
    axis = check_axis(axis, x.shape)
    n = x.shape[axis]
    ends = as_extension("mode", mode, n), as_fill(cval, dtype)
    return Problem(up, down, axis, full_length(n, len(h), up, down), dtype, 0, 1, *ends)


def check_positions(problem: Problem) -> None:
    if problem.shift + problem.outputs * problem.down >= 2**62:
        raise ValueError(
            f"x upsampled by {problem.up} has over 2^62 samples. Divide up and down by their "
            "common factor, or use a BlockFilter."
        )


def split_shape(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    """The axes before `axis` as one, that axis, and those after it as one."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
