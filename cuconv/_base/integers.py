"""Arithmetic on sizes."""

from collections.abc import Sequence


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def even_part(total: int, most: int) -> int:
    """The least size that cuts `total` into as few parts as `most` does."""
    return ceil_div(total, ceil_div(total, most))


def contiguous_strides(shape: Sequence[int], itemsize: int = 1) -> tuple[int, ...]:
    strides = [itemsize] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def power_of_two(least: int) -> int:
    """The least that is at least this."""
    return 1 << (least - 1).bit_length()
