"""What plans need to know of signal/spread_non_finite.cu, which ends every large transform."""

from cuconv._core.device import Limits
from cuconv._signal.geometry import Geometry
from cuconv._signal.plan.cost import Work


def spreading_work() -> Work:
    """On clean data."""
    return Work("spread", launches=1, traffic=0, arithmetic=0, elements=0, depth=0)


def can_spread(geometry: Geometry, limits: Limits) -> bool:
    """Whether the kernel can count the samples that it may have to search."""
    return geometry.samples <= limits.max_blocks
