"""Looks for an exact form `table = sum_r scale_r * outer(u_r, v_r)` with vectors of bytes.

The rows of a table of rank R span a lattice with a basis of R vectors, in which each row has whole
coefficients. Any basis is exact, but a vector that is too wide for a byte costs further terms. So
the search is for a narrow basis. Floating point only guides it: the result is checked in integers.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

MAX_TERMS = 32  # With more, looking products up is faster on any layer.
_MAX_EXCHANGES = 500
_MAX_SWEEPS = 8

Integers: TypeAlias = NDArray[np.int64]


class Term(NamedTuple):
    """Each vector fits int8 or fits uint8, and the scale fits int32."""

    scale: int
    u: Integers
    v: Integers


@np.errstate(all="ignore")  # A search that overflows only finds nothing.
def factor(table: Integers, signs: tuple[bool, bool] = (False, False)) -> list[Term] | None:
    """The fewest terms found for a square table whose side is a power of two, or None.

    With `signs` for its rows or columns, those are magnitudes, and the terms are for the table that
    runs from minus the greatest to plus it.
    """
    rank = int(np.linalg.matrix_rank(table))
    best: list[Term] | None = None
    want = signed(signed(table, signs[0]).T, signs[1]).T
    for left, right in _products(table, rank) if 0 < rank <= MAX_TERMS else ():
        terms = [
            Term(u_scale * v_scale, u, v)
            for column, row in zip(
                signed(left, signs[0]).T, signed(right.T, signs[1]).T, strict=True
            )
            for (u_scale, u), (v_scale, v) in itertools.product(_bytes(column), _bytes(row))
        ]
        fewer = len(terms) < (len(best) if best else MAX_TERMS + 1)
        if fewer and all(abs(term.scale) < 2**31 for term in terms):
            exact = np.array_equal(sum(s * np.outer(u, v) for s, u, v in terms), want)
            best = terms if exact else best
        if best and len(best) == rank:
            break
    return best


def signed(rows: Integers, wanted: bool) -> Integers:
    """Rows for the magnitudes from 0 up, as rows for the values from minus the greatest up."""
    return np.concatenate([-rows[:0:-1], rows]) if wanted else rows


def _products(table: Integers, rank: int) -> Iterator[tuple[Integers, Integers]]:
    """Pairs of matrices, with `rank` columns and rows, whose product should be the table."""
    codes = np.arange(len(table))
    has_bits = (codes[:, None] & codes == codes).astype(np.int64)
    # A circuit is a short polynomial in its operands' bits, so narrow vectors show best as such.
    for change in has_bits, np.identity(len(table), np.int64):
        inverse = np.rint(np.linalg.inv(change))
        coefficients = np.rint(inverse @ table @ inverse.T).astype(np.int64)
        for turned in False, True:
            if found := _lattice(coefficients.T if turned else coefficients, rank):
                left, right = _narrowed(change @ found[0], found[1] @ change.T)
                yield (right.T, left.T) if turned else (left, right)


def _lattice(rows: Integers, rank: int) -> tuple[Integers, Integers] | None:
    """The rows' coefficients, and a short basis of their lattice."""
    from scipy.linalg import qr

    basis = rows[qr(rows.T, mode="r", pivoting=True)[1][:rank]]
    for _ in range(_MAX_EXCHANGES):
        _shorten(basis)
        coefficients = rows @ np.linalg.pinv(basis)
        whole = np.rint(coefficients).astype(np.int64)
        rests = rows - whole @ basis
        if not rests.any():
            return whole, basis
        # A row's remainder, in the place of a vector that it is a fraction of, at least halves the
        # volume of the basis.
        row = rests.any(1).argmax()
        fractions = abs(coefficients[row] - whole[row])
        basis[np.where(fractions > 1e-7, fractions, 1).argmin()] = rests[row]
    return None


def _shorten(basis: Integers) -> None:
    """Take multiples of one vector from the others, for as long as that shortens any."""
    for _ in range(_MAX_EXCHANGES):
        dots = basis.astype(float) @ basis.T
        squares = dots.diagonal().clip(1)
        multiples = np.rint(dots / squares) * (1 - np.identity(len(basis)))
        gains = multiples * (2 * dots - multiples * squares)
        if gains.max() <= 0:
            return
        taken = gains.max(0).argmax()
        basis -= np.outer((multiples * (gains > 0))[:, taken].astype(np.int64), basis[taken])


def _narrowed(left: Integers, right: Integers) -> tuple[Integers, Integers]:
    """Trade multiples between pairs of terms, which keeps the product, while bits are saved."""
    us, vs = left.T.copy(), right.copy()
    improved = True
    for _ in range(_MAX_SWEEPS):
        if not improved or all(len(_bytes(vector)) <= 1 for vector in (*us, *vs)):
            break
        improved = False
        for i, j in itertools.permutations(range(len(us)), 2):
            guesses = _multiple(us[j], us[i]), -_multiple(vs[i], vs[j]), 1, -1
            for times in guesses:
                u, v = us[j] - times * us[i], vs[i] + times * vs[j]
                if _width(u) * _width(v) < _width(us[j]) * _width(vs[i]):
                    us[j], vs[i], improved = u, v, True
                    break
    return us.T, vs


def _multiple(vector: Integers, other: Integers) -> int:
    """How many times `other` comes nearest to `vector`."""
    wide = other.astype(float)
    return round(float(vector @ wide / max(wide @ wide, 1)))


def _width(vector: Integers) -> int:
    """The range of values that a vector needs, once its common factor is in the scale."""
    return int(vector.max(initial=0) - vector.min(initial=0)) // max(int(np.gcd.reduce(vector)), 1)


def _bytes(vector: Integers) -> list[tuple[int, Integers]]:
    """Scales and vectors of bytes that add up to `vector`."""
    common = int(np.gcd.reduce(vector))
    if not common:
        return []
    for scale in common, -common:
        part = vector // scale
        low = -128 if part.min() < 0 else 0
        if low <= part.min() and part.max() < low + 256:
            return [(scale, part)]
    rest, digits = np.divmod(vector // common, 256)
    return [(common, digits), *((256 * common * scale, part) for scale, part in _bytes(rest))]
