"""SciPy's recursions in long double, and the accuracy rule of docs/filters.md."""

import numpy as np
import scipy.signal


def extended(array):
    return np.asarray(array).astype(np.result_type(array, np.longdouble))


def forward(coefficients, x, axis=-1, zi=None):
    """`coefficients` is `(b, a)` or `(sos,)`."""
    function = scipy.signal.lfilter if len(coefficients) == 2 else scipy.signal.sosfilt
    return function(*coefficients, x, axis, zi)


def both_ways(coefficients, x, axis=-1, padtype="odd", padlen=0):
    """Each pass runs as if its first sample had always been there. SciPy's has no long double."""
    sections = [coefficients]
    if len(coefficients) == 1:
        sections = [(each[:3], each[3:]) for each in coefficients[0]]
    x, padlen = np.moveaxis(x, axis, -1), padlen if padtype else 0
    rule = {"mode": "reflect", "reflect_type": padtype}
    widths = [(0, 0)] * (x.ndim - 1) + [(padlen, padlen)]
    y = np.pad(x, widths, **(rule if padtype in ("odd", "even") else {"mode": "edge"}))
    for _ in range(2):
        for b, a in sections:
            level = y[..., :1]
            y = scipy.signal.lfilter(b, a, y - level) + level * (b.sum() / a.sum())
        y = y[..., ::-1]
    return np.moveaxis(y[..., padlen : padlen + x.shape[-1]], -1, axis)


def assert_accurate(got, scipys, exact, peak=0):
    """Within ten times SciPy's error, or 16 eps of the peak."""
    assert (got.shape, got.dtype) == (scipys.shape, scipys.dtype)
    peak = max(abs(exact).max(initial=0), peak)
    limit = max(10 * abs(scipys - exact).max(initial=0), 16 * np.finfo(got.dtype).eps * peak)
    assert np.isfinite(limit)
    assert abs(got - exact).max(initial=0) <= limit
