"""What plans need to know of the launches that screen a large transform's operands."""

from cuconv._runtime.device import Limits
from cuconv._signal.algorithms.cost import Work
from cuconv._signal.geometry import Geometry

FLAGS_BYTES = 8  # `RangeFlags` of signal/range_flags.cuh.


def flag_sizes(geometry: Geometry) -> tuple[int, int]:
    """The bytes of the flags of x and of h."""
    counts = geometry.distinct_signals().members, geometry.filters
    x_bytes, h_bytes = ((1 + count * geometry.is_guarded) * FLAGS_BYTES for count in counts)
    return x_bytes, h_bytes


def screening_work() -> Work:
    """On ordinary data."""
    return Work("spread", launches=1, traffic=0, arithmetic=0, elements=0, depth=0)


def can_screen(geometry: Geometry, limits: Limits) -> bool:
    """Whether signal/spread_non_finite.cu can count the samples that it may have to search."""
    return geometry.samples <= limits.max_blocks
