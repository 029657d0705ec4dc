"""Plain windows in long double."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PADS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
MODES = [*PADS, "constant"]


def extended(array):
    return np.asarray(array).astype(np.result_type(array, np.longdouble))


def padded(x, widths, mode, fill=0):
    """`mode` is one of NumPy's."""
    return np.pad(
        extended(x), widths, mode, **{"constant_values": fill} if mode == "constant" else {}
    )


def _inner(x):
    return tuple(range(x.ndim, 2 * x.ndim))


def correlate(x, weights, mode="reflect", cval=0):
    """With the weights' centre at `shape // 2`. Those that are zero are left out."""
    widths = [(k // 2, (k - 1) // 2) for k in weights.shape]
    windows = sliding_window_view(padded(x, widths, PADS.get(mode, mode), cval), weights.shape)
    return (np.where(weights == 0, 0, windows) * weights.conj()).sum(_inner(x))


def match(image, template):
    """Pearson's coefficient of each window, or 0 if either is flat."""
    axes = _inner(image)
    windows, template = sliding_window_view(extended(image), template.shape), extended(template)
    with np.errstate(all="ignore"):
        windows = windows - windows[(..., *[slice(1)] * image.ndim)]
        template = template - template.flat[0]
        windows, template = windows - windows.mean(axes, keepdims=True), template - template.mean()
        scales = np.sqrt((windows**2).sum(axes) * (template**2).sum())
        return np.where(scales == 0, 0, (windows * template).sum(axes) / scales)


def interpolate(x, kernel, mode="constant", fill=np.nan):
    """The result of `nanconvolve`, and what local accuracy allows it to err by in units of eps."""
    widths, axes = [(k // 2, (k - 1) // 2) for k in kernel.shape], _inner(x)
    windows = sliding_window_view(padded(x, widths, mode, fill), kernel.shape)
    taps, samples = (
        np.flip(extended(kernel)) * ~np.isnan(windows),
        np.nan_to_num(windows, nan=0, posinf=np.inf, neginf=-np.inf),
    )
    weights, norms = taps.sum(axes), abs(taps).sum(axes)
    with np.errstate(all="ignore"):
        y = (
            extended(kernel).sum()
            * (taps * samples).sum(axes)
            / np.where(weights == 0, np.nan, weights)
        )
        bound = (
            (abs(samples).max(axes) * abs(extended(kernel).sum()) + abs(y)) * norms / abs(weights)
        )
    return y, 2**12 * bound
