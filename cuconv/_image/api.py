"""`match_template` and `nanconvolve`. docs/images.md has the details."""

from typing import Any

import numpy as np

from cuconv._base.checks import as_axes
from cuconv._base.dtypes import check_dtype, transform_dtype, wide_dtype
from cuconv._base.spec import Array
from cuconv._image.matching import MATCHING
from cuconv._image.missing import MISSING, counts_as_zero
from cuconv._image.pairs import as_pair
from cuconv._interop.adapter import ADAPTERS, transforming
from cuconv._interop.exchange import described, fetched, untraced
from cuconv._planning.run import run
from cuconv._signal.api import Axes
from cuconv._signal.problem import as_fill


@untraced
def match_template(
    image: Any,
    template: Any,
    pad_input: bool = False,
    mode: str = "constant",
    constant_values: float = 0,
    *,
    axes: Axes = None,
    out: Array | None = None,
) -> Array:
    """Score each window of an image by its correlation coefficient with a template.

    This is scikit-image's normalised cross-correlation, in any number of dimensions.

    Parameters
    ----------
    image, template : array_like
        Real arrays in any layout. `template` has as many axes as `image`, or just the `axes`.
    pad_input : bool
        Whether to give a score for each pixel, with the template's centre on it. Otherwise there is
        one for each place of the template's first pixel where all of it fits.
    mode : {"constant", "edge", "reflect", "symmetric", "wrap"}
        How `image` is padded, as for `numpy.pad`.
    constant_values : float
        The padding under "constant".
    axes : int or sequence of ints, optional
        The axes to match along; all by default. The others broadcast.
    out : array, optional
        Receives the result.

    Returns
    -------
    array
        Scores from -1 to 1, within 1e-3 of exact in float32 and 1e-9 in float64. They are float64
        for an image of that dtype or of integers wider than 16 bits. A flat window or template
        scores 0, and one that is not finite NaN.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.match_template([7, 7, 7, 9, 7, 1, 7], [0, 1, 0]).round(2)
    array([ 0.  , -0.5 ,  1.  ,  0.28, -1.  ])
    """
    fill = as_fill(constant_values, "fill", "constant_values")
    if not isinstance(fill, int | float):
        raise TypeError(f"constant_values must be a real number; got {constant_values!r}.")
    options = bool(pad_input), mode, fill, None if axes is None else as_axes(axes)
    return run(MATCHING, options, (image, template), out)


@untraced
def nanconvolve(
    x: Any,
    kernel: Any,
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = np.nan,
    preserve_nan: bool = False,
    out: Array | None = None,
) -> Array:
    """``convolve(x, kernel, "same")`` with the samples that are NaN or masked left out.

    Each output is ``sum(kernel) * sum(h * x) / sum(h)``, the last two over the samples that are
    present. It is NaN where that last sum is zero. An infinity is a sample like any other.

    Parameters
    ----------
    x, kernel : array_like
        `kernel` has as many axes as `x`, or just the `axes`. One that sums to zero is refused. On a
        GPU it is never fetched, and then gives NaN throughout.
    axes, boundary, out
        As for `convolve`.
    fillvalue : scalar
        The value past the ends under "fill". By default the outside is missing too.
    preserve_nan : bool
        Whether a missing sample's own output is NaN, instead of interpolated.

    Returns
    -------
    array
        Of the dtype that `fftconvolve` gives.

    Examples
    --------
    >>> import numpy as np
    >>> import cuconv
    >>> cuconv.nanconvolve([2, np.nan, 6, 12], [0.25, 0.5, 0.25])
    array([ 2.,  4.,  8., 10.])
    """
    if np.ma.is_masked(x):
        x = x.astype(transform_dtype(x.dtype)).filled(np.nan)
    axes, fill = None if axes is None else as_axes(axes), as_fill(fillvalue, boundary)
    if not (transforming(kernel) or ADAPTERS[type(kernel)].origin_of("kernel", kernel).device):
        _check_sum(described("x", x)[0], fetched(kernel=kernel)[0][0], axes)
    return run(MISSING, (axes, boundary, fill, bool(preserve_nan), type(fill)), (x, kernel), out)


def _check_sum(shape: tuple[int, ...], kernel: Any, axes: tuple[int, ...] | None) -> None:
    check_dtype("kernel", kernel.dtype, on_gpu=False)
    pair = as_pair(MISSING.names, shape, kernel.shape, axes)
    taps = pair.placed_array(kernel).astype(wide_dtype(kernel.dtype))
    sums, norms = taps.sum(pair.axes), abs(taps).sum(pair.axes)
    if (counts_as_zero(sums, norms, transform_dtype(kernel.dtype)) & np.isfinite(norms)).any():
        raise ValueError(
            "kernel sums to zero, so it cannot make up for missing samples. Fill those in first, "
            "by nanconvolve with a smoothing kernel, and then use convolve."
        )
