"""Small steps on buffers of shape `(outer, n, inner)`, whose rows lie along the middle axis."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.spec import ArraySpec
from cuconv._iir.problem import Padding
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct
from cuconv._signal.op import CONVOLUTION
from cuconv._signal.problem import Channel, Function, state_problem

_COLUMNS_A_THREAD = 64  # A matrix with more gets a warp for each output.
_SUMMED_BY_SCIPY = Channel((), "full")  # This asks for local accuracy at every size.


class PaddedRows(NamedTuple):
    """Rows that go on for `edge` samples past each end."""

    rows: Buffer
    edge: int = 0
    padding: Padding = Padding.ODD

    @property
    def length(self) -> int:
        return length_of(self.rows) + 2 * self.edge

    @property
    def struct(self) -> Struct:
        return Struct(rows=struct_of(self.rows), edge=self.edge, padding=np.int32(self.padding))


class Target(NamedTuple):
    """Rows that keep every `step`-th output from `first` on."""

    rows: Buffer
    first: int = 0
    step: int = 1


def length_of(rows: Buffer) -> int:
    return rows.spec.shape[1]


def struct_of(rows: Buffer) -> Struct:
    """`Rows` of iir/rows.cuh."""
    outer, n, inner = rows.spec.shape
    strides = zip(("outer_stride", "stride", "inner_stride"), rows.spec.steps, strict=True)
    return Struct(count=outer * inner, inner=inner, n=n, **dict(strides))


def like(rows: Buffer, n: int, dtype: DType | None = None) -> ArraySpec:
    """As many rows, dense and of n samples."""
    outer, _, inner = rows.spec.shape
    return ArraySpec.dense((outer, n, inner), dtype or rows.spec.dtype)


def stretch(rows: Buffer, first: int, count: int, step: int = 1, axis: int = 1) -> Buffer:
    shape, strides = list(rows.spec.shape), list(rows.spec.strides)
    shape[axis], strides[axis] = count, step * strides[axis]
    return rows.shifted(first * rows.spec.strides[axis], tuple(shape), tuple(strides))


def reverse(rows: Buffer) -> Buffer:
    return rows.flipped([1])


def pad(build: Builder, source: PaddedRows, y: Buffer, first: int = 0) -> None:
    """Fill y with the padded rows' samples from `first` on."""
    kernel = Kernel.instance("iir/pad_rows.cu", source.rows.spec.dtype, y.spec.dtype)
    arguments = source.rows, y, source.struct, struct_of(y), first
    build.launch(kernel, Grid.of_items(y.spec.size), *arguments)


def add(build: Builder, x: Buffer, y: Buffer) -> None:
    kernel = Kernel.instance("iir/add_rows.cu", y.spec.dtype)
    build.launch(kernel, Grid.of_items(y.spec.size), x, y, struct_of(x), struct_of(y))


def apply_matrix(build: Builder, matrix: Table, x: Buffer, y: Buffer, adds: bool = False) -> None:
    """y gets the product of the matrix with each row of x. It may be shorter than that."""
    group = WARP if length_of(x) > _COLUMNS_A_THREAD else 1
    dtypes = matrix.spec.dtype, x.spec.dtype, y.spec.dtype
    kernel = Kernel.instance("iir/apply_matrix.cu", *dtypes, group)
    arguments = matrix, x, y, struct_of(x), struct_of(y), adds
    build.launch(kernel, Grid.of_items(group * y.spec.size), *arguments)


def convolve(
    build: Builder,
    x: Buffer,
    taps: Table,
    y: Buffer,
    first: int = 0,
    method: str = "auto",
    boundary: str = "fill",
    fill: Any = 0,
) -> None:
    """Fill y with the full convolution's outputs from `first` on. The rows may have more axes."""
    lag = first - (len(taps) - 1)
    lags = ((lag, lag + y.spec.shape[-2]),)
    options = "full", method, (-2,), boundary, fill, lags, _SUMMED_BY_SCIPY
    problem = state_problem(x.spec, taps.spec, True, Function.CONVOLVE, *options)
    CONVOLUTION.bind(build, replace(problem, dtype=y.spec.dtype), x, taps, y)
