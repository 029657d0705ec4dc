"""That NVRTC compiles the kernels, and what only a real GPU can show."""

import numpy as np
import pytest
import scipy.signal

import cuconv
from tests.backends import GPU
from tests.data import random_array
from tests.emulator import ARCHITECTURES, Collector, limits_of
from tests.nvrtc import assert_compiles, kernel_files
from tests.resample.test_functions import assert_close
from tests.streams import hold_up_stream


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_kernels_compile(architecture):
    collector = Collector(limits_of(architecture))
    cuconv.resample_poly(collector.empty((10**5,), "float32"), 160, 147)
    cuconv.upfirdn(np.ones(127, "float32"), collector.empty((10**5,), "complex64"), down=8)
    cuconv.resample_poly(collector.empty((100, 100), "int16"), 2, 3)
    cuconv.resample_poly(collector.empty((10**6,), "float32"), 1, 1000)
    cuconv.resample_poly(collector.empty((5, 5), "float64"), 2, 3)
    assert {kernel.path for kernel in collector.kernels} == kernel_files("resample")
    assert_compiles(collector.kernels, architecture)


@pytest.mark.gpu
def test_more_than_2_to_the_31_samples(reserve):
    import cupy

    reserve(gibibytes=32)
    x, h = cupy.tile(GPU.put(random_array(4101, "int8")), 2**19), random_array(25, "float32")
    for rows in x[:, None], x.reshape(-1, 16):
        want = scipy.signal.upfirdn(h, rows[-3000:].get().astype(float), 4, 3, axis=0)[-2000:]
        assert_close(cuconv.upfirdn(h, rows, 4, 3, axis=0)[-2000:].get(), want, "float32")


@pytest.mark.gpu
def test_warm_calls_do_not_wait():
    import cupy

    x, stream = GPU.put(random_array(10**5, "float32")), cuconv.BlockFilter(np.ones(9, "float32"))
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as queue:
        for warm in False, False, True:
            if warm:
                hold_up_stream()
            cuconv.resample_poly(x, 3, 2, padtype="mean")
            stream.push(x)
        assert not queue.done
