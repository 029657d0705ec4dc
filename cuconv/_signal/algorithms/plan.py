"""What all plans for signals have in common."""

from dataclasses import dataclass
from typing import ClassVar

from cuconv._signal.geometry import Geometry


@dataclass(frozen=True)
class SignalPlan:
    """A plan has no lengths of its own. It runs once for each `partition` of the outputs."""

    method: ClassVar[str] = "direct"
    is_local: ClassVar[bool] = True  # Whether each output is as accurate as its own window allows.
    is_cut_to_taps: ClassVar[bool] = False  # Whether it suits only the taps that it was made for.
    partition: tuple[int, ...]

    def scratch_bytes(self, geometry: Geometry) -> int:
        return 0
