"""What only a real card can show: huge arrays, streams, memory, and other libraries' arrays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuconv
from cuconv._signal.plan import CufftPlan, GeneralPlan, LinePlan, OverlapSavePlan, TilePlan
from tests.backends import GPU
from tests.data import random_array
from tests.signal.cases import forced
from tests.signal.oracle import assert_follows_scipy
from tests.streams import hold_up_stream

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu


def test_more_than_2_to_the_31_samples():
    """One test for all plans, so that parallel workers do not each need 17 GiB."""
    if cupy.cuda.runtime.memGetInfo()[0] < 32 << 30:
        pytest.skip("needs 32 GiB of free GPU memory")
    n = 2**31 + 5
    x, out = cupy.empty(n, "float32"), cupy.empty(n, "float32")
    period = GPU.put(random_array(2**24 + 1, "float32"))
    for start in range(0, n, period.size):
        x[start : start + period.size] = period[: n - start]
    h = random_array(31, "float32", 1)
    for kind in (LinePlan, OverlapSavePlan, GeneralPlan, CufftPlan):
        out.fill(np.nan)
        with forced(kind):
            cuconv.convolve(x, h, "same", out=out)
        for start in (0, n // 3 - 3000, 2**30 - 3000, n - 6000):
            want = np.convolve(x[start : start + 6000].get().astype(float), h, "same")
            keep = slice(15 * (start > 0), 6000 - 15 * (start + 6000 < n))
            got = out[start : start + 6000].get()
            np.testing.assert_allclose(got[keep], want[keep], atol=1e-4, err_msg=kind.__name__)

    image, result = (array[: 2**31].reshape(2**16, 2**15) for array in (x, out))
    kernel = random_array((5, 5), "float32", 1)
    with forced(TilePlan):
        cuconv.convolve(image, kernel, "same", out=result)
    want = cuconv.convolve(image[-50:, -50:].get(), kernel, "same")
    np.testing.assert_allclose(result[-48:, -48:].get(), want[2:, 2:], atol=1e-4)
    del x, out, image, result
    cupy.get_default_memory_pool().free_all_blocks()


PROBLEMS = [((2**20,), (9,)), ((2**20,), (900,)), ((500, 500), (5, 5)), ((500, 500), (99, 99))]


@pytest.mark.parametrize("shapes", PROBLEMS)
def test_threads_on_their_own_streams_get_the_serial_bits(shapes):
    h = GPU.put(random_array(shapes[1], "float32"))
    signals = [GPU.put(random_array(shapes[0], "float32", seed)) for seed in range(4)]
    serial = [cuconv.convolve(x, h).get() for x in signals]

    def work(x):
        with cupy.cuda.Stream(non_blocking=True):
            return [y.get() for y in [cuconv.convolve(x, h) for _ in range(10)]]

    with ThreadPoolExecutor(4) as pool:
        for results, want in zip(pool.map(work, signals), serial, strict=True):
            for got in results:
                np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("shapes", PROBLEMS)
def test_a_warm_call_queues_on_the_current_stream_and_does_not_wait(shapes):
    x, h = (random_array(shape, "float32") for shape in shapes)
    source, taps = GPU.put(x), h.copy()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        signal = cupy.zeros_like(source)
        for _ in range(2):
            cupy.copyto(signal, -source)
            cuconv.convolve(signal, taps)
        stream.synchronize()
        hold_up_stream()
        cupy.copyto(signal, source)
        y = cuconv.convolve(signal, taps)
        taps[...] = 0  # Host arguments may be reused at once.
        assert not stream.done
        assert_follows_scipy(y.get(), x, h, "float32", by_fft=True)


@pytest.mark.parametrize(
    ("x_dtype", "x_shape", "h_shape", "axes"),
    [
        ("float32", (2**24,), (31,), None),
        ("int16", (2**24,), (1023,), None),
        ("uint8", (4096, 4096), (5, 5), None),
        ("float32", (50000, 384), (301, 1), 0),
        ("float32", (2048, 8192), (2048, 511), 1),
    ],
)
def test_direct_and_fused_plans_need_little_scratch(x_dtype, x_shape, h_shape, axes):
    x, h = cupy.ones(x_shape, x_dtype)[::-1], cupy.ones(h_shape, "float32")
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        y = cuconv.convolve(x, h, axes=axes)
    assert pool.total_bytes() - y.nbytes <= 8 << 20


def test_other_gpu_arrays_give_cupy_results():
    x = cupy.arange(4.0)

    class Foreign:
        __cuda_array_interface__ = x.__cuda_array_interface__

    assert GPU.get(cuconv.convolve(Foreign(), [1.0, 1.0])).tolist() == [0, 1, 3, 5, 3]


def test_tensors_are_read_as_they_appear():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([1 + 2j, 3 - 1j], device="cuda")
    assert cuconv.convolve(tensor.conj(), [1]).tolist() == [1 - 2j, 3 + 1j]
    assert cuconv.convolve(tensor.conj().imag, [1]).tolist() == [-2, 1]
    with pytest.raises(ValueError, match="in1 requires a gradient"):
        cuconv.convolve(tensor.requires_grad_(), [1])
