"""The public image filters. They follow scipy.ndimage; docs/images.md lists the differences."""

from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from cuconv._base.dtypes import FLOAT64
from cuconv._base.spec import Array
from cuconv._image import designs
from cuconv._image.arguments import as_arrays, as_key, checked_dtype
from cuconv._image.dense import DENSE
from cuconv._image.passes import Separable, rounding_of
from cuconv._image.separable import SEPARABLE
from cuconv._interop.exchange import described, fetched, untraced
from cuconv._planning.run import run


def _separable(
    design: Callable[..., Separable],
    x: Any,
    output: Any,
    cval: Any,
    *options: Any,
    on_gpu: Any = None,
) -> Array:
    arrays, out = as_arrays(described("input", x), output, cval := as_key(cval))
    form, taps = designs.designed(design, arrays, cval, *map(as_key, options))
    return run(SEPARABLE, form, (x, on_gpu, *taps), out)


def _dense(convolves: bool, x: Any, weights: Any, output: Any, cval: Any, *options: Any) -> Array:
    cval, out = as_key(cval), None
    if output is not None:  # Otherwise the op's own check finds the dtype, and only once.
        is_complex = described("weights", weights)[1].kind == "c"
        (_, _, output), out = as_arrays(described("input", x), output, cval, is_complex)
    return run(
        DENSE, (output, convolves, cval, *map(as_key, options), type(cval)), (x, weights), out
    )


def _along(
    convolves: bool, x: Any, weights: Any, axis: int, output: Any, cval: Any, *options: Any
) -> Array:
    (taps,), on_gpu = fetched(weights=weights)
    if checked_dtype("weights", taps.dtype).kind == "c":
        axis = normalize_axis_index(axis, len(described("input", x)[0]))
        return _dense(convolves, x, weights, output, cval, *options, axis)
    if taps.ndim != 1 or not taps.size:
        raise RuntimeError(f"no filter weights given: weights must be 1-D; got shape {taps.shape}.")
    given = taps.astype(FLOAT64).tobytes(), rounding_of(taps.dtype)
    return _separable(
        designs.weighted, x, output, cval, *given, convolves, axis, *options, on_gpu=on_gpu
    )


@untraced
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Correlate with dense weights: ``y[i] = sum_j conj(weights[j]) * input[i + j - centre]``.

    If any array is on a GPU the call runs there, on the current stream, and does not wait.

    Parameters
    ----------
    input : array_like
        Of any rank and layout.
    weights : array_like
        With one axis for each of `axes`. Those that are zero are left out, even over a NaN.
    output : array or dtype, optional
        Receives the result, and may be `input` itself. By default it has the dtype of `input`.
        Integers are truncated towards zero, and wrap.
    mode : {"reflect", "constant", "nearest", "mirror", "wrap"}
        How `input` continues past its edges. "reflect" repeats the edge sample, unlike "mirror".
    cval : scalar
        The value past the edges under "constant".
    origin : int or sequence of ints
        Moves the centre, which is otherwise at ``weights.shape // 2``.
    axes : int or sequence of ints, optional
        The axes to filter; all by default.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.correlate([[1, 2, 3], [4, 5, 6]], [[1, 0], [0, 10]], mode="constant")
    array([[10, 20, 30],
           [40, 51, 62]])
    """
    return _dense(False, input, weights, output, cval, mode, origin, axes)


@untraced
def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """`correlate` with the weights reversed, and not conjugated.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.convolve([0, 1, 0, 0], [1, 2, 3], mode="constant")
    array([1, 2, 3, 0])
    """
    return _dense(True, input, weights, output, cval, mode, origin, axes)


@untraced
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """`correlate` along one axis. Weights on a GPU are fetched, which waits.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.correlate1d([2, 8, 0, 4], [1, 3])
    array([ 8, 26,  8, 12])
    """
    return _along(False, input, weights, axis, output, cval, mode, origin)


@untraced
def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """`convolve` along one axis. Weights on a GPU are fetched, which waits.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.convolve1d([2, 8, 0, 4], [1, 3])
    array([14, 24,  4, 16])
    """
    return _along(True, input, weights, axis, output, cval, mode, origin)


@untraced
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    """Smooth by a Gaussian, or take the derivatives of the smoothed input.

    Parameters
    ----------
    input, output, cval, axes
        As for `correlate`.
    sigma : float or sequence of floats
        The standard deviation along each axis. An axis with 0 is left alone.
    order : int or sequence of ints
        Which derivative to take along each axis.
    mode : str or sequence of str
        As for `correlate`, along each axis.
    truncate : float
        The taps reach so many standard deviations from the centre.
    radius : int or sequence of ints, optional
        The taps on either side of the centre, in the place of `truncate`.

    Examples
    --------
    >>> import numpy as np
    >>> from cuconv import ndimage
    >>> ndimage.gaussian_filter(np.array([0, 0, 200, 0, 0], "uint8"), 1)
    array([11, 48, 79, 48, 11], dtype=uint8)
    """
    options = sigma, order, mode, truncate, radius, axes
    return _separable(designs.gaussian, input, output, cval, *options)


@untraced
def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """`gaussian_filter` along one axis.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.gaussian_filter1d([0.0, 0, 0, 1, 1, 1], 1, order=1).round(2)
    array([0.01, 0.12, 0.36, 0.36, 0.12, 0.01])
    """
    options = sigma, order, mode, truncate, radius, axis
    return _separable(designs.gaussian_along, input, output, cval, *options)


@untraced
def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    truncate: float = 4.0,
    radius: Any = None,
) -> Array:
    """The sum of `gaussian_filter`'s second derivatives along the `axes`.

    Examples
    --------
    >>> import numpy as np
    >>> from cuconv import ndimage
    >>> ndimage.gaussian_laplace(np.pad([[1.0]], 5), 1)[5, 3:8].round(2)
    array([ 0.04, -0.1 , -0.32, -0.1 ,  0.04])
    """
    options = 2, sigma, mode, truncate, radius, axes
    return _separable(designs.gaussian_derivatives, input, output, cval, *options)


@untraced
def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    truncate: float = 4.0,
    radius: Any = None,
) -> Array:
    """The norm of `gaussian_filter`'s first derivatives along the `axes`.

    Examples
    --------
    >>> import numpy as np
    >>> from cuconv import ndimage
    >>> rows, columns = np.indices((11, 11), float)
    >>> float(ndimage.gaussian_gradient_magnitude(3 * rows + 4 * columns, 1)[5, 5].round(2))
    5.0
    """
    options = 1, sigma, mode, truncate, radius, axes
    return _separable(designs.gaussian_derivatives, input, output, cval, *options)


@untraced
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Array:
    """The sum of the second differences along the `axes`.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.laplace([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
    array([[ 0,  1,  0],
           [ 1, -4,  1],
           [ 0,  1,  0]])
    """
    return _separable(designs.laplacian, input, output, cval, mode, axes)


@untraced
def sobel(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Array:
    """The central difference along an axis, smoothed by ``[1, 2, 1]`` along the others.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.sobel([[0, 0, 5, 5]] * 3)[1]
    array([ 0, 20, 20,  0])
    """
    return _separable(designs.edges, input, output, cval, 2, axis, mode)


@untraced
def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Array:
    """The central difference along an axis, smoothed by ``[1, 1, 1]`` along the others.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.prewitt([[0, 0, 5, 5]] * 3)[1]
    array([ 0, 15, 15,  0])
    """
    return _separable(designs.edges, input, output, cval, 1, axis, mode)


@untraced
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """The mean over a box, at a cost that is bounded however large the box is.

    Parameters
    ----------
    input, output, cval, origin, axes
        As for `correlate`.
    size : int or sequence of ints
        The box's length along each axis.
    mode : str or sequence of str
        As for `correlate`, along each axis.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.uniform_filter([3.0, 0, 1e20, 0, 3, 6, 9])[-3:]
    array([3., 6., 8.])
    """
    return _separable(designs.uniform, input, output, cval, size, mode, origin, axes)


@untraced
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """`uniform_filter` along one axis.

    Examples
    --------
    >>> from cuconv import ndimage
    >>> ndimage.uniform_filter1d([2, 8, 0, 4, 1], 3)
    array([4, 3, 4, 1, 2])
    """
    return _separable(designs.uniform_along, input, output, cval, size, axis, mode, origin)
