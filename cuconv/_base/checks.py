"""Checks of arguments that several public functions take.

SciPy's tests, and so some of its users, match the text of its errors. Where they do, the message
here contains that text.
"""

import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from cuconv._base.spec import ArraySpec

COUNT_LIMIT = 2**31  # Kernels hold options and channel counts in 32 bits.

PerAxis: TypeAlias = int | Sequence[int]

_INT, _LITERALS = {int}, {int, str, type(None)}


def are_literals(values: Collection[object]) -> bool:
    """Whether these can key a cache before they are checked. 1.0 cannot, since it equals 1."""
    if _LITERALS.issuperset(map(type, values)):
        return True
    for value in values:
        if type(value) not in _LITERALS and not (
            type(value) is tuple and _INT.issuperset(map(type, value))
        ):
            return False
    return True


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        *others, last = map(repr, choices)
        raise ValueError(
            f"acceptable {name} flags are {', '.join(others)}, or {last}; got {name}={value!r}."
        )


def as_count(name: str, value: Any, least: int | None = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an int; got {value!r}.") from None
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}; got {number}.")
    return number


def as_integers(name: str, value: Any, least: int, depth: int = 1) -> Any:
    """An int, or sequences of them nested up to `depth` deep, as ints and tuples."""
    if type(value) is int and least <= value < COUNT_LIMIT:  # Saves a small call microseconds.
        return value

    def convert(item: Any, levels: int) -> Any:
        if levels and np.iterable(item) and not isinstance(item, str):
            return tuple([convert(each, levels - 1) for each in item])
        try:
            number = operator.index(item)
        except TypeError:
            forms = "an int" + ("", ", or one int an axis", ", or one int or pair an axis")[depth]
            raise TypeError(f"{name} must be {forms}; got {name}={value!r}.") from None
        if not least <= number < COUNT_LIMIT:
            raise ValueError(f"{name} must be at least {least} and below 2^31; got {value!r}.")
        return number

    return convert(value, depth)


def per_axis(name: str, value: Any, rank: int, shapes: str) -> tuple[Any, ...]:
    """What `as_integers` gave, with one item for each axis. `shapes` goes into the message."""
    if not isinstance(value, tuple):
        return (value,) * rank
    if len(value) not in (1, rank):  # PyTorch repeats a single item.
        raise ValueError(
            f"{name}={value} has {len(value)} items for {rank} spatial axes; {shapes}. "
            "Give one for all axes, or one for each."
        )
    return value * (rank // len(value))


def check_axis(axis: Any, shape: tuple[int, ...]) -> int:
    """The axis, counted from the front. Like NumPy's, the error is an IndexError as well."""
    if not -len(shape) <= operator.index(axis) < len(shape):
        raise np.exceptions.AxisError(axis, len(shape), f"x has shape {shape}")
    return operator.index(axis) % len(shape)


def as_axes(axes: Any) -> tuple[int, ...]:
    """An int or an iterable of ints as a tuple."""
    try:
        return tuple(map(operator.index, axes if np.iterable(axes) else (axes,)))
    except TypeError:
        raise ValueError(
            f"axes must be a scalar or iterable of integers; got axes={axes!r}."
        ) from None


def check_axes(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    """The axes counted from the front, in ascending order."""
    if not axes:
        raise ValueError("when provided, axes cannot be empty. Use axes=None for every axis.")
    if not all(-ndim <= axis < ndim for axis in axes):
        raise ValueError(
            f"axes exceeds dimensionality of input; got axes={axes} for {ndim}-D arrays."
        )
    distinct = sorted({axis % ndim for axis in axes})
    if len(distinct) < len(axes):
        raise ValueError(f"all axes must be unique; got axes={axes} for {ndim}-D arrays.")
    return tuple(distinct)


def check_out(out: ArraySpec, result: ArraySpec) -> None:
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {result.shape}.")
    if out.dtype.newbyteorder("=") != result.dtype:
        raise ValueError(f"out has dtype {out.dtype}, but the result has dtype {result.dtype}.")
    if out.size and any(n > 1 and not step for n, step in zip(out.shape, out.strides, strict=True)):
        raise ValueError(
            f"out is a broadcast view (strides {out.strides}), so its elements share memory. "
            "Pass a copy of it."
        )
