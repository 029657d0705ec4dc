"""Each separable `ndimage` function's passes, in SciPy's order. The arguments are hashable."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.polynomial.hermite_e import hermeval

from cuconv._base.checks import COUNT_LIMIT, as_count
from cuconv._base.dtypes import is_exact
from cuconv._base.spec import HostArray
from cuconv._image.arguments import (
    Arrays,
    as_boundary,
    each_axis,
    filtered_axes,
    first_sample,
)
from cuconv._image.passes import Line, Separable, outwards, separable

_LEAST_SIGMA = 1e-15  # SciPy leaves an axis with a smaller one alone.
_DIFFERENCE, _SECOND_DIFFERENCE = np.array([-1.0, 0, 1]), np.array([1.0, -2, 1])


def _centred(axis: int, taps: HostArray, mode: Any) -> Line:
    return Line(axis, taps, -(len(taps) // 2), as_boundary(mode))


def weighted(
    arrays: Arrays,
    cval: Any,
    weights: bytes,
    error: float,
    convolves: bool,
    axis: Any,
    mode: Any,
    origin: Any,
) -> Separable:
    """The weights are float64, and have been rounded by up to `error` of their size."""
    taps = np.frombuffer(weights)[:: -1 if convolves else 1]
    if is_exact(arrays.dtype) and arrays.dtype.itemsize <= 2:  # Wider ones would change by units.
        taps = outwards(taps, error)
    first = first_sample(len(taps), origin, convolves)
    line = Line(normalize_axis_index(axis, arrays.rank), taps, first, as_boundary(mode))
    return separable(arrays, [[line]], cval)


def uniform(arrays: Arrays, cval: Any, size: Any, mode: Any, origin: Any, axes: Any) -> Separable:
    axes, lines = filtered_axes(axes, arrays.rank), []
    options = {"size": size, "mode": mode, "origin": origin}
    each = (each_axis(name, value, len(axes)) for name, value in options.items())
    for axis, own_size, own_mode, own_origin in zip(axes, *each, strict=True):
        if not 0 <= own_size < COUNT_LIMIT:
            raise RuntimeError(
                f"incorrect filter size: it must be from 0 to 2^31; got size={size}."
            )
        if (length := int(own_size)) > 1:
            lines.append(
                Line(axis, length, first_sample(length, own_origin), as_boundary(own_mode))
            )
    return separable(arrays, [lines], cval)


def uniform_along(
    arrays: Arrays, cval: Any, size: Any, axis: Any, mode: Any, origin: Any
) -> Separable:
    if as_count("size", size, None) < 1:
        raise RuntimeError(f"incorrect filter size: it must be at least 1; got size={size}.")
    first_sample(size, origin)
    as_boundary(mode)
    return uniform(arrays, cval, size, mode, origin, normalize_axis_index(axis, arrays.rank))


@lru_cache(maxsize=256)
def _gaussian_taps(sigma: float, order: int, radius: int) -> HostArray:
    """The derivative of a bell is the bell times a Hermite polynomial."""
    places = np.arange(-radius, radius + 1) / sigma
    bell: HostArray = np.exp(-0.5 * places**2)
    bell /= bell.sum()
    return bell * hermeval(places, [0] * order + [1]) / sigma**order if order else bell


def _gaussian_lines(axes: tuple[int, ...], truncate: Any, **options: Any) -> list[Line]:
    """The options are `sigma`, `order`, `mode` and `radius`."""
    lines = []
    each = (each_axis(name, value, len(axes)) for name, value in options.items())
    for axis, sigma, order, mode, radius in zip(axes, *each, strict=True):
        if not 0 <= sigma < math.inf:
            raise ValueError(f"sigma must be finite and not negative; got {options['sigma']}.")
        if as_count("order", order, None) < 0:
            raise ValueError(f"order must be non-negative; got {options['order']}.")
        if radius is None and not 0 <= truncate * sigma < COUNT_LIMIT // 2:
            raise ValueError(
                f"truncate times sigma must be from 0 to 2^30; got {truncate} and {sigma}."
            )
        radius = int(truncate * sigma + 0.5) if radius is None else radius
        if not (isinstance(radius, int) and 0 <= radius < COUNT_LIMIT // 2):
            raise ValueError(
                f"Radius must be a nonnegative integer below 2^30; got radius={radius}."
            )
        as_boundary(mode)
        if sigma > _LEAST_SIGMA:
            lines.append(_centred(axis, _gaussian_taps(float(sigma), order, radius), mode))
    return lines


def gaussian(
    arrays: Arrays,
    cval: Any,
    sigma: Any,
    order: Any,
    mode: Any,
    truncate: Any,
    radius: Any,
    axes: Any,
) -> Separable:
    axes = filtered_axes(axes, arrays.rank)
    lines = _gaussian_lines(axes, truncate, sigma=sigma, order=order, mode=mode, radius=radius)
    return separable(arrays, [lines], cval)


def gaussian_along(arrays: Arrays, cval: Any, *options: Any) -> Separable:
    sigma, order, mode, truncate, radius, axis = options
    axis = normalize_axis_index(axis, arrays.rank)
    return gaussian(arrays, cval, sigma, order, mode, truncate, radius, axis)


def gaussian_derivatives(
    arrays: Arrays,
    cval: Any,
    order: int,
    sigma: Any,
    mode: Any,
    truncate: Any,
    radius: Any,
    axes: Any,
) -> Separable:
    """The gradient's magnitude for order 1, and the Laplacian for order 2.

    As in SciPy, each term has the mode of its derivative's axis along all axes, and a single sigma
    smooths the gradient along the axes that are left out too.
    """
    axes, every_axis = filtered_axes(axes, arrays.rank), tuple(range(arrays.rank))
    is_for_all = not isinstance(sigma, tuple) or len(sigma) == arrays.rank
    if len(axes) < arrays.rank and not (order == 1 and is_for_all):
        sigmas = dict(zip(axes, each_axis("sigma", sigma, len(axes)), strict=True))
        sigma = tuple(sigmas.get(axis, 0) for axis in every_axis)
    terms = []
    for axis, own_mode in zip(axes, each_axis("mode", mode, len(axes)), strict=True):
        orders = tuple(order * (each == axis) for each in every_axis)
        terms.append(
            _gaussian_lines(
                every_axis, truncate, sigma=sigma, order=orders, mode=own_mode, radius=radius
            )
        )
    return separable(arrays, terms or [[]], cval, order == 1 and bool(terms))


def laplacian(arrays: Arrays, cval: Any, mode: Any, axes: Any) -> Separable:
    axes = filtered_axes(axes, arrays.rank)
    modes = zip(axes, each_axis("mode", mode, len(axes)), strict=True)
    terms = [[_centred(axis, _SECOND_DIFFERENCE, each)] for axis, each in modes]
    return separable(arrays, terms or [[]], cval)


def edges(arrays: Arrays, cval: Any, centre: int, axis: Any, mode: Any) -> Separable:
    """A difference along the axis, and then the taps ``[1, centre, 1]`` along the others."""
    axis, modes = normalize_axis_index(axis, arrays.rank), each_axis("mode", mode, arrays.rank)
    smoothing = np.array([1.0, centre, 1])
    others = [_centred(a, smoothing, modes[a]) for a in range(arrays.rank) if a != axis]
    lines = [_centred(axis, _DIFFERENCE, modes[axis]), *others]
    return separable(arrays, [lines], cval)


@lru_cache(maxsize=256, typed=True)
def designed(
    design: Callable[..., Separable], arrays: Arrays, cval: Any, *options: Any
) -> Separable:
    return design(arrays, cval, *options)
