"""A size past one of docs/limits.md is refused before any kernel or large array is made."""

import numpy as np
import pytest

import cuconv
from tests.emulator import Collector


class Untouched(Collector):
    def ones(self, *shape, dtype="float16"):
        one = super().empty((), dtype)
        return np.broadcast_to(one, shape, subok=True)

    def empty(self, shape, dtype):
        assert np.prod(shape) < 2**16, "a large array was allocated"
        return super().empty(shape, dtype)


def small_map():
    return cuconv.sparse_kernel_map([[0]], 1)


TABLE = np.ones((256, 256), "int16")
REFUSED = {
    "the output is too large": lambda ones: cuconv.convolve(ones(2**20, 1), ones(1, 2**20)),
    r"below 2\^31; got up": lambda ones: cuconv.upfirdn(ones(3), ones(3), 2**31),
    r"over 2\^62 samples": lambda ones: cuconv.upfirdn(ones(3), ones(2**32), 2**31 - 1, 2**31 - 2),
    r"layer needs fewer than 2\^30": lambda ones: cuconv.conv_nd(ones(2**30, 1), ones(1, 2**30, 1)),
    r"fewer than 2\^30 channels": lambda ones: cuconv.lut_conv(
        ones(1, 1, dtype="int8"), ones(2**30, 1, 1, dtype="int8"), TABLE
    ),
    "1 to 6 spatial": lambda ones: cuconv.conv_nd(ones(*[1] * 9), ones(*[1] * 9)),
    "too many signals": lambda ones: cuconv.volterra_convolve(ones(2**31, 1), [None, ones(1)]),
    r"the limit is 2\^27": lambda ones: cuconv.volterra_convolve(ones(9), [None, ones(2**27 + 1)]),
    r"at most 2\^30 rows": lambda ones: cuconv.sparse_kernel_map(
        ones(2**30 + 1, 1, dtype="int32"), 1
    ),
    r"at most 2\^20 taps": lambda ones: cuconv.sparse_kernel_map(ones(1, 3, dtype="int32"), 103),
    r"each be fewer than 2\^30": lambda ones: cuconv.sparse_conv(
        ones(1, 1), ones(1, 1, 2**30), small_map()
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_size_past_a_limit_is_refused(message):
    gpu = Untouched()
    with pytest.raises(ValueError, match=message):
        REFUSED[message](gpu.ones)
    assert not gpu.kernels
