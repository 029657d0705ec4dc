"""Turns dense kernels into the coefficients of their distinct terms, on the GPU or the host."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._planning.operands import Shape
from cuconv._primitives.gemm import SLICE_WORDS
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import by_value, struct
from cuconv._volterra.nest import SHEET_COLUMNS, Nest
from cuconv._volterra.planner import Plan
from cuconv._volterra.series import ONE, Codes, Series, lag_of

MAX_ORDER = 8
_THREADS = SHEET_COLUMNS * SLICE_WORDS
_HOST_BLOCK = 2**14  # Terms that are symmetrised at a time.
# The list in volterra/symmetrise.cuh.
_TYPES = [
    *["float64", "float32", "complex128", "complex64", "int64", "int32", "int16", "int8"],
    *["uint64", "uint32", "uint16", "uint8", "bool", "float16", "bfloat16"],
]
_KERNEL = struct(strides=(np.int64, (MAX_ORDER,)), shape=(np.int32, (MAX_ORDER,)), type=np.int32)
_KERNELS = struct(orders=(_KERNEL, (MAX_ORDER + 1,)), band=np.int32)


class Form(NamedTuple):
    """A kernel's array, without its values."""

    shape: Shape
    dtype: DType
    strides: Shape


def prepare_packing(
    device: Device, plan: Plan, forms: Sequence[Form | None], band: int
) -> Callable[[Sequence[Array | None]], Array]:
    """A function from the kernels to the coefficients that `plan` reads."""
    arrangement, total = plan.arrangement, plan.problem.sum_dtype
    if isinstance(arrangement, Nest):
        sheet_of_slice = np.arange(len(arrangement.slices), dtype=np.int32).repeat(
            arrangement.slices
        )
        host_tables = [arrangement.lasts, arrangement.sheets, sheet_of_slice]
    else:
        host_tables = [arrangement.factors()]
    # The kernel takes three tables. It reads only the first for a program, so that one repeats.
    tables = ([device.upload(table, wait=True) for table in host_tables] * 3)[:3]

    def described(form: Form | None) -> tuple[Any, ...]:
        if form is None or 0 in form.shape:
            return 0, 0, -1
        spare = (0,) * (MAX_ORDER - len(form.shape))
        return form.strides + spare, form.shape + spare, _TYPES.index(form.dtype.name)

    absent = [None] * (MAX_ORDER + 1 - len(forms))
    constants = by_value(_KERNELS, list(map(described, [*forms, *absent])), band)
    depth, size = arrangement.series.columns.shape[1] - 1, arrangement.size
    kernel = Kernel.instance("volterra/pack_series.cu", total, depth, isinstance(arrangement, Nest))
    grid = Grid(ceil_div(size, _THREADS), _THREADS)
    label = str(plan), size * total.itemsize
    launch = Launch(device, kernel, grid, (constants, np.int64(size)), *label)

    def pack(kernels: Sequence[Array | None]) -> Array:
        packed = device.empty((size,), total)
        # An absent kernel is never read, so any array will do in its place.
        launch(*[packed if k is None else k for k in (*kernels, *absent)], packed, *tables)
        return packed

    return pack


def symmetrise(
    series: Series, kernels: Sequence[NDArray[Any] | None], dtype: DType
) -> NDArray[Any]:
    """On the host: for each term, the sum of the elements at the distinct orderings of its lags."""
    factors = series.factors()
    orders = (factors != ONE).sum(axis=1)
    coefficients = np.zeros(len(factors), dtype)
    for order, kernel in enumerate(kernels):
        if kernel is None or not kernel.size:
            continue
        (all_terms,) = np.nonzero(orders == order)
        for terms in np.array_split(all_terms, ceil_div(len(all_terms), _HOST_BLOCK)):
            lags = lag_of(factors[terms, :order]).T[::-1].copy()
            while len(terms):
                inside = (lags < np.reshape(kernel.shape, (-1, 1))).all(axis=0)
                coefficients[terms[inside]] += kernel[tuple(lags[:, inside])].astype(dtype)
                more = (lags[:-1] < lags[1:]).any(axis=0)
                terms, lags = terms[more], _next_orderings(lags.compress(more, axis=1))
    return coefficients


def _next_orderings(lags: Codes) -> Codes:
    """`next_ordering` of volterra/symmetrise.cuh, on each column. All must have one."""
    order, count = lags.shape
    places, columns = np.arange(order)[:, None], np.arange(count)
    pivot = (places[:-1] * (lags[:-1] < lags[1:])).max(axis=0, initial=0)
    larger = (places * (lags > lags[pivot, columns])).max(axis=0, initial=0)
    lags[pivot, columns], lags[larger, columns] = lags[larger, columns], lags[pivot, columns]
    return np.take_along_axis(lags, np.where(places > pivot, order + pivot - places, places), 0)


def arrange(size: int, slots: NDArray[np.intp], values: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """A series' coefficients in their slots, with zeros between."""
    packed = np.zeros(size, dtype)
    with np.errstate(over="ignore"):
        packed[slots] = values
    return packed
