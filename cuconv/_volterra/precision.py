"""Decides whether a model's terms would cancel or leave the range of float32."""

from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

from cuconv._volterra.series import Codes, Kind, kind_of

# Half of float32's range of exponents, which leaves the other half to the size of the result.
_LARGEST = 2.0**64
_MOST_CANCELLATION = 64  # The error in float32 then stays below about 1e-5.
# Within 1% of a lone root, a polynomial still has about 1/200 of the size of its terms.
_NEIGHBOURS = np.array([0.99, 1, 1.01])
_MOST_CANCELLATION_NEAR_A_ROOT = 2000


def fit_needs_double(norms: NDArray[Any], coefficients: NDArray[Any], result_norm: float) -> bool:
    """Decide from the norms of the terms' values on the fitted signal, and that of their sum."""
    sizes = norms * abs(coefficients)
    return _is_extreme(norms) or bool(np.hypot.reduce(sizes) > _MOST_CANCELLATION * result_norm)


def coefficients_need_double(factors: Codes, coefficients: NDArray[Any]) -> bool:
    """With no signal to look at, this tries the model on constant ones.

    It is then a polynomial in their level. A model of a signal with an offset has several roots
    near that offset, and its orders cancel all around them.
    """
    if not np.isfinite(coefficients).all():
        return False
    if _is_extreme(abs(coefficients)):
        return True
    kinds = kind_of(factors)
    orders, signed = ((kinds > kind).sum(axis=1) for kind in (Kind.ONE, Kind.MAGNITUDE))
    for sign in 1, -1:
        by_order = np.zeros(orders.max() + 1, coefficients.dtype)
        np.add.at(by_order, orders, coefficients * sign**signed)
        roots = polynomial.polyroots(by_order).real
        levels = np.outer(roots[roots > 0], _NEIGHBOURS)
        with np.errstate(all="ignore"):
            sums = abs(polynomial.polyval(levels, by_order)).max(axis=1)
            sizes = polynomial.polyval(levels[:, 1], abs(by_order))
            if (sizes > _MOST_CANCELLATION_NEAR_A_ROOT * sums).any():
                return True
    return False


def _is_extreme(sizes: NDArray[Any]) -> bool:
    return bool(((sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))).any())
