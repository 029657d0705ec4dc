"""Checks a filter's arguments, and states the problem in one form for every function.

SciPy's tests match the text of some of its errors, and the messages here contain that text.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.checks import check_axis
from cuconv._base.dtypes import (
    FLOAT32,
    FLOAT64,
    DType,
    check_dtype,
    is_exact,
    is_half,
    result_dtype,
)
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape, with_length
from cuconv._iir.coefficients import Cascade, Coefficients


class Padding(IntEnum):
    """The values are those of iir/rows.cuh."""

    ODD = 0
    EVEN = 1
    CONSTANT = 2


class Problem(NamedTuple):
    """The method is "forward", or one of `filtfilt`'s. Every `step`-th output is kept."""

    cascade: Cascade
    axis: int
    dtype: DType
    method: str = "forward"
    step: int = 1
    edge: int = 0
    padding: Padding = Padding.ODD
    irlen: int | None = None
    state_shape: Shape | None = None

    def outputs(self, x: ArraySpec) -> tuple[ArraySpec, ...]:
        """y, and then any final state."""
        y = with_length(x.shape, self.axis, ceil_div(x.shape[self.axis], self.step))
        shapes = (y, self.state_shape) if self.state_shape else (y,)
        return tuple(ArraySpec.dense(shape, self.dtype) for shape in shapes)


def filtered_axis(x: ArraySpec, axis: int, on_gpu: bool) -> int:
    check_dtype("x", x.dtype, on_gpu=on_gpu)
    if not x.shape:
        raise ValueError("x must be at least 1-D; got a scalar.")
    return check_axis(axis, x.shape)


def _state(
    x: ArraySpec, zi: ArraySpec | None, on_gpu: bool, coefficients: Coefficients, axis: int
) -> Problem:
    axis, dtype = filtered_axis(x, axis, on_gpu), result_dtype(x.dtype, coefficients.dtype)
    check_dtype("the filter", coefficients.dtype, on_gpu=on_gpu)
    if zi:
        check_dtype("zi", zi.dtype, on_gpu=on_gpu)
        dtype = result_dtype(dtype, zi.dtype)
    dtype = FLOAT64 if is_exact(dtype) else FLOAT32 if is_half(dtype) else dtype
    return Problem(coefficients.cascade(dtype), axis, dtype)


def state_forward(
    x: ArraySpec, zi: ArraySpec | None, on_gpu: bool, coefficients: Coefficients, axis: int
) -> Problem:
    """That of `lfilter` and `sosfilt`."""
    problem = _state(x, zi, on_gpu, coefficients, axis)
    dtypes = x.dtype, coefficients.dtype, (zi or x).dtype
    if coefficients.a.size == 1 and is_exact(result_dtype(result_dtype(*dtypes[:2]), dtypes[2])):
        raise NotImplementedError(
            f"Parameter's dtypes produced an integer result; got x of {x.dtype} and coefficients "
            f"of {coefficients.dtype}. Pass a=1.0, or use convolve for exact sums."
        )
    if zi is None:
        return problem
    shape = with_length(x.shape, problem.axis, coefficients.order)
    if coefficients.is_sos:
        if zi.shape != (shape := (problem.cascade.sections, *shape)):
            raise ValueError(
                f"Invalid zi shape. With axis={axis}, an input with shape {x.shape}, and an sos "
                f"array with {shape[0]} sections, zi must have shape {shape}, got {zi.shape}."
            )
    elif len(zi.shape) != len(shape) or not all(
        given == wanted or (given == 1 and index != problem.axis)
        for index, (given, wanted) in enumerate(zip(zi.shape, shape, strict=True))
    ):
        raise ValueError(
            f"Unexpected shape for zi: expected {shape}, found {zi.shape}. Any axis but the "
            "filtered one may also have length 1."
        )
    return problem._replace(state_shape=shape)


def as_padding(padtype: Any) -> Padding | None:
    if padtype not in ("even", "odd", "constant", None):
        raise ValueError(
            f"Unknown value {padtype!r} given to padtype. padtype must be 'even', 'odd', "
            "'constant', or None."
        )
    return padtype and Padding[padtype.upper()]


def state_padded(
    x: ArraySpec,
    zi: None,
    on_gpu: bool,
    coefficients: Coefficients,
    axis: int,
    padding: Padding | None = Padding.ODD,
    padlen: int | None = None,
) -> Problem:
    """That of `filtfilt` and `sosfiltfilt`."""
    problem = _state(x, zi, on_gpu, coefficients, axis)
    edge = 0 if padding is None else coefficients.default_padlen if padlen is None else padlen
    if x.shape[problem.axis] <= edge:
        raise ValueError(
            f"The length of the input vector x must be greater than padlen, which is {edge}. "
            f"x has shape {x.shape}, and axis is {axis}. Pass a smaller padlen."
        )
    if not (a := problem.cascade.a).sum(axis=1, dtype=np.result_type(a, np.longdouble)).all():
        raise np.linalg.LinAlgError(
            "Singular matrix: the filter has a pole at 1, and so no steady state to begin from; "
            f"got a={a.squeeze().tolist()}. Use lfilter or sosfilt in each direction."
        )
    return problem._replace(method="pad", edge=max(edge, 0), padding=padding or Padding.ODD)


def state_gust(
    x: ArraySpec, zi: None, on_gpu: bool, coefficients: Coefficients, axis: int, irlen: int | None
) -> Problem:
    return _state(x, zi, on_gpu, coefficients, axis)._replace(method="gust", irlen=irlen)
