"""A filter's coefficients. They are options of a call, so equal ones must be one object."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from cuconv._base.dtypes import DType, check_dtype, real_dtype, result_dtype
from cuconv._base.spec import HostArray, Shape
from cuconv._interop.exchange import fetched

KEPT_FILTERS = 256


class Cascade:
    """Sections of one order, as rows of `b` and of `a`, whose first column is all ones."""

    def __init__(self, b: HostArray, a: HostArray) -> None:
        self.b, self.a = b, a
        self.sections, self.order = len(b), len(b[0]) - 1
        self.has_feedback = bool((a[:, 1:] != 0).any())

    def __getitem__(self, sections: slice) -> "Cascade":
        return Cascade(self.b[sections], self.a[sections])

    @cached_property
    def _gains(self) -> HostArray:
        """Each section's final output for an input of ones. A pole at 1 has no finite one."""
        wide = np.result_type(self.b, np.longdouble)
        with np.errstate(all="ignore"):
            return np.cumprod(self.b.sum(1, wide) / self.a.sum(1, wide)).reshape(-1, 1)

    @property
    def gain(self) -> HostArray:
        with np.errstate(over="ignore"):
            return self._gains[-1:, 0].astype(self.b.dtype)

    @cached_property
    def steady(self) -> HostArray:
        """The state that an input of ones ends in."""
        with np.errstate(all="ignore"):
            terms = self.b * np.vstack([[1], self._gains[:-1]]) - self.a * self._gains
            return np.cumsum(terms[:, :0:-1], axis=1)[:, ::-1].astype(self.b.dtype)


class Coefficients:
    """A checked `(b, a)` or `sos`. Its hash is its identity."""

    def __init__(self, *arrays: HostArray) -> None:
        self.arrays = arrays
        self.is_sos, self.dtype = len(arrays) == 1, result_dtype(arrays[0].dtype, arrays[-1].dtype)
        if self.is_sos:
            sos = _checked_sos(*arrays)
            self.b, self.a = sos[:, :3], sos[:, 3:]
        else:
            self.b, self.a = _checked_vector("b", arrays[0]), _checked_vector("a", arrays[1])
            if self.a[0, 0] == 0:
                raise ValueError(
                    f"filter coefficient a[0] == 0 is not supported; got a={self.a[0]}. Drop the "
                    "zeros at the start of a."
                )
        self.order: int = max(self.b.shape[1], self.a.shape[1]) - 1
        self._cascades: dict[DType, Cascade] = {}

    @property
    def default_padlen(self) -> int:
        """SciPy pads by three times the taps of the whole filter."""
        if not self.is_sos:
            return 3 * (self.order + 1)
        first_order = min(np.count_nonzero(each[:, 2] == 0) for each in (self.b, self.a))
        return 3 * (2 * len(self.b) + 1 - int(first_order))

    def cascade(self, dtype: DType) -> Cascade:
        """For samples of this dtype. Real coefficients stay real on complex samples."""
        if dtype not in self._cascades:
            own = dtype if self.dtype.kind == "c" else real_dtype(dtype)
            b, a = np.zeros((2, len(self.b), self.order + 1), own)
            b[:, : self.b.shape[1]], a[:, : self.a.shape[1]] = self.b, self.a
            with np.errstate(all="ignore"):
                self._cascades.setdefault(dtype, Cascade(b / a[:, :1], a / a[:, :1]))
        return self._cascades[dtype]


def _checked_vector(name: str, vector: HostArray) -> HostArray:
    check_dtype(name, vector.dtype, on_gpu=False)
    if vector.ndim > 1 or not vector.size:
        raise ValueError(
            f"Parameter {name} is not a non-empty 1d array, since {name}.shape={vector.shape}."
        )
    return vector.reshape(1, -1)


def _checked_sos(sos: HostArray) -> HostArray:
    check_dtype("sos", sos.dtype, on_gpu=False)
    if sos.ndim > 2:
        raise ValueError(f"sos array must be 2D; got shape {sos.shape}.")
    if sos.shape[-1:] != (6,) or not sos.size:
        raise ValueError(f"sos array must be shape (n_sections, 6); got shape {sos.shape}.")
    if ((sos := sos.reshape(-1, 6))[:, 3] != 1).any():
        raise ValueError(
            f"sos[:, 3] should be all ones; got {sos[:, 3]}. Divide each section by its a0."
        )
    return sos


def as_coefficients(**values: Any) -> tuple[Coefficients, Any]:
    """The coefficients, and one of the values that is on a GPU, since the call then runs there."""
    arrays, on_gpu = fetched(**values)
    if arrays[0].dtype.hasobject or arrays[-1].dtype.hasobject:
        return Coefficients(*map(np.copy, arrays)), on_gpu
    return _interned(*[(each.shape, each.dtype, each.tobytes()) for each in arrays]), on_gpu


@lru_cache(KEPT_FILTERS)
def _interned(*arrays: tuple[Shape, DType, bytes]) -> Coefficients:
    return Coefficients(*(np.ndarray(*each) for each in arrays))
