"""`Activation`, the function that a layer may apply to its results."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.dtypes import DType, is_exact
from cuconv._base.lazy import load
from cuconv._base.spec import HostArray

_PLAIN = "relu", "silu", "gelu"


class Activation(NamedTuple):
    name: str = "identity"
    slope: float = 0.0

    def __bool__(self) -> bool:
        return self.name != "identity"

    @property
    def spelling(self) -> str:
        """As a template argument, of `Activation` in common/epilogue.cuh."""
        return f"cuconv::Activation::k{self.name.title().replace('_', '')}"

    def check(self, dtype: DType) -> None:
        if self and (is_exact(dtype) or dtype.kind == "c"):
            raise TypeError(
                f"activation={self.name!r} needs real floats, but x has dtype {dtype}. Convert the "
                "operands, or apply it to the result yourself."
            )

    def on_host(self, sums: HostArray) -> HostArray:
        results: HostArray = sums
        if self.name == "silu":
            results = sums * load("scipy.special").expit(sums)
        elif self.name == "gelu":
            results = sums * load("scipy.special").ndtr(sums)
        elif self:
            results = np.where(sums < 0, 0 if self.name == "relu" else self.slope * sums, sums)
        return results


IDENTITY = Activation()


def as_activation(value: Any) -> Activation:
    match value:
        case None:
            return IDENTITY
        case Activation():
            return value
        case str() if value in _PLAIN:
            return Activation(value)
        case ["leaky_relu", Real() as slope] if math.isfinite(slope):
            return Activation("leaky_relu", float(slope))
    raise ValueError(
        f"activation must be None, {', '.join(map(repr, _PLAIN))} or ('leaky_relu', slope) with a "
        f"finite slope; got activation={value!r}."
    )
