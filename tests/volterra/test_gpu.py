"""What only a real GPU can show: long signals, streams and memory."""

from functools import partial

import numpy as np
import pytest

import cuconv
from cuconv.volterra import Model, fit, memory_polynomial
from tests.backends import GPU
from tests.data import random_array
from tests.streams import THREADS, assert_threads_get_the_serial_bits
from tests.volterra.cases import forced

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu


def dense(memory, dtype="float64"):
    return [random_array((memory,) * order, dtype, order) for order in range(4)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize(("memory", "band"), [(9, None), (50, None), (120, 30)])
def test_large_kernels_agree_with_the_host(dtype, memory, band):
    x, kernels = random_array((2, 3000), dtype), dense(memory, dtype)
    want = cuconv.volterra_convolve(x.astype(np.result_type(x, float)), kernels, band=band)
    got = cuconv.volterra_convolve(GPU.put(x), kernels, band=band).get()
    assert np.linalg.norm(got - want) < 8 * np.finfo(dtype).eps * np.linalg.norm(want)


def test_more_than_2_to_the_31_samples(reserve):
    reserve(gibibytes=32)
    x, kernels = cupy.zeros(2**31 + 5, "float16"), dense(4)
    end = random_array(300, "float16")
    x[-300:] = GPU.put(end)
    want = cuconv.volterra_convolve(end, kernels)
    for kernel in "term_sum", "nested_gemm":
        with forced(kernel, pick=-1):
            got = cuconv.volterra_convolve(x, kernels)[-303:].get()
        np.testing.assert_allclose(got, want, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("memory", [5, 40])
def test_threads_on_their_own_streams_share_a_model(memory):
    model = Model.from_kernels(dense(memory))
    signals = [GPU.put(random_array(5000, "float64", seed)) for seed in range(THREADS)]
    assert_threads_get_the_serial_bits([partial(model, x) for x in signals])


def test_the_memory_of_a_fit_does_not_grow_with_the_signal():
    peaks = []
    for n in 2**20, 2**22:
        x, pool = GPU.put(random_array(n, "complex64")), cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            model = fit(x, x, memory_polynomial(2, 3))
        peaks.append(pool.total_bytes())
        np.testing.assert_allclose(model.coefficients.get(), np.eye(6)[0], atol=1e-12)
    assert peaks[1] < 1.1 * peaks[0]
