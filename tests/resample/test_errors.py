"""Bad input is refused before any work, with its cause."""

import numpy as np
import pytest

import cuconv
from cuconv import BlockFilter, resample_poly, upfirdn
from tests.backends import EMULATED

X, H = EMULATED.put(np.ones(5)), np.ones(3)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (upfirdn, ([], X), ValueError, r"h must be 1-D with non-zero length; got shape \(0,\)"),
        (upfirdn, ([[1]], X), ValueError, "h must be 1-D"),
        (upfirdn, (H, X, 0), ValueError, "must be >= 1.*up=0"),
        (upfirdn, (H, X, 1, -1), ValueError, "must be >= 1.*down=-1"),
        (upfirdn, (H, X, None), TypeError, "up must be an integer"),
        (upfirdn, (H, X, 1, 1, 1), IndexError, "axis 1 is out of bounds"),
        (upfirdn, (H, 1.0), IndexError, "axis -1 is out of bounds"),
        (upfirdn, (H, X, 1, 1, 0, "mirror"), ValueError, "mode must be one of .*'mirror'"),
        (upfirdn, (H, X, 1, 1, 0, "constant", 1j), TypeError, "cval must be"),
        (upfirdn, (H, ["a"]), TypeError, "x has dtype <U1"),
        (upfirdn, (H, np.ones(9999), 2**31 - 1), ValueError, "the output is too large"),
        (resample_poly, (X, 3.5, 1), ValueError, "up must be an integer; got 3.5"),
        (resample_poly, (X, "two", 1), ValueError, "up must be an integer; got 'two'"),
        (resample_poly, (X, 1, 0), ValueError, "must be >= 1.*down=0"),
        (resample_poly, (X, 2, 1, 0, np.ones((2, 2))), ValueError, "window must be 1-D"),
        (resample_poly, (X, 2, 1, 0, "no such"), ValueError, "window"),
        (resample_poly, (X, 2, 1, 0, "hann", "zero"), ValueError, "padtype must be .*median"),
        (resample_poly, (X, 2, 1, 0, "hann", "mean", 1), ValueError, "cval has no effect"),
        (BlockFilter, ([],), ValueError, "h must be 1-D with non-zero length"),
        (BlockFilter, (np.ones((2, 0)),), ValueError, "h must be 1-D with non-zero length"),
        (BlockFilter, (np.ones((2, 2)), 1, 1, 2), ValueError, "axis 2 is out of bounds"),
        (BlockFilter, (["a"],), TypeError, "the filter has dtype"),
        (BlockFilter, (H, 0), ValueError, "must be >= 1.*up=0"),
        (BlockFilter, (H, 1, 0), ValueError, "must be >= 1.*down=0"),
        (BlockFilter, (H, 1, 1, 0.5), TypeError, "axis must be an int"),
    ],
)
def test_bad_arguments(function, arguments, error, message):
    with cuconv.profile() as run, pytest.raises(error, match=message):
        function(*arguments)
    assert not run.stages
