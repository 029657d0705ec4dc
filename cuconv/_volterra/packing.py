"""Turns dense kernels into the coefficients of their distinct terms, on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._volterra.series import ONE, Codes, Series, lag_of

_HOST_BLOCK = 2**14  # Terms that are symmetrised at a time.


def symmetrise(
    series: Series, kernels: Sequence[NDArray[Any] | None], dtype: DType
) -> NDArray[Any]:
    """Each term's coefficient: the sum of the elements at the distinct orderings of its lags."""
    factors = series.factors()
    orders = (factors != ONE).sum(axis=1)
    coefficients = np.zeros(len(factors), dtype)
    for order, kernel in enumerate(kernels):
        if kernel is None or not kernel.size:
            continue
        (all_terms,) = np.nonzero(orders == order)
        for terms in np.array_split(all_terms, ceil_div(len(all_terms), _HOST_BLOCK)):
            lags = lag_of(factors[terms, :order]).T[::-1].copy()
            while len(terms):
                inside = (lags < np.reshape(kernel.shape, (-1, 1))).all(axis=0)
                coefficients[terms[inside]] += kernel[tuple(lags[:, inside])].astype(dtype)
                more = (lags[:-1] < lags[1:]).any(axis=0)
                terms, lags = terms[more], _next_orderings(lags.compress(more, axis=1))
    return coefficients


def _next_orderings(lags: Codes) -> Codes:
    """`next_ordering` of volterra/symmetrise.cuh, on each column. All must have one."""
    order, count = lags.shape
    places, columns = np.arange(order)[:, None], np.arange(count)
    pivot = (places[:-1] * (lags[:-1] < lags[1:])).max(axis=0, initial=0)
    larger = (places * (lags > lags[pivot, columns])).max(axis=0, initial=0)
    lags[pivot, columns], lags[larger, columns] = lags[larger, columns], lags[pivot, columns]
    return np.take_along_axis(lags, np.where(places > pivot, order + pivot - places, places), 0)


def arrange(size: int, slots: NDArray[np.intp], values: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """A series' coefficients in their slots, with zeros between."""
    packed = np.zeros(size, dtype)
    with np.errstate(over="ignore"):
        packed[slots] = values
    return packed
