"""The launch of volterra/pack_series.cu, which makes a plan's coefficients of dense kernels."""

from collections.abc import Sequence

import numpy as np

from cuconv._base.integers import ceil_div
from cuconv._base.spec import Shape
from cuconv._primitives.gemm import MMA_STEP_WORDS
from cuconv._runtime.builder import Builder
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, ints
from cuconv._volterra.kernels import MAX_ORDER
from cuconv._volterra.nest import SHEET_COLUMNS, Nest
from cuconv._volterra.planner import Plan

_THREADS = SHEET_COLUMNS * MMA_STEP_WORDS
# The list in volterra/symmetrise.cuh.
_TYPES = [
    *["float64", "float32", "complex128", "complex64", "int64", "int32", "int16", "int8"],
    *["uint64", "uint32", "uint16", "uint8", "bool", "float16", "bfloat16"],
]


def pack_series(build: Builder, plan: Plan, kernels: Sequence[Buffer | None], band: int) -> Buffer:
    arrangement, total = plan.arrangement, plan.problem.sum_dtype
    if isinstance(arrangement, Nest):
        sheet_of_k_step = np.arange(len(arrangement.mma_steps), dtype=np.int32).repeat(
            arrangement.mma_steps
        )
        tables = list(map(Table.of, (arrangement.lasts, arrangement.sheets, sheet_of_k_step)))
    else:  # The kernel takes three tables, but reads only the first for generated code.
        tables = [Table.of(arrangement.factors())] * 3

    def described(kernel: Buffer | None) -> Struct:
        shape: Shape = ()
        strides, code = shape, -1
        if kernel and kernel.spec.size:
            shape = kernel.spec.shape
            strides = kernel.spec.strides
            code = _TYPES.index(kernel.spec.dtype.name)
        spare = [0] * (MAX_ORDER - len(shape))
        return Struct(strides=[*strides, *spare], **ints(shape=[*shape, *spare], type=code))

    orders, size = [*kernels, *[None] * (MAX_ORDER + 1 - len(kernels))], arrangement.size
    constants = Struct(orders=list(map(described, orders)), band=np.int32(band)), size
    depth, packed = arrangement.series.columns.shape[1] - 1, build.scratch(size * total.itemsize)
    kernel = Kernel.instance("volterra/pack_series.cu", total, depth, isinstance(arrangement, Nest))
    arrays = [each or packed for each in orders]  # The kernel never reads an absent order.
    build.launch(
        kernel, Grid(ceil_div(size, _THREADS), _THREADS), *arrays, packed, *tables, *constants
    )
    return packed
