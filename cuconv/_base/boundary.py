"""How an axis continues past its ends."""

from enum import IntEnum


class Boundary(IntEnum):
    """The values are those of common/boundary.cuh."""

    ZERO = 0
    CONSTANT = 1
    WRAP = 2
    SYMMETRIC = 3
    REFLECT = 4
    EDGE = 5
    # Only resampling has the others, which are no copies of single samples.
    ANTISYMMETRIC = 6
    ANTIREFLECT = 7
    SMOOTH = 8
    LINE = 9

    @property
    def spelling(self) -> str:
        """As a template argument."""
        return f"cuconv::Boundary::k{self.name.title()}"
