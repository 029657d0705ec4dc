"""The public signal functions. They follow scipy.signal; docs/signal.md lists the differences."""

import operator
import time
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import INT64
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.arrays import as_array, common_device, spec_of
from cuconv._interop.exchange import exchanges, untraced
from cuconv._planning.binding import as_launched
from cuconv._planning.run import run
from cuconv._runtime.device import Device
from cuconv._runtime.memory import check_size
from cuconv._signal import host
from cuconv._signal.buckets import plan_for
from cuconv._signal.op import CONVOLUTION, as_options, geometry_of
from cuconv._signal.problem import MODES, Function, as_lags, lag_window, lags_by_axis, output_window

Axes: TypeAlias = int | Iterable[int] | None

_TIMING_CALLS = 10
_TIMING_SECONDS = 0.1


@untraced
def convolve(
    in1: Any,
    in2: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    out: Array | None = None,
) -> Array:
    """Convolve two N-dimensional arrays: ``y[i] = sum_j in1[i - j] * in2[j]``.

    If any array is on a GPU the call runs there, on the current stream, and does not wait.
    Otherwise it runs on the CPU.

    Parameters
    ----------
    in1, in2 : array_like
        Arrays in any layout. `in2` has as many axes as `in1`, or just the `axes`, in their order.
    mode : {"full", "same", "valid", "causal"}
        Every output that the inputs reach; the central ones, as many as `in1` has; those that
        need no padding, for which one input must cover the other; or the first ones, as many as
        `in1` has. With ``boundary="wrap"``, "causal" is a circular convolution.
    method : {"auto", "direct", "fft"}
        "auto" takes the plan that should be fastest. Where SciPy would sum directly, each output is
        as accurate as the samples in its own window allow. Integers are exact under every method.
    axes : int or sequence of ints, optional
        The axes to convolve along; all by default. The others broadcast.
    boundary : {"fill", "wrap", "symm", "reflect", "edge"}
        How `in1` continues past its ends. "symm" repeats the edge sample and "reflect" does not.
    fillvalue : scalar
        The value past the ends under "fill". It is cast to the result's dtype.
    out : array, optional
        Receives the result. It has the result's shape, dtype and device, and may overlap an input.

    Returns
    -------
    array
        Of the inputs' common dtype, and of the kind of the first array on a GPU, or else of `in1`.

    Raises
    ------
    ValueError, TypeError
        For a bad argument, before any work is done.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.convolve([1, 2, 3], [1, 1])
    array([1, 3, 5, 3])

    One filter along each row, with the rows continued by their edge samples:

    >>> cuconv.convolve([[1, 2, 3], [4, 5, 6]], [1, 1, 1], "same", axes=1, boundary="edge")
    array([[ 4,  6,  8],
           [13, 15, 17]])
    """
    options = as_options(Function.CONVOLVE, mode, method, axes, boundary, fillvalue)
    return run(CONVOLUTION, options, (in1, in2), out)


@untraced
def correlate(
    in1: Any,
    in2: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    max_lag: int | Iterable[int] | None = None,
    out: Array | None = None,
) -> Array:
    """Cross-correlate two N-dimensional arrays: ``y[lag] = sum_j in1[j + lag] * conj(in2[j])``.

    This is `convolve` with `in2` conjugated, and flipped along `axes`. It takes the same
    parameters, and `correlation_lags` gives the lag of each output.

    Parameters
    ----------
    max_lag : int or sequence of ints, optional
        Keep only the mode's outputs whose lag is at most this in size, and compute no others.
        A sequence has one for each of `axes`, in their order.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.correlate([0, 1, 2, 1, 0], [1, 2, 1], "valid")
    array([4, 6, 4])
    >>> cuconv.correlate([1, 2, 3, 4], [1, 2, 3, 4], max_lag=1)
    array([20, 30, 20])
    """
    options = as_options(Function.CORRELATE, mode, method, axes, boundary, fillvalue, max_lag)
    return run(CONVOLUTION, options, (in1, in2), out)


@untraced
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Axes = None) -> Array:
    """Convolve two arrays, with the result and dtype of `scipy.signal.fftconvolve`.

    The name promises no algorithm: the fastest plan runs, and for a short filter that is a direct
    one. Integers give float64, and float16 gives float32. See `convolve` for the parameters.

    Examples
    --------
    One signal through a bank of two filters:

    >>> import cuconv
    >>> cuconv.fftconvolve([[1, 2, 3]], [[1, 1], [1, -1]], "valid", axes=1)
    array([[3., 5.],
           [1., 1.]])
    """
    options = as_options(Function.FFTCONVOLVE, mode, "auto", axes)
    return run(CONVOLUTION, options, (in1, in2))


@untraced
def oaconvolve(in1: Any, in2: Any, mode: str = "full", axes: Axes = None) -> Array:
    """Convolve two arrays, with the result and dtype of `scipy.signal.oaconvolve`.

    It is `fftconvolve` under another name: both take the fastest plan.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.oaconvolve([1, 2, 3], [1, 1], "same")
    array([1., 3., 5.])
    """
    options = as_options(Function.FFTCONVOLVE, mode, "auto", axes)
    return run(CONVOLUTION, options, (in1, in2))


@untraced
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    """Convolve two 2-D arrays by direct sums, as `scipy.signal.convolve2d` does.

    `boundary` is "fill", "wrap" or "symm". See `convolve` for the rest; for a large filter it is
    the faster, because it may use an FFT.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.convolve2d([[1, 2], [3, 4]], [[1, 1]], "same", boundary="wrap")
    array([[3, 3],
           [7, 7]])
    """
    options = as_options(Function.CONVOLVE2D, mode, "direct", None, boundary, fillvalue)
    return run(CONVOLUTION, options, (in1, in2))


@untraced
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    """Cross-correlate two 2-D arrays by direct sums, as `scipy.signal.correlate2d` does.

    It takes the parameters of `convolve2d`. Along an axis where `in2` has an even length, "same"
    starts one output later than it does in `correlate`.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.correlate2d([[1, 2, 4]], [[-1, 1]], "same")
    array([[ 1,  2, -4]])
    """
    options = as_options(Function.CORRELATE2D, mode, "direct", None, boundary, fillvalue)
    return run(CONVOLUTION, options, (in1, in2))


@exchanges("in1", "in2")
def choose_conv_method(
    in1: Any, in2: Any, mode: str = "full", measure: bool = False
) -> str | tuple[str, dict[str, float]]:
    """Say which method `convolve` takes for these arrays, on the device that they are on.

    Parameters
    ----------
    in1, in2, mode
        As for `convolve`.
    measure : bool
        Run and time both methods instead of predicting. This waits for the GPU.

    Returns
    -------
    method : {"direct", "fft"}
    times : dict
        Only with `measure`: the seconds that each method took.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.choose_conv_method([1.0, 2.0, 3.0], [1.0, 1.0])
    'direct'
    """
    (in1, place1), (in2, place2) = as_array("in1", in1), as_array("in2", in2)
    device = common_device(place1, place2)
    if measure:
        times = {method: _seconds(in1, in2, mode, method, device) for method in ("fft", "direct")}
        return "fft" if times["fft"] < times["direct"] else "direct", times
    if 0 in in1.shape + in2.shape:
        return "direct"
    specs = as_launched(spec_of(in1), bool(place1)), as_launched(spec_of(in2), bool(place2))
    problem, (y,) = CONVOLUTION.check(as_options(Function.CONVOLVE, mode), device, *specs)
    if device is None:
        return host.chosen_method(problem, *problem.operands(in1, in2))
    assert y is not None
    method: str = plan_for(problem, geometry_of(problem, *specs, y), device.limits).method
    return method


def _seconds(in1: Array, in2: Array, mode: str, method: str, device: Device | None) -> float:
    """How long a warm `convolve` takes by `method`, until its result is ready."""
    times: list[float] = []
    # The first call may compile, so it does not count towards the budget.
    while len(times) < 2 or (len(times) < _TIMING_CALLS and sum(times[1:]) < _TIMING_SECONDS):
        start = time.perf_counter()
        convolve(in1, in2, mode, method)
        if device is not None:
            with device.make_current():
                device.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def correlation_lags(
    in1_len: int, in2_len: int, mode: str = "full", *, max_lag: int | None = None
) -> NDArray[np.int64]:
    """The lag of each output of a 1-D `correlate`: how far `in2` is shifted along `in1`.

    Parameters
    ----------
    in1_len, in2_len : int
        The lengths of the inputs.
    mode, max_lag
        As for `correlate`.

    Returns
    -------
    numpy.ndarray
        Of int64, on the host.

    Examples
    --------
    >>> import cuconv
    >>> y = cuconv.correlate([0, 0, 1, 2, 0], [1, 2])
    >>> int(cuconv.correlation_lags(5, 2)[y.argmax()])
    2
    """
    if not (isinstance(mode, str) and mode in MODES):
        raise ValueError(f"Mode {mode} is invalid: mode must be 'valid', 'same', or 'full'.")
    n, k = _as_length("in1_len", in1_len), _as_length("in2_len", in2_len)
    count, first = output_window(n, k, mode)
    if max_lag is not None:
        (lag,) = lags_by_axis(as_lags(max_lag), [0], 1).values()
        count, first = lag_window(count, first, k, lag)
    check_size(ArraySpec((count,), INT64), None)
    return np.arange(first - (k - 1), first - (k - 1) + count, dtype=np.int64)


def _as_length(name: str, value: Any) -> int:
    try:
        whole = isinstance(value, float | np.floating) and float(value).is_integer()
        length = int(value) if whole else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number; got {name}={value!r}.") from None
    if length < 0:
        raise ValueError(f"{name} must not be negative; got {name}={value!r}.")
    return length
