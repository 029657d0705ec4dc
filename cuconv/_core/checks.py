"""Checks of arguments that several public functions take.

SciPy's tests, and so some of its users, match the text of its errors. Where they do, the message
here contains that text.
"""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np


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
