"""How a row goes on past its ends, for NumPy and CuPy arrays."""

from collections.abc import Callable

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.spec import Array


def beyond(take: Callable[[Array], Array], n: int, places: Array, extension: Boundary) -> Array:
    """The values at places outside rows of n samples, which `take` gives by their indices.

    It takes none that is much further from an end than the places are: at most one sample.
    """
    end = np.where(places < 0, 0, n - 1)
    if extension == Boundary.WRAP:
        return take(places % n)
    if extension in (Boundary.SYMMETRIC, Boundary.ANTISYMMETRIC):
        laps, place = np.divmod(places, n)
        mirrored = take(np.where(laps % 2, n - 1 - place, place))
        if extension == Boundary.SYMMETRIC:
            return mirrored
        return np.where(laps % 2, -mirrored, mirrored)
    if extension == Boundary.EDGE or n == 1:
        return take(end)
    if extension in (Boundary.SMOOTH, Boundary.LINE):
        other = n - 1 - end if extension == Boundary.LINE else np.where(places < 0, 1, n - 2)
        slopes = (take(other) - take(end)) / (other - end)
        return take(end) + (places - end) * slopes

    laps, inward = np.divmod(abs(places - end), 2 * n - 2)
    steps = np.minimum(inward, 2 * n - 2 - inward)
    mirrored = take(np.where(places < 0, steps, n - 1 - steps))
    if extension == Boundary.REFLECT:
        return mirrored
    near, far = take(end), take(n - 1 - end)
    # Each lap there and back adds twice the row's rise.
    y = np.where(inward < n, 2 * near - mirrored, 2 * (near - far) + mirrored)
    return np.where(laps > 0, y + 2 * laps * (near - far), y)
