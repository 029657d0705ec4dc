"""The basis in which the scan joins states, and its weights and transition matrices in that basis.

In SciPy's coordinates a narrow filter's powers have entries of 1e6 and more, whose products cancel.
Its lattice form (Gray and Markel, 1973) has states whose free responses are orthogonal, so there a
rounding error in a state is no larger in the output. Everything here is computed to many digits and
rounded once, since an error in a power of an integrator or a resonator would never die away.
"""

import decimal
import itertools
from decimal import Decimal
from typing import Any

import numpy as np

from cuconv._base.dtypes import DType, real_dtype, wide_dtype
from cuconv._base.integers import round_up
from cuconv._base.spec import VECTOR_BYTES, HostArray
from cuconv._iir.coefficients import Cascade

POWERS = 46  # These serve rows of up to 2^41 samples.
_DIGITS, _POWER_DIGITS = 100, 38
_NEGLIGIBLE, _LEAST_MARGIN = Decimal("1e-100"), Decimal("1e-80")


class _Complex:
    """A complex number of two `Decimal`s. The other operand may be any number with `real`."""

    __slots__ = ("imag", "real")

    def __init__(self, real: Decimal, imag: Decimal) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: Any) -> "_Complex":
        return _Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> "_Complex":
        return _Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Any) -> "_Complex":
        real = self.real * other.real - self.imag * other.imag
        return _Complex(real, self.real * other.imag + self.imag * other.real)

    def __abs__(self) -> Decimal:
        """The larger part, which is what must fit a float."""
        return max(abs(self.real), abs(self.imag))

    def __complex__(self) -> complex:
        return complex(self.real, self.imag)

    def conjugate(self) -> "_Complex":
        return _Complex(self.real, -self.imag)


def _exact(array: HostArray) -> HostArray:
    def convert(number: Any) -> Any:
        real = Decimal(number.real)
        return _Complex(real, Decimal(number.imag)) if array.dtype.kind == "c" else real

    return np.array([convert(each) for each in array.ravel().tolist()]).reshape(array.shape)


def scan_tables(cascade: Cascade, chunk: int) -> tuple[HostArray, HostArray]:
    """The states that an impulse leaves after each of `chunk` samples, and the scan's matrices.

    Those are `StateMatrix`es of iir/cascade.cuh: the basis, and transitions over 1, 2, 4...
    samples. They end before the first that is negligible, or that the dtype would hold as zeros.
    """
    order, dtype = cascade.order, cascade.b.dtype
    size = cascade.sections * order
    fields: Any = {
        "names": ["entries", "scale"],
        "formats": [(dtype, (size, size)), real_dtype(dtype)],
    }
    fields["itemsize"] = round_up(np.dtype(fields).itemsize, VECTOR_BYTES)
    table = np.zeros(1 + POWERS, fields)
    table["scale"] = 1
    if not (np.isfinite(cascade.b).all() and np.isfinite(cascade.a).all()):
        table["entries"] = np.nan
        return np.full((chunk, size), np.nan, dtype), table

    with decimal.localcontext(decimal.Context(_DIGITS, Emax=decimal.MAX_EMAX)) as context:
        b, a, basis = _exact(cascade.b), _exact(cascade.a), table["entries"][0]
        for section, start in enumerate(range(0, size, order)):
            basis[start : start + order, start : start + order] = _lattice_basis(a[section], dtype)
        power, state = _one_step(b, a, _exact(basis))
        context.prec = _POWER_DIGITS
        states = itertools.accumulate(range(chunk - 1), lambda z, _: power @ z, initial=state)
        with np.errstate(over="ignore"):
            responses = np.array(list(states)).astype(wide_dtype(dtype)).astype(dtype)
        negligible = max(_NEGLIGIBLE, Decimal(float(np.finfo(dtype).tiny)))
        for index in range(1, len(table)):
            if (peak := abs(power).max()) < negligible:
                return responses, table[:index]
            table[index] = _rounded(power, peak, dtype)
            power = power @ power
    return responses, table


def _lattice_basis(a: HostArray, dtype: DType) -> HostArray:
    """Its columns are the backward polynomials of the Schur-Cohn recursion.

    That needs every pole inside the unit circle, so they are first shrunk as little as will do.
    """
    exponents = np.arange(len(a)).astype(object)
    for bits in itertools.count(-64, 4):
        shrunk = (1 + Decimal(2) ** bits) ** -exponents
        polynomial, margin = a * shrunk, Decimal(1)
        basis = np.zeros((len(a) - 1, len(a) - 1), dtype)
        for degree in reversed(range(len(basis))):
            reflection = polynomial[-1]
            rest = 1 - (reflection * reflection.conjugate()).real
            if (margin := margin * rest) < _LEAST_MARGIN:
                break
            polynomial = (polynomial - polynomial[::-1].conj() * reflection)[:-1] * (1 / rest)
            basis[: degree + 1, degree] = (polynomial.conj() * shrunk[: degree + 1])[::-1]
        else:
            return basis
    raise AssertionError


def _one_step(b: HostArray, a: HostArray, basis: HostArray) -> tuple[HostArray, HostArray]:
    """In that basis, the transition matrix, and the state that a sample of 1 leaves from rest."""
    order, moved = b.shape[1] - 1, []
    # The last column is the state of rest, and it alone gets a sample.
    states = np.column_stack([basis, basis[0] * 0])
    silence = states[0] * 0
    sample = np.append(silence[1:], basis[0, 0])
    for section, state in enumerate(states.reshape(len(b), order, -1)):
        out = sample * b[section, 0] + state[0]
        for k, later in enumerate([*state[1:], silence], start=1):
            moved.append(later + sample * b[section, k] - out * a[section, k])
        sample = out
    coordinates = _coordinates(moved, basis, order)
    return coordinates[:, :-1], coordinates[:, -1]


def _coordinates(state: list[Any], basis: HostArray, order: int) -> HostArray:
    for i in reversed(range(len(state))):
        for j in range(i + 1, (i // order + 1) * order):
            state[i] = state[i] - state[j] * basis[i, j]
    return np.array(state)


def steady_coordinates(cascade: Cascade, basis: HostArray) -> HostArray:
    """`Cascade.steady` in that basis."""
    if not np.isfinite(cascade.steady).all():
        return cascade.steady.ravel()
    with decimal.localcontext(decimal.Context(_DIGITS)):
        state, level = [], _exact(basis)[0, 0]
        for b, a in zip(_exact(cascade.b), _exact(cascade.a), strict=True):
            total = a.sum()
            out = level * b.sum() * total.conjugate() * (1 / (total * total.conjugate()).real)
            state += list((b * level - a * out)[:0:-1].cumsum()[::-1])
            level = out
        coordinates = _coordinates(state, _exact(basis), cascade.order)
    with np.errstate(over="ignore"):
        return coordinates.astype(wide_dtype(basis.dtype)).astype(basis.dtype)


def _rounded(power: HostArray, peak: Decimal, dtype: DType) -> tuple[HostArray, float]:
    """Entries and a scale that are finite, so that a state of zeros stays zeros."""
    largest = np.finfo(dtype).max / 2
    scale = float(
        real_dtype(dtype).type(min(max(peak / Decimal(float(largest)), 1), float(largest)))
    )
    wide = (power * (1 / Decimal(scale))).astype(wide_dtype(dtype))
    return wide.view(float).clip(-largest, largest).view(wide.dtype).astype(dtype), scale
