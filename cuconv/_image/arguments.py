"""Checks the arguments that the `ndimage` functions share.

SciPy's tests match the types and the text of its errors, and the messages here contain that text.
"""

import math
import operator
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.checks import as_count
from cuconv._base.dtypes import CUDA_TYPES, DType, complex_dtype, is_half, name_of
from cuconv._base.spec import Shape
from cuconv._interop.exchange import described

_BOUNDARIES = {
    "reflect": Boundary.SYMMETRIC,
    "constant": Boundary.CONSTANT,
    "nearest": Boundary.EDGE,
    "mirror": Boundary.REFLECT,
    "wrap": Boundary.WRAP,
    "grid-mirror": Boundary.SYMMETRIC,
    "grid-constant": Boundary.CONSTANT,
    "grid-wrap": Boundary.WRAP,
}
_SCALARS = {int, float, str, bytes, type(None)}


class Arrays(NamedTuple):
    """What a filter's passes depend on, of its input and its output."""

    rank: int
    x_dtype: DType
    dtype: DType


def as_arrays(
    x: tuple[Shape, DType], output: Any, cval: Any, is_complex: bool = False
) -> tuple[Arrays, Any]:
    """Also `output`, if it is an array. `is_complex` says that the weights are."""
    shape, x_dtype, out = x[0], checked_dtype("input", x[1]), None
    if not isinstance(cval, int | float | complex):
        raise TypeError(f"cval must be one number; got {cval!r}.")
    if isinstance(cval, complex) and x_dtype.kind != "c":
        raise ValueError(
            f"Cannot provide a complex-valued cval when the input is real; got cval={cval}."
        )
    is_complex |= x_dtype.kind == "c"
    if output is None:
        return Arrays(len(shape), x_dtype, _as_complex(x_dtype) if is_complex else x_dtype), None
    if isinstance(output, type | np.dtype | str):
        dtype = checked_dtype("output", np.dtype(output))
        if is_complex and dtype.kind != "c" and not isinstance(output, str):
            warnings.warn("promoting specified output dtype to complex", stacklevel=4)
            dtype = _as_complex(dtype)
    else:
        out_shape, dtype = described("out", out := output)
        if out_shape != shape:
            raise RuntimeError(
                f"output shape not correct: it is {tuple(out_shape)}, and that of input is "
                f"{tuple(shape)}. Pass an array of that shape, or a dtype."
            )
    if is_complex and dtype.kind != "c":
        raise RuntimeError(f"output must have complex dtype, as the result does; got {dtype}.")
    return Arrays(len(shape), x_dtype, checked_dtype("output", dtype)), out


def _as_complex(dtype: DType) -> DType:
    return np.dtype(np.complex64) if is_half(dtype) else complex_dtype(dtype)


def checked_dtype(name: str, dtype: DType) -> DType:
    """The dtype in native byte order."""
    if name_of(dtype) not in CUDA_TYPES:
        raise RuntimeError(
            f"data type not supported: {name} has dtype {dtype}. Use a numeric dtype of at most "
            "double precision."
        )
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_key(value: Any) -> Hashable:
    """A number or a sequence of them, in a form that can key a cache."""
    if type(value) in _SCALARS:
        return math.nan if value != value else value  # NaN equals no other.
    if hasattr(value, "tolist"):
        return as_key(value.tolist())
    is_sequence = np.iterable(value) and not isinstance(value, str)
    return tuple(map(as_key, value)) if is_sequence else value


def each_axis(name: str, value: Any, count: int) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        return (value,) * count
    if len(value) != count:
        raise RuntimeError(
            f"sequence argument must have length equal to input rank, or to that of axes; got "
            f"{name}={value} for {count} axes. Give one value for all of them, or one for each."
        )
    return value


def filtered_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """The axes in their given order, which is that of the passes."""
    if axes is None:
        return tuple(range(rank))
    given = [operator.index(each) for each in (axes if type(axes) is tuple else (axes,))]
    for axis in given:
        if not -rank <= axis < rank:
            raise ValueError(f"specified axis: {axis} is out of range; input has {rank} axes.")
    if len({axis % rank for axis in given}) < len(given):
        raise ValueError(f"axes must be unique; got axes={axes} for an input of {rank} axes.")
    return tuple(axis % rank for axis in given)


def as_boundary(mode: Any) -> Boundary:
    if type(mode) is tuple:
        raise RuntimeError(f"A sequence of modes is not supported here; got mode={mode}.")
    if mode not in _BOUNDARIES:
        raise RuntimeError(
            f"boundary mode not supported; got mode={mode!r}. Use 'reflect', 'constant', "
            "'nearest', 'mirror' or 'wrap'."
        )
    return _BOUNDARIES[mode]


def first_sample(count: int, origin: Any, convolves: bool = False) -> int:
    """How far an output's first sample lies from it, under so many taps."""
    shift = as_count("origin", origin, None)
    least, most = -(count // 2), (count - 1) // 2
    if not least <= shift <= most:
        raise ValueError(
            f"Invalid origin; origin must satisfy {least} <= origin <= {most} for a filter of "
            f"length {count}; got origin={origin}."
        )
    return shift - most if convolves else least - shift
