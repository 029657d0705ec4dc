"""A separable filter as data: terms, each of which is a series of passes along single axes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import (
    FLOAT32,
    FLOAT64,
    DType,
    is_exact,
    keeps_digits,
    real_dtype,
    transform_dtype,
)
from cuconv._base.spec import HostArray
from cuconv._image.arguments import Arrays
from cuconv._runtime.memory import Table
from cuconv._runtime.structs import Struct

# A thread holds the samples of so many taps in registers. Transforms win from there on (H100).
_MOST_SHORT_TAPS = {FLOAT32: 65, FLOAT64: 49}
_WHOLE_FLOAT32 = 2**24  # float32 holds every integer up to this.
_MOST_HEADROOM = 3


class Symmetry(IntEnum):
    """The values are those of image/taps.cuh."""

    NONE = 0
    EVEN = 1
    ODD = 2
    BOX = 3
    IDENTITY = 4


class Line(NamedTuple):
    """``y[i] = sum_j taps[j] * x[i + first + j]``. An int stands for the taps of so long a mean."""

    axis: int
    taps: HostArray | int
    first: int
    boundary: Boundary


class Pass(NamedTuple):
    """A `Line` without the values of its taps, so that a new sigma needs no new program."""

    axis: int
    length: int
    first: int
    boundary: Boundary
    symmetry: Symmetry
    is_short: bool
    headroom: int  # Its sums may be so many bits larger than its samples.
    operand: int | None  # This indexes the filter's taps. A box has none.


Term: TypeAlias = tuple[Pass, ...]


@dataclass(frozen=True, eq=False)
class Form:
    """The sum of the terms, or with `is_magnitude` the root of the sum of their squares."""

    terms: tuple[Term, ...]
    is_magnitude: bool
    dtype: DType
    sum_dtype: DType
    fill: float | complex
    is_ordered: bool  # Whether the order of a term's passes changes more than rounding errors.


_form = lru_cache(maxsize=1024)(Form)  # Equal forms are one object, which is quick to hash.


class ShortTaps(Struct):
    """`Taps` of image/taps.cuh, which a kernel takes by value. The `host` ones are float64."""

    __slots__ = ("host",)

    def __init__(self, values: HostArray, host: HostArray) -> None:
        super().__init__(values=values)
        self.host = host


class Separable(NamedTuple):
    form: Form
    taps: tuple[ShortTaps | Table, ...]


def sum_dtype_of(*dtypes: DType) -> DType:
    """The real dtype in which samples of these dtypes are summed."""
    is_wide = any(real_dtype(d).itemsize > (2 if is_exact(d) else 4) for d in dtypes)
    return FLOAT64 if is_wide else FLOAT32


def separable(
    arrays: Arrays, terms: Sequence[Sequence[Line]], fill: Any, is_magnitude: bool = False
) -> Separable:
    lines = [line for term in terms for line in term]
    distinct = {id(each.taps): each.taps for each in lines if not isinstance(each.taps, int)}
    dtype, is_cut = _sum_dtype(arrays, lines), is_exact(arrays.dtype)
    fill = fill if any(line.boundary is Boundary.CONSTANT for line in lines) else 0.0

    def as_pass(line: Line) -> Pass:
        axis, taps, first, boundary = line
        if isinstance(taps, int):
            length, symmetry, headroom, operand = taps, Symmetry.BOX, taps.bit_length(), None
        else:
            length, symmetry, operand = len(taps), _symmetry(taps), list(distinct).index(id(taps))
            headroom = min(max(int(np.frexp(0.99 * abs(taps).sum())[1]), 0), _MOST_HEADROOM)
        is_short = length <= _MOST_SHORT_TAPS[dtype]
        return Pass(axis, length, first, boundary, symmetry, is_short, headroom, operand)

    def as_operand(taps: HostArray) -> ShortTaps | Table:
        on_host = outwards(taps, rounding_of(FLOAT64, len(taps))) if is_cut else taps
        if len(taps) > _MOST_SHORT_TAPS[dtype]:
            return Table.of(on_host)
        values = outwards(taps, rounding_of(dtype, len(taps))) if is_cut else taps
        return ShortTaps(values.astype(dtype), on_host)

    # Sums of integers wrap alike in any order, if a double holds them. Anything else is truncated.
    wraps = is_exact(arrays.x_dtype) and arrays.dtype.itemsize < 8
    is_ordered = is_cut and not (wraps and _are_whole(each.taps for each in lines))
    passes = tuple(tuple(map(as_pass, term)) for term in terms)
    form = _form(passes, is_magnitude, arrays.dtype, dtype, fill, is_ordered or fill != 0)
    return Separable(form, tuple(map(as_operand, distinct.values())))


def rounding_of(dtype: DType, terms: int = 0) -> float:
    """The relative error of a tap of this dtype, or that of a smoothing sum of so many terms.

    The partial sums average half of the whole, and each is rounded by half an eps.
    """
    if is_exact(dtype):
        return 0.0
    eps = float(np.finfo(transform_dtype(dtype)).eps)  # Halves are too coarse to allow for.
    return eps * (terms / 4 + 2 if terms else 1)


def outwards(taps: HostArray, error: float) -> HostArray:
    """Taps that are larger by this share, so that a truncated plateau keeps its level."""
    return taps if _are_whole([taps]) else taps * (1 + error)


def _are_whole(taps: Iterable[HostArray | int]) -> bool:
    return all(not isinstance(each, int) and (each == np.rint(each)).all() for each in taps)


def _symmetry(taps: HostArray) -> Symmetry:
    if len(taps) == 1:
        return Symmetry.NONE
    if (taps == taps[::-1]).all():
        return Symmetry.EVEN
    return Symmetry.ODD if (taps == -taps[::-1]).all() else Symmetry.NONE


def _sum_dtype(arrays: Arrays, lines: Sequence[Line]) -> DType:
    """float32 gives way where it would lose the taps, or the last digit of a sum of integers."""
    peak = 2 ** (8 * max(each.itemsize * is_exact(each) for each in arrays[1:]))
    for _, taps, *_ in lines:
        growth = taps if isinstance(taps, int) else abs(taps).sum()
        if is_exact(arrays.dtype) and peak * growth > _WHOLE_FLOAT32:
            return FLOAT64
        if not isinstance(taps, int) and taps.any() and not keeps_digits(taps, FLOAT32):
            return FLOAT64
    return sum_dtype_of(*arrays[1:])
