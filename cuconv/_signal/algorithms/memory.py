"""How much scratch a large transform may take, and the partitions that keep it to that."""

import math
from collections.abc import Callable, Sequence

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div, round_up
from cuconv._runtime.device import Limits
from cuconv._signal.geometry import Geometry

# A call peaks at the larger of these, its output included. cupyx's `fftconvolve` peaks at 6.7 to 7
# times the full convolution (rows S02 and S12), and the aim is half of that.
ALLOWANCE_BYTES = 256 << 20
FULL_RESULTS = 3.25
# Scratch never takes more of the GPU than this, if partitions can help it.
MEMORY_FRACTION = 1 / 16
_USEFUL_CUT = 0.9  # A cut that leaves more of the scratch than this is not worth its launches.


def scratch_budget(geometry: Geometry, dtype: DType, limits: Limits) -> int:
    """The bytes of scratch that a plan may take for transforms of `dtype`."""
    full = geometry.members * math.prod(axis.n + axis.k - 1 for axis in geometry.axes)
    peak = max(ALLOWANCE_BYTES, FULL_RESULTS * full * dtype.itemsize)
    output = math.prod(geometry.shape) * geometry.y_dtype.itemsize
    return int(min(max(peak - output, peak / 2), limits.memory_bytes * MEMORY_FRACTION))


def least_budget(limits: Limits) -> float:
    return min(ALLOWANCE_BYTES / 2, limits.memory_bytes * MEMORY_FRACTION)


def spare_bytes(geometry: Geometry, limits: Limits) -> float:
    """The GPU's memory less the call's arrays. Broadcast arrays may seem to leave none."""
    samples = geometry.distinct_signals().members * math.prod(axis.n for axis in geometry.axes)
    taken = (
        samples * geometry.x_dtype.itemsize + math.prod(geometry.shape) * geometry.y_dtype.itemsize
    )
    taken += geometry.filters * geometry.taps * geometry.h_dtype.itemsize
    return max(limits.memory_bytes - taken, limits.memory_bytes * MEMORY_FRACTION)


def fit_partition(
    geometry: Geometry,
    partition: tuple[int, ...],
    units: Sequence[int],
    scratch_bytes: Callable[[Geometry], int],
    budget: int,
) -> tuple[int, ...]:
    """`partition`, halved until its scratch is within the budget or no cut helps.

    The convolved axes are cut at multiples of their `units`, and only after the batch.
    """
    rank = len(geometry.batch)
    units = [1] * rank + list(units)
    size = scratch_bytes(geometry.partition(partition))
    while size > budget:
        divisible = [axis for axis, unit in enumerate(units) if partition[axis] > unit]
        for axis in sorted(divisible, key=lambda a: (min(a, rank), -partition[a] / units[a])):
            half = round_up(ceil_div(partition[axis], 2), units[axis])
            smaller = (*partition[:axis], half, *partition[axis + 1 :])
            if (left := scratch_bytes(geometry.partition(smaller))) < _USEFUL_CUT * size:
                partition, size = smaller, left
                break
        else:
            break
    return partition
