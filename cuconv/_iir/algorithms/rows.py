"""Small steps on buffers of shape `(outer, n, inner)`, whose rows lie along the middle axis."""

from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.spec import ArraySpec
from cuconv._iir.problem import Padding
from cuconv._primitives.rows import struct_of
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct
from cuconv._signal.sums import Sums

_COLUMNS_A_THREAD = 64  # A matrix with more gets a warp for each output.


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


def like(rows: Buffer, n: int, dtype: DType | None = None) -> ArraySpec:
    """As many rows, dense and of n samples."""
    outer, _, inner = rows.spec.shape
    return ArraySpec.dense((outer, n, inner), dtype or rows.spec.dtype)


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
    boundary: Boundary = Boundary.ZERO,
    fill: Any = 0,
) -> None:
    """Fill y with the full convolution's outputs from `first` on. The rows may have more axes."""
    origins = {len(y.spec.shape) - 2: first - (len(taps) - 1)}
    Sums(x, taps, origins, boundary, fill, method=method).bind(build, y)
