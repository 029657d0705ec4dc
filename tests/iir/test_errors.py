"""Bad arguments get SciPy's kind of error, with their values, before any launch."""

import numpy as np
import pytest

import cuconv
from cuconv import signal

SOS, B, A = [[1, 0, 0, 1, -0.5, 0.1]], [1.0, 1], [1, -0.5]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: signal.sosfilt(np.ones((2, 5)), x), ValueError, r"6\); got shape \(2, 5\)"),
        (lambda x: signal.sosfilt(np.ones((1, 1, 6)), x), ValueError, "must be 2D"),
        (lambda x: signal.sosfilt([[1, 0, 0, 2, 0, 0]], x), ValueError, r"all ones; got \[2\]"),
        (lambda x: signal.sosfilt(SOS, x, zi=np.ones((1, 2))), ValueError, r"\(1, 3, 2\), got"),
        (lambda x: signal.lfilter(B, [0, 1.0], x), ValueError, r"a\[0\] == 0"),
        (lambda x: signal.lfilter(B, [0], x), ValueError, r"a\[0\] == 0"),
        (lambda x: signal.lfilter([], A, x), ValueError, "Parameter b is not"),
        (lambda x: signal.lfilter(B, np.eye(2), x), ValueError, "Parameter a is not"),
        (lambda x: signal.lfilter(["1"], A, x), ValueError, "not a number"),
        (lambda x: signal.lfilter(B, A, x, zi=np.ones((2, 1))), ValueError, r"expected \(3, 1\)"),
        (lambda x: signal.lfilter(B, A, x, zi=np.ones(1)), ValueError, r"found \(1,\)"),
        (lambda x: signal.lfilter(B, A, x, 2), np.exceptions.AxisError, r"shape \(3, 6\)"),
        (lambda x: signal.lfilter(B, A, x[0, 0, ...]), ValueError, "at least 1-D"),
        (lambda x: signal.lfilter([1], 1, x.astype(int)), NotImplementedError, "Pass a=1.0"),
        (lambda x: signal.filtfilt(B, A, x), ValueError, "greater than padlen, which is 6"),
        (lambda x: signal.sosfiltfilt(SOS, x, padlen=7), ValueError, "which is 7"),
        (lambda x: signal.filtfilt(B, A, x, padtype="wrap"), ValueError, "Unknown value 'wrap'"),
        (lambda x: signal.filtfilt(B, A, x, method="fft"), ValueError, "'pad' or 'gust'"),
        (lambda x: signal.filtfilt(B, [1, -1], x, padlen=2), np.linalg.LinAlgError, "pole at 1"),
        (lambda x: signal.decimate(x, 0.5), TypeError, "q must be an int"),
        (lambda x: signal.decimate(x, 0), ValueError, "q must be at least 1"),
        (lambda x: signal.decimate(x, 2, ftype="cic"), ValueError, "invalid ftype 'cic'"),
        (lambda x: signal.savgol_filter(x, 3, 3), ValueError, "less than window_length; got 3"),
        (lambda x: signal.savgol_filter(x, 7, 1), ValueError, "got 7 for axis 1"),
        (lambda x: signal.savgol_filter(x, 3, 1, mode="reflect"), ValueError, "got 'reflect'"),
        (lambda x: signal.savgol_filter(x, 3, 1, 1, 0), ValueError, "other than zero"),
        (lambda x: signal.lfilter(B, A, np.ma.masked_equal([1.0], 1)), ValueError, "masked"),
        (lambda x: signal.lfilter(np.ma.masked_equal(B, 1), A, x), ValueError, "masked"),
    ],
)
def test_a_bad_call_is_refused(backend, call, kind, message):
    x = backend.put(np.ones((3, 6)))
    with cuconv.profile() as run, pytest.raises(kind, match=message):
        call(x)
    assert not run.stages
