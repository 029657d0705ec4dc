"""`match_template` on the host, in float64. image/scale.cuh has the reasons for its steps."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT32, FLOAT64
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._image.host import box_sums, in_blocks, lines_of
from cuconv._signal.sums import Sums

_CONTRASTS = {FLOAT32: 2.0**38, FLOAT64: 2.0**19}
_LEAST_VARIANCE = 2.0**-900
_SAMPLES = 1009  # The typical level is that of about so many.
_BLOCK_SAMPLES = 1 << 18


def scores(x: HostArray, h: HostArray, axes: tuple[int, ...], result: ArraySpec) -> HostArray:
    """h has the rank of x."""
    with np.errstate(all="ignore"):
        x, h = x.astype(FLOAT64), _unit_deviations(h.astype(FLOAT64), axes)
        level, typical = _scales(x, axes)
        gain, contrast = _gain_for(typical), _CONTRASTS[result.dtype]
        variances = _variances(x, gain, {axis: h.shape[axis] for axis in axes})

        centred = np.where(np.isfinite(x), gain * (x - level), 0)
        centred[~(abs(centred) <= contrast / 8) & (typical > 0)] = np.nan
        loudest = np.fmax.reduce(abs(centred), axes, keepdims=True)
        sums = Sums(centred, h, dict.fromkeys(axes, 0), correlates=True, method="fft")
        products = sums.on_host(result.shape, FLOAT64)

        y = products / np.sqrt(variances * math.prod(h.shape[axis] for axis in axes))
        least = np.maximum((loudest / contrast) ** 2, 2**40 * _LEAST_VARIANCE)
        is_nan = np.isnan(variances) | np.isnan(h).any(axes, keepdims=True)
        is_accurate = (variances >= least) & np.isfinite(variances) & np.isfinite(products)
        y = np.where(is_nan, np.nan, np.where(variances == 0, 0, y))
        _score_directly(x, h, axes, ~(is_accurate | is_nan | (variances == 0)), y)
        return y.clip(-1, 1).astype(result.dtype, order="C")


def _gain_for(size: HostArray) -> HostArray:
    gain: HostArray = np.ldexp(1.0, np.minimum(1 - np.frexp(size)[1], 1023))
    return gain


def _unit_deviations(samples: HostArray, axes: tuple[int, ...]) -> HostArray:
    """The samples less their mean, with a norm of 1. Flat ones give zeros."""
    pivots = samples[tuple(slice(1 if axis in axes else None) for axis in range(samples.ndim))]
    offsets = samples / 2 - pivots / 2
    offsets *= _gain_for(abs(offsets).max(axes, keepdims=True))
    offsets -= offsets.mean(axes, keepdims=True)
    norms = np.sqrt((offsets**2).sum(axes, keepdims=True))
    return np.where(norms == 0, 0, offsets / norms)


def _scales(x: HostArray, axes: tuple[int, ...]) -> tuple[HostArray, HostArray]:
    """The median of each image, and that of the deviations from it."""
    steps = dict.fromkeys(axes, math.ceil(_SAMPLES ** (1 / len(axes))))
    some = x[tuple(slice(None, None, n // steps.get(a, n + 1) + 1) for a, n in enumerate(x.shape))]
    some = np.where(np.isfinite(some), some, 0)
    level = np.quantile(some, 0.5, axes, method="lower", keepdims=True)
    return level, np.quantile(abs(some - level), 0.5, axes, method="lower", keepdims=True)


def _variances(x: HostArray, gain: HostArray, lengths: dict[int, int]) -> HostArray:
    """Those of the whole windows after the gain, as image/box_variances.cu finds them."""
    means, variances = np.zeros((2, *x.shape))
    gain = np.broadcast_to(gain, x.shape)
    for axis, k in lengths.items():
        kept = (*[slice(None)] * axis, slice(x.shape[axis] - k + 1))
        for lines in lines_of(x.shape, axis):
            own = [
                in_blocks(each[lines], axis, 0, k, Boundary.EDGE) for each in (x, means, variances)
            ]
            scale, n = gain[lines].swapaxes(axis, -1)[..., :1], x.shape[axis]
            pivots = own[0][..., :-1, -1:]
            heads, tails = (
                _moments(own, rows, pivots, scale) for rows in (slice(-1), slice(1, None))
            )
            mean, square = (box_sums(*each, n) / k for each in zip(heads, tails, strict=True))
            mean[~np.isfinite(square)] = 0
            variance = np.where(square > 0, np.maximum(square - mean**2, _LEAST_VARIANCE), square)
            mean -= scale * (own[0][..., :-1, :] - pivots).reshape(*mean.shape[:-1], -1)[..., :n]
            mean[~np.isfinite(variance)] = 0
            means[lines], variances[lines] = mean.swapaxes(axis, -1), variance.swapaxes(axis, -1)
        x, gain, means, variances = x[kept], gain[kept], means[kept], variances[kept]
    whole: HostArray = variances
    return whole


def _moments(
    blocks: Sequence[HostArray], rows: slice, pivots: HostArray, gain: HostArray
) -> tuple[HostArray, HostArray]:
    samples, means, variances = (each[..., rows, :] for each in blocks)
    deviations = gain[..., None] * (samples - pivots) + means
    return deviations, deviations**2 + variances + (samples != pivots) * _LEAST_VARIANCE


def _score_directly(
    x: HostArray, h: HostArray, axes: tuple[int, ...], wanted: HostArray, y: HostArray
) -> None:
    sides = tuple(h.shape[axis] for axis in axes)
    windows = np.broadcast_to(sliding_window_view(x, sides, axes), y.shape + sides)
    templates = np.broadcast_to(sliding_window_view(h, sides, axes), y.shape + sides)
    places, step = np.nonzero(wanted), max(_BLOCK_SAMPLES // math.prod(sides), 1)
    inner = tuple(range(1, 1 + len(axes)))
    for first in range(0, len(places[0]), step):
        some = tuple(each[first : first + step] for each in places)
        y[some] = (_unit_deviations(windows[some], inner) * templates[some]).sum(inner)
