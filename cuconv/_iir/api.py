"""The public filters. They follow scipy.signal; docs/filters.md lists the differences."""

import operator
from typing import Any

from cuconv._base.checks import as_count
from cuconv._base.spec import Array
from cuconv._iir.coefficients import as_coefficients
from cuconv._iir.decimation import FIR_DECIMATION, as_design, state_decimation
from cuconv._iir.op import FILTERING
from cuconv._iir.problem import as_padding, state_forward, state_gust, state_padded
from cuconv._iir.savgol import MODES, SAVGOL
from cuconv._interop.exchange import untraced
from cuconv._planning.run import run
from cuconv._signal.problem import as_fill


@untraced
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """Filter along an axis: ``a[0] * y[i] = sum_k b[k] * x[i - k] - sum_{k > 0} a[k] * y[i - k]``.

    Parameters
    ----------
    b, a : array_like
        The coefficients, 1-D. Those on a GPU are fetched, which waits.
    x : array_like
        The signals, in any layout.
    axis : int
        The axis of `x` to filter along.
    zi : array_like, optional
        The initial state in SciPy's form, with ``max(len(a), len(b)) - 1`` values along `axis`.

    Returns
    -------
    y : array
        Of the arguments' common dtype, and on the GPU if any of them is.
    zf : array
        The final state, if `zi` was given.

    Examples
    --------
    >>> from cuconv import signal
    >>> signal.lfilter([0.5], [1, -0.5], [8, 8, 8], zi=[0])
    (array([4., 6., 7.]), array([3.5]))
    """
    coefficients, on_gpu = as_coefficients(b=b, a=a)
    return run(FILTERING, (state_forward, coefficients, operator.index(axis)), (x, zi, on_gpu))


@untraced
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """Filter along an axis by a cascade of second-order sections.

    Parameters
    ----------
    sos : array_like
        ``(sections, 6)``, each row a `b` and an `a` with ``a[0] == 1``.
    x, axis
        As for `lfilter`.
    zi : array_like, optional
        The initial state, ``(sections, ...)`` with 2 values in the place of `axis`.

    Returns
    -------
    y, zf : array
        As for `lfilter`.

    Examples
    --------
    >>> from cuconv import signal
    >>> signal.sosfilt([[1.0, 0, 0, 1, -1, 0]] * 2, [1, 0, 0, 0])
    array([1., 2., 3., 4.])
    """
    coefficients, on_gpu = as_coefficients(sos=sos)
    return run(FILTERING, (state_forward, coefficients, operator.index(axis)), (x, zi, on_gpu))


@untraced
def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> Array:
    """Filter forwards and then backwards, which shifts no phase.

    Parameters
    ----------
    b, a, x, axis
        As for `lfilter`.
    padtype : {"odd", "even", "constant", None}
        How `x` continues past its ends. Each pass begins in the steady state of its first sample.
    padlen : int, optional
        The samples added at each end, fewer than `x` has. By default three times the taps.
    method : {"pad", "gust"}
        "gust" pads nothing, and takes the initial states from Gustafsson's method.
    irlen : int, optional
        For "gust", the length after which the impulse response counts as zero.

    Examples
    --------
    >>> from cuconv import signal
    >>> signal.filtfilt([0.5, 0.5], [1], [0, 0, 4, 0, 0], padlen=2)
    array([0., 1., 2., 1., 0.])
    """
    if method not in ("pad", "gust"):
        raise ValueError(f"method must be 'pad' or 'gust'; got {method!r}.")
    coefficients, on_gpu = as_coefficients(b=b, a=a)
    if method == "gust":
        irlen = None if irlen is None else as_count("irlen", irlen)
        return run(
            FILTERING, (state_gust, coefficients, operator.index(axis), irlen), (x, None, on_gpu)
        )
    return run(
        FILTERING, (state_padded, coefficients, *_ends(axis, padtype, padlen)), (x, None, on_gpu)
    )


@untraced
def sosfiltfilt(
    sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> Array:
    """`filtfilt` for a cascade of second-order sections.

    Examples
    --------
    >>> from cuconv import signal
    >>> signal.sosfiltfilt([[0.5, 0, 0, 1, -0.5, 0]], [0, 0, 16], padtype=None)
    array([2., 4., 8.])
    """
    coefficients, on_gpu = as_coefficients(sos=sos)
    return run(
        FILTERING, (state_padded, coefficients, *_ends(axis, padtype, padlen)), (x, None, on_gpu)
    )


def _ends(axis: Any, padtype: Any, padlen: Any) -> tuple[Any, ...]:
    padlen = None if padlen is None else as_count("padlen", padlen, least=None)
    return operator.index(axis), as_padding(padtype), padlen


@untraced
def decimate(
    x: Any,
    q: int,
    n: int | None = None,
    ftype: Any = "iir",
    axis: int = -1,
    zero_phase: bool = True,
) -> Array:
    """Keep every `q`-th sample, after a low-pass filter.

    Parameters
    ----------
    x, axis
        As for `lfilter`.
    q : int
        At least 1.
    n : int, optional
        The filter's order: by default 8 for "iir", and ``20 * q`` for "fir".
    ftype : {"iir", "fir"} or scipy.signal.dlti
        A Chebyshev filter of type I, a Hamming-windowed one, or this system.
    zero_phase : bool
        Whether to undo the filter's delay: by a backward pass, or for "fir" by a shift.

    Examples
    --------
    >>> from cuconv import signal
    >>> signal.decimate([6, 0] * 20, 2, ftype="fir")[8:12].round(1)
    array([3., 3., 3., 3.])
    """
    q, design = as_count("q", q), None if n is None else as_count("n", n, least=0)
    if not (isinstance(ftype, str) and ftype in ("iir", "fir")):
        ftype, design = as_design(ftype)  # type: ignore[assignment]
    elif design is None:
        design = 8 if ftype == "iir" else 20 * q
    options = design, q, operator.index(axis), bool(zero_phase)
    if ftype == "fir":
        return run(FIR_DECIMATION, options, (x,))
    return run(FILTERING, (state_decimation, *options), (x, None, None))


@untraced
def savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: float = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: float = 0.0,
) -> Array:
    """Replace each sample by the polynomial that best fits the window around it.

    Parameters
    ----------
    x, axis
        As for `lfilter`. Single precision is kept, and other dtypes give double.
    window_length, polyorder : int
        The samples of a window, and the polynomial's degree, which is less.
    deriv : int
        Which derivative of the polynomial to take.
    delta : float
        The spacing of the samples, for a derivative.
    mode : {"interp", "mirror", "nearest", "wrap", "constant"}
        "interp" takes the outputs near each end from the polynomial of the window at that end. The
        others continue `x` as `scipy.ndimage` does.
    cval : float
        The value past the ends under "constant".

    Examples
    --------
    >>> from cuconv import signal
    >>> signal.savgol_filter([1, 4, 9, 16, 25], 3, 2, deriv=1).round(9)
    array([ 2.,  4.,  6.,  8., 10.])
    """
    if not (isinstance(mode, str) and mode in MODES):
        raise ValueError(
            f"mode must be 'mirror', 'constant', 'nearest' 'wrap' or 'interp'; got {mode!r}."
        )
    window, degree = as_count("window_length", window_length), as_count("polyorder", polyorder, 0)
    delta = float(delta) if (deriv := as_count("deriv", deriv, 0)) else 1.0
    if not abs(delta) > 0:
        raise ValueError(f"delta must be a spacing other than zero; got {delta}.")
    options = window, degree, deriv, delta, operator.index(axis), mode, as_fill(float(cval), "fill")
    return run(SAVGOL, options, (x,))
