"""Rounds lengths up into buckets, so that problems of similar sizes share one search."""

LARGEST_EXACT = 64  # Tiles are of about this size, so a smaller length keeps its own plan.
_SIGNIFICANT_BITS = 3


def bucket(number: int) -> int:
    """The size at which a bucket is searched. A negative number keeps its sign."""
    if -LARGEST_EXACT <= number <= LARGEST_EXACT:
        return number
    shift = number.bit_length() - _SIGNIFICANT_BITS
    return number >> shift << shift if number < 0 else -(-number >> shift) << shift
