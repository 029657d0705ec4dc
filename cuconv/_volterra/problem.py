"""States an evaluation's signals, and packs them as the structs of volterra/signals.cuh."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from cuconv._base.checks import as_count, check_choice
from cuconv._base.dtypes import (
    FLOAT64,
    DType,
    check_dtype,
    complex_dtype,
    is_exact,
    sum_dtype,
    transform_dtype,
)
from cuconv._base.spec import ArraySpec, Shape
from cuconv._planning.buckets import LARGEST_CONSTANT, bucket
from cuconv._runtime.structs import Struct, divisor, ints

_MEMBER_LIMIT = 2**31


class Problem(NamedTuple):
    """A series is wanted at so many `outputs` along `axis` of x, from the time `first` on."""

    x_shape: Shape
    x_dtype: DType
    axis: int
    first: int
    outputs: int
    dtype: DType
    in_double: bool = False  # Whether to work in double precision, whatever the dtypes are.

    @property
    def shape(self) -> Shape:
        return (*self.x_shape[: self.axis], self.outputs, *self.x_shape[self.axis + 1 :])

    @property
    def times(self) -> range:
        return range(self.first, self.first + self.outputs)

    def rounded(self) -> "Problem":
        """The problem at the size of its bucket, with all that a planner reads."""
        members, outputs = bucket(self.members, LARGEST_CONSTANT), bucket(self.outputs)
        return self._replace(x_shape=(members, outputs), axis=1, first=0, outputs=outputs)

    @property
    def members(self) -> int:
        return math.prod(n for axis, n in enumerate(self.x_shape) if axis != self.axis)

    @property
    def sum_dtype(self) -> DType:
        return self._working(self.dtype)

    @property
    def sample_dtype(self) -> DType:
        """Real samples stay real among complex sums."""
        return self._working(_float_dtype(self.x_dtype))

    def _working(self, dtype: DType) -> DType:
        return transform_dtype(dtype, FLOAT64) if self.in_double else sum_dtype(dtype)


def check_numbers(name: str, dtype: DType, *, on_gpu: bool) -> None:
    if dtype.kind == "O":
        raise TypeError(f"{name} has dtype object. Convert it to a numeric dtype.")
    check_dtype(name, dtype, on_gpu=on_gpu)


def as_axis(axis: Any, shape: Shape) -> int:
    number = as_count("axis", axis, least=None)
    if not -len(shape) <= number < len(shape):
        raise ValueError(f"axis={number} does not exist in x, which has shape {shape}.")
    return number % len(shape)


def output_bounds(
    mode: Any, modes: Collection[str], n: int, span: tuple[int, int]
) -> tuple[int, int]:
    """The range of times, for a signal of n samples and lags from minus `span[1]` to `span[0]`."""
    check_choice("mode", mode, modes)
    past, future = span
    if mode == "valid":
        return past, max(n - future, past)
    if mode == "full":
        return -future, n + past
    first = past // 2 if mode == "same" else 0
    return first, first + n


def state_problem(
    x_shape: Shape,
    x_dtype: DType,
    axis: int,
    times: tuple[int, int],
    is_complex: bool,
    on_gpu: bool,
) -> Problem:
    check_numbers("x", x_dtype, on_gpu=on_gpu)
    x_dtype = x_dtype.newbyteorder("=")
    (first, end), dtype = times, result_dtype(x_dtype, is_complex)
    problem = Problem(x_shape, x_dtype, axis, first, max(end - first, 0), dtype)
    if on_gpu and problem.members * (1 + problem.outputs // 64) >= _MEMBER_LIMIT:
        raise ValueError(
            f"x of shape {x_shape} has too many signals for one call. Split the batch."
        )
    return problem


def state_call(
    x: ArraySpec,
    mode: Any,
    modes: Collection[str],
    axis: int,
    span: tuple[int, int],
    is_complex: bool,
    on_gpu: bool,
) -> Problem:
    """The problem of a mode, for a series with this `span`."""
    axis = as_axis(axis, x.shape)
    times = output_bounds(mode, modes, x.shape[axis], span)
    return state_problem(x.shape, x.dtype, axis, times, is_complex, on_gpu)


def result_dtype(x_dtype: DType, is_complex: bool) -> DType:
    """The dtype of the result, where `is_complex` says whether the coefficients are."""
    dtype = _float_dtype(x_dtype)
    return complex_dtype(sum_dtype(dtype)) if is_complex else dtype


def _float_dtype(dtype: DType) -> DType:
    return FLOAT64 if is_exact(dtype) else dtype


def pack_signals(
    problem: Problem, span: tuple[int, int], x_strides: Shape, y_strides: Shape
) -> tuple[int, Struct]:
    """The rank of the batch and the `Signals` struct, from strides that count elements."""
    axis = problem.axis
    members = [
        (x_strides[other], y_strides[other], n)
        for other, n in reversed(list(enumerate(problem.x_shape)))
        if other != axis and n > 1
    ] or [(0, 0, 1)]
    return len(members), Struct(
        batch=[Struct(x_stride=x, y_stride=y, extent=divisor(n)) for x, y, n in members],
        n=problem.x_shape[axis],
        m=problem.outputs,
        first=problem.first,
        x_stride=x_strides[axis],
        y_stride=y_strides[axis],
        **ints(past=span[0], future=span[1]),
    )
