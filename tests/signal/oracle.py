"""Reference results from scipy.signal in a wider type, and the accuracy rule."""

import numpy as np
import scipy.signal
from ml_dtypes import finfo

PAD_MODES = {"wrap": "wrap", "symm": "symmetric", "reflect": "reflect", "edge": "edge"}


def widen(array, dtype):
    """`array` in a type with room to spare for results of `dtype`. Integers wrap at 64 bits."""
    if dtype.kind in "biu":
        return array.astype(np.uint64)
    if finfo(dtype).bits < 64:
        return array.astype(np.complex128 if dtype.kind == "c" else np.float64)
    return array.astype(np.clongdouble if dtype.kind == "c" else np.longdouble)


def _full(a, b):
    """One full convolution. Large float ones go by FFT, whose error in the wide type is nothing."""
    if a.dtype.kind != "u" and a.size * b.size > 10**6 and a.size > 1 and b.size > 1:
        return scipy.signal.fftconvolve(a, b)
    if a.ndim > 2 and a.size * b.size > 10**6:  # SciPy's N-D loop would take minutes.
        full = np.zeros(np.add(a.shape, b.shape) - 1, a.dtype)
        for i, j in np.ndindex(len(a), len(b)):
            full[i + j] += _full(a[i], b[j])
        return full
    if a.ndim == 2:
        return scipy.signal.convolve2d(a, b)
    return scipy.signal.convolve(a, b, method="direct")


def convolution(a, b, mode="full", axes=None, boundary="fill", fillvalue=0, late=False):
    """The convolution of arrays of one wide dtype: pad, convolve each member in full, and cut."""
    axes = range(a.ndim) if axes is None else sorted(int(x) % a.ndim for x in np.atleast_1d(axes))
    last = range(-len(axes), 0)
    a, b = np.moveaxis(a, axes, last), np.moveaxis(b, axes, last)
    batch = np.broadcast_shapes(a.shape[: -len(axes)], b.shape[: -len(axes)])
    a, b = (np.broadcast_to(array, batch + array.shape[-len(axes) :]) for array in (a, b))

    extended = mode != "valid" and (boundary != "fill" or fillvalue != 0)
    widths, cuts = [], []
    for n, k in zip(a.shape[-len(axes) :], b.shape[-len(axes) :], strict=True):
        centre = k // 2 if late else (k - 1) // 2
        windows = {"full": (0, n + k - 1), "same": (centre, centre + n), "causal": (0, n)}
        start, stop = windows.get(mode, (min(n, k) - 1, max(n, k)))
        widths.append((k - 1) * extended)
        cuts.append(slice(start + widths[-1], stop + widths[-1]))

    result = np.empty(batch + tuple(cut.stop - cut.start for cut in cuts), a.dtype)
    options = (
        {"constant_values": fillvalue} if boundary == "fill" else {"mode": PAD_MODES[boundary]}
    )
    for member in np.ndindex(batch):
        padded = np.pad(a[member], [(width, width) for width in widths], **options)
        result[member] = _full(padded, b[member])[tuple(cuts)]
    return np.moveaxis(result, last, axes)


def correlation(a, b, mode="full", axes=None, max_lag=None, **options):
    whole = convolution(a, np.flip(b, axes).conj(), mode, axes, **options)
    if max_lag is not None:
        axes = range(a.ndim) if axes is None else np.atleast_1d(axes)
        for axis, most in zip(axes, np.broadcast_to(max_lag, len(axes)), strict=True):
            n, k = a.shape[axis], b.shape[axis]
            first = {"full": 0, "same": (k - 1) // 2, "valid": min(n, k) - 1}[mode]
            lags = first - (k - 1) + np.arange(whole.shape[axis])
            whole = whole.compress(abs(lags) <= most, axis)
    return whole


def assert_follows_scipy(got, a, b, dtype, *, correlating=False, by_fft=False, **options):
    """`got` has this dtype, and every element is within the accuracy rule of the exact result."""
    dtype = np.dtype(dtype)
    reference = correlation if correlating else convolution
    fill = widen(np.array(options.pop("fillvalue", 0)).astype(dtype), dtype)[()]
    a, b = widen(a, dtype), widen(b, dtype)
    want = reference(a, b, fillvalue=fill, **options)
    assert got.dtype == dtype
    assert got.shape == want.shape
    if dtype.kind in "biu" or not want.size:
        np.testing.assert_array_equal(got, want.astype(dtype))
        return

    axes = options.get("axes")
    taps = np.prod(b.shape if axes is None else np.take(b.shape, axes))
    stored = float(finfo(dtype).eps)
    eps = min(stored, float(np.finfo(np.float32).eps))  # Half types are summed in float32.
    error = np.abs(widen(got, dtype) - want)
    scale = reference(np.abs(a), np.abs(b), fillvalue=np.abs(fill), **options)
    if by_fft:
        # A transform spreads its error evenly. This is far below the rule's worst case.
        peak = max(np.abs(a).max(), np.abs(fill))
        bound = 16 * eps * max(np.abs(want).max(), peak * np.linalg.norm(b.ravel()))
    else:
        bound = (taps + 8) * eps * scale + 1e-6 * eps * scale.max()
    bound = bound + stored * np.abs(want) + float(finfo(dtype).tiny)
    wrong = ~(error <= bound)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} wrong, first at {np.argwhere(wrong)[0]}"
