"""Checks the arguments of a sparse layer once, and states its problem."""

import math
from functools import lru_cache
from typing import NamedTuple

from cuconv._base.checks import COUNT_LIMIT
from cuconv._base.dtypes import DType, is_float
from cuconv._base.spec import ArraySpec, Shape

METHODS = ("auto", "fused", "staged")


class Problem(NamedTuple):
    """A checked call, apart from its rows."""

    kernel_shape: Shape
    in_channels: int
    out_channels: int
    dtype: DType
    flip: bool
    method: str
    tf32: bool


def check_rows(shape: Shape, inputs: int) -> None:
    if len(shape) != 2:
        raise ValueError(f"features must have shape (rows, channels); got {shape}.")
    if shape[0] != inputs:
        raise ValueError(
            f"features has {shape[0]} rows, but kmap was made for {inputs} input rows. Use the "
            "map of this cloud, or kmap.T for a transposed layer."
        )


@lru_cache(maxsize=1024)  # Each new cloud poses the same problems again.
def state_problem(
    in_channels: int,
    dtype: DType,
    weights: ArraySpec,
    bias: ArraySpec | None,
    kernel_shape: Shape | None,
    flip: bool,
    method: str,
    precision: str,
) -> Problem:
    """Raise if the arrays do not suit each other or the map. The options are known to be valid.

    With no `kernel_shape`, the map has one tap and suits a kernel of any rank.
    """
    dtype = dtype.newbyteorder("=")
    if not is_float(dtype):
        raise TypeError(
            f"features has dtype {dtype}. Convert it to float16, bfloat16, float32 or float64."
        )
    for name, spec in ("weights", weights), ("bias", bias):
        if spec and spec.dtype.newbyteorder("=") != dtype:
            raise TypeError(
                f"features has dtype {dtype}, but {name} has dtype {spec.dtype}. "
                "Convert one to the other."
            )

    shape = weights.shape
    kernel_shape = kernel_shape or (1,) * max(len(shape) - 2, 1)
    if shape[:-2] != kernel_shape:
        raise ValueError(
            f"weights has shape {shape}, but kmap was made for a kernel of shape {kernel_shape}. "
            "Lay weights out as (*kernel, in_channels, out_channels), or make another map."
        )
    if shape[-2] != in_channels:
        raise ValueError(
            f"features has {in_channels} channels, but weights of shape {shape} takes {shape[-2]}. "
            "Lay weights out as (*kernel, in_channels, out_channels)."
        )
    if bias and bias.shape != shape[-1:]:
        raise ValueError(
            f"bias has shape {bias.shape}, but weights of shape {shape} needs {shape[-1:]}, one "
            "value for each output channel."
        )
    if max(math.prod(shape[:-1]), shape[-1]) >= COUNT_LIMIT // 2:
        raise ValueError(
            f"weights has shape {shape}, but taps times input channels, and output channels, must "
            "each be fewer than 2^30."
        )
    return Problem(kernel_shape, in_channels, shape[-1], dtype, flip, method, precision == "tf32")
