"""A term of a series, and the usual families of them."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from cuconv._base.checks import as_count

LAG_LIMIT = 2**27
MAX_FACTORS = 64
MAX_TERMS = 2**24  # As objects, so many take gigabytes.


@dataclass(frozen=True, init=False, slots=True)
class Term:
    """The product of ``x[n - l]``, ``conj(x[n - l])`` and ``|x[n - l]|`` over three lists of lags.

    Lags may repeat, and a negative one reads ahead. They are kept in ascending order, so equal
    products are equal terms. ``Term()`` is the constant.

    Examples
    --------
    >>> from cuconv.volterra import Term
    >>> Term(lags=(3, 0), conj_lags=(1,))
    Term(lags=(0, 3), conj_lags=(1,), abs_lags=())
    """

    __module__ = "cuconv.volterra"

    lags: tuple[int, ...]
    conj_lags: tuple[int, ...]
    abs_lags: tuple[int, ...]

    def __init__(
        self, lags: Iterable[int] = (), conj_lags: Iterable[int] = (), abs_lags: Iterable[int] = ()
    ) -> None:
        for name, given in ("lags", lags), ("conj_lags", conj_lags), ("abs_lags", abs_lags):
            try:
                ordered = tuple(sorted(map(operator.index, given)))
            except TypeError:
                raise TypeError(f"{name} must be a sequence of ints; got {given!r}.") from None
            if ordered and not (ordered[0] > -LAG_LIMIT and ordered[-1] < LAG_LIMIT):
                raise ValueError(f"{name} must be smaller than 2^27 in size; got {ordered}.")
            object.__setattr__(self, name, ordered)
        if len(self.lags + self.conj_lags + self.abs_lags) > MAX_FACTORS:
            raise ValueError(f"a term has at most {MAX_FACTORS} factors; got {self}.")


def triangular(order: int, memory: int, *, band: int | None = None) -> tuple[Term, ...]:
    """Every distinct product of 1 to `order` samples with lags below `memory`, by order and lags.

    With `band`, only those whose largest and smallest lag differ by less than that.

    Examples
    --------
    >>> from cuconv.volterra import triangular
    >>> [term.lags for term in triangular(2, 2)]
    [(0,), (1,), (0, 0), (0, 1), (1, 1)]
    """
    order, memory = as_count("order", order), as_count("memory", memory)
    band = memory if band is None else min(as_count("band", band), memory)
    _check_size(order, 0)
    # A full band follows each of the first lags, and the last band holds all its own products.
    _check_size(
        order,
        (memory - band) * math.comb(band + order - 1, band) + math.comb(band + order, band) - 1,
    )
    return tuple(
        Term((first, *rest))
        for more in range(order)
        for first in range(memory)
        for rest in itertools.combinations_with_replacement(
            range(first, min(first + band, memory)), more
        )
    )


def memory_polynomial(order: int, memory: int) -> tuple[Term, ...]:
    """The terms ``x[n - m] * |x[n - m]|**k`` for ``k < order`` and ``m < memory``, by k and then m.

    Examples
    --------
    >>> from cuconv.volterra import memory_polynomial
    >>> memory_polynomial(3, 2)[-1]
    Term(lags=(1,), conj_lags=(), abs_lags=(1, 1))
    """
    order, memory = as_count("order", order), as_count("memory", memory)
    _check_size(order, order * memory)
    return tuple(Term((m,), (), (m,) * k) for k in range(order) for m in range(memory))


def generalized_memory_polynomial(
    aligned: Sequence[int],
    lagging: Sequence[int] | None = None,
    leading: Sequence[int] | None = None,
) -> tuple[Term, ...]:
    """A memory polynomial, and then terms whose envelope lags or leads their sample.

    Parameters
    ----------
    aligned : (order, memory)
        The arguments of `memory_polynomial`.
    lagging, leading : (J, Q, M), optional
        They add ``x[n - q] * |x[n - q - m]|**k`` and ``x[n - q] * |x[n - q + m]|**k``, for
        ``k = 1..J``, ``q < Q`` and ``m = 1..M``, in that order.

    Examples
    --------
    >>> from cuconv.volterra import generalized_memory_polynomial
    >>> len(generalized_memory_polynomial((7, 20), (2, 20, 2), (2, 20, 2)))
    300
    """
    order, aligned_memory = _counts("aligned", aligned, "(order, memory)", 2, least=1)
    parts = [
        (sign, _counts(name, sizes, "(J, Q, M)", 3, least=0))
        for name, sizes, sign in (("lagging", lagging, 1), ("leading", leading, -1))
        if sizes is not None
    ]
    parts = [(sign, sizes) for sign, sizes in parts if all(sizes)]
    factors = max([order, *(sizes[0] + 1 for _, sizes in parts)])
    _check_size(factors, order * aligned_memory + sum(math.prod(sizes) for _, sizes in parts))
    return memory_polynomial(order, aligned_memory) + tuple(
        Term((q,), (), (q + sign * m,) * k)
        for sign, (powers, memory, offsets) in parts
        for k in range(1, powers + 1)
        for q in range(memory)
        for m in range(1, offsets + 1)
    )


def _check_size(factors: int, terms: int) -> None:
    """Before a builder starts, since it would otherwise run for hours to the same end."""
    if factors > MAX_FACTORS:
        raise ValueError(f"a term has at most {MAX_FACTORS} factors; got an order of {factors}.")
    if terms > MAX_TERMS:
        raise ValueError(
            f"that would be {terms:,} terms, and a builder makes at most 2^24. Lower the order or "
            "the memory, or give triangular a band."
        )


def as_terms(terms: Any) -> tuple[Term, ...]:
    if not isinstance(terms, Iterable):
        raise TypeError(f"terms must be a sequence of Term; got {terms!r}.")
    checked = tuple(terms)
    for index, term in enumerate(checked):
        if not isinstance(term, Term):
            raise TypeError(f"terms[{index}] must be a Term; got {term!r}. Use Term(lags=...).")
    return checked


def _counts(name: str, sizes: Any, form: str, length: int, least: int) -> list[int]:
    if not isinstance(sizes, Iterable) or len(sizes := tuple(sizes)) != length:
        raise ValueError(f"{name} must be {form}; got {sizes!r}.")
    return [as_count(f"each of {name}", size, least) for size in sizes]
