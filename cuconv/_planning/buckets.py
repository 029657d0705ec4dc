"""Rounds lengths up into buckets, so that problems of similar sizes share one search."""

from collections.abc import Collection

from cuconv._base.integers import power_of_two
from cuconv._base.spec import VECTOR_BYTES, ArraySpec
from cuconv._base.symbolic import larger, one_step

LARGEST_EXACT = 64  # Tiles are of about this size, so a smaller length keeps its own plan.
LARGEST_CONSTANT = 16  # No tape follows a number up to this, and a batch this small is exact.
_SIGNIFICANT_BITS = 3
_LONGEST_FINE = 1024  # A coarse bucket rounds only a greater length to a power of two.


def rounded(number: int, largest_exact: int = LARGEST_EXACT) -> int:
    """The size at which a bucket is searched. A negative number keeps its sign."""
    if -largest_exact <= number <= largest_exact:
        return number
    shift = number.bit_length() - _SIGNIFICANT_BITS
    return number >> shift << shift if number < 0 else -(-number >> shift) << shift


bucket = one_step(rounded)


@one_step
def bucket_like(number: int, alignment: int, is_coarse: bool = False) -> int:
    """The bucket, less one if that is aligned and the number is not."""
    size = power_of_two(number) if is_coarse and number > _LONGEST_FINE else rounded(number)
    return size - (number % alignment != 0 and size % alignment == 0)


def in_buckets(
    spec: ArraySpec, batch: Collection[int], lengths: Collection[int], is_coarse: bool
) -> ArraySpec:
    """An array with these axes in buckets, whose layout and alignment are like those of `spec`."""
    itemsize, shape, steps = spec.dtype.itemsize, list(spec.shape), spec.steps
    alignment, end, new_end = VECTOR_BYTES // itemsize or 1, 1, 1
    moving = [axis for axis, n in enumerate(shape) if n > 1 and steps[axis]]
    for axis in batch:
        shape[axis] = bucket(shape[axis], LARGEST_CONSTANT)
    for axis in lengths:
        shape[axis] = bucket_like(shape[axis], alignment if steps[axis] == 1 else 1, is_coarse)
    strides = [0] * len(shape)
    for axis in sorted(moving, key=lambda axis: abs(steps[axis])):
        step = abs(steps[axis])
        new = new_end if step == end else bucket_like(step, alignment, is_coarse)
        if step > end and new <= new_end:  # A gap stays, so that two axes are not taken for one.
            new = larger(bucket(new_end), alignment) * 2 - int(step % alignment != 0)
        end, new_end = step * spec.shape[axis], new * shape[axis]
        strides[axis] = new * (itemsize if steps[axis] > 0 else -itemsize)
    return spec._replace(shape=tuple(shape), strides=tuple(strides))
