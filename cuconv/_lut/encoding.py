"""How an operand's value becomes a row or a column of the table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.checks import check_choice
from cuconv._base.dtypes import FLOAT32, FLOAT64, DType, is_exact

ENCODINGS = ("twos_complement", "unsigned", "offset", "sign_magnitude")
_DEFAULTS = {"int8": "twos_complement", "uint8": "unsigned"}


class Encoding(NamedTuple):
    name: str
    side: int  # The table has this many rows and columns.

    @property
    def by_magnitude(self) -> bool:
        return self.name == "sign_magnitude"

    @property
    def least(self) -> int:
        return {"unsigned": 0, "sign_magnitude": 1 - self.side}.get(self.name, -self.side // 2)

    @property
    def greatest(self) -> int:
        return self.side - 1 + (0 if self.by_magnitude else self.least)

    @property
    def first_code(self) -> int:
        """The code of the least value or magnitude. The other codes follow, modulo the side."""
        return self.side // 2 if self.name == "twos_complement" else 0

    def in_order(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """A table's rows from the least value on, or from a magnitude of 0, whose entries are 0."""
        rows = np.roll(rows, -self.first_code, axis=0)
        rows[0] *= not self.by_magnitude
        return rows

    def quantise(self, operand: NDArray[Any], inv_scale: Any) -> NDArray[np.int32]:
        """Each element's value, less the least."""
        if is_exact(operand.dtype):
            held = np.iinfo(operand.dtype)
            values = operand.clip(max(self.least, held.min), min(self.greatest, held.max))
        else:
            dtype = product_dtype(operand.dtype)
            steps = np.nan_to_num(operand.astype(dtype) * np.asarray(inv_scale, dtype))
            fractions, values = np.modf(steps.clip(self.least, self.greatest))
            values += np.trunc(2 * fractions)  # Halves go away from zero.
        places: NDArray[np.int32] = values.astype(np.int32, order="C") - self.least
        return places


def product_dtype(dtype: DType) -> DType:
    """The dtype in which a float operand is scaled."""
    return FLOAT64 if dtype.itemsize == 8 else FLOAT32


def as_names(encoding: Any) -> tuple[str, str]:
    """The encodings of x and of the weights, from one name or a pair."""
    is_pair = isinstance(encoding, tuple | list) and len(encoding) == 2
    x_name, weight_name = encoding if is_pair else (encoding, encoding)
    check_choice("encoding", x_name, ENCODINGS)
    check_choice("encoding", weight_name, ENCODINGS)
    return x_name, weight_name


def default_name(name: str, dtype: DType) -> str:
    if dtype.name not in _DEFAULTS:
        raise ValueError(
            f"{name} has dtype {dtype}, so it needs an encoding; only int8 and uint8 have a "
            f"default. Pass one of {', '.join(map(repr, ENCODINGS))}."
        )
    return _DEFAULTS[dtype.name]
