"""How a row goes on past its ends, for NumPy and CuPy arrays."""

from collections.abc import Callable

import numpy as np

from cuconv._resample.problem import Extension
from cuconv._runtime.device import Array


def beyond(take: Callable[[Array], Array], n: int, places: Array, extension: Extension) -> Array:
    """The values at places outside rows of n samples, which `take` gives by their indices.

    It takes none that is much further from an end than the places are: at most one sample.
    """
    end = np.where(places < 0, 0, n - 1)
    if extension == Extension.WRAP:
        return take(places % n)
    if extension in (Extension.SYMMETRIC, Extension.ANTISYMMETRIC):
        laps, place = np.divmod(places, n)
        mirrored = take(np.where(laps % 2, n - 1 - place, place))
        if extension == Extension.SYMMETRIC:
            return mirrored
        return np.where(laps % 2, -mirrored, mirrored)
    if extension == Extension.EDGE or n == 1:
        return take(end)
    if extension in (Extension.SMOOTH, Extension.LINE):
        other = n - 1 - end if extension == Extension.LINE else np.where(places < 0, 1, n - 2)
        slopes = (take(other) - take(end)) / (other - end)
        return take(end) + (places - end) * slopes

    laps, inward = np.divmod(abs(places - end), 2 * n - 2)
    steps = np.minimum(inward, 2 * n - 2 - inward)
    mirrored = take(np.where(places < 0, steps, n - 1 - steps))
    if extension == Extension.REFLECT:
        return mirrored
    near, far = take(end), take(n - 1 - end)
    # Each lap there and back adds twice the row's rise.
    y = np.where(inward < n, 2 * near - mirrored, 2 * (near - far) + mirrored)
    return np.where(laps > 0, y + 2 * laps * (near - far), y)
