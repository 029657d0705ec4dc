"""What only a real GPU can show: huge arrays, streams, memory, and other libraries' arrays."""

from functools import partial

import numpy as np
import pytest

import cuconv
from benchmarks.cases.rows import ROWS
from cuconv._signal.filter import KEPT_CALLS
from cuconv._signal.planner import (
    CufftPlan,
    GeneralPlan,
    LimbPlan,
    LinePlan,
    OverlapSavePlan,
    PassPlan,
    TilePlan,
)
from tests.backends import GPU
from tests.data import random_array
from tests.signal.cases import EACH_PLAN, forced, operands
from tests.signal.oracle import assert_follows_scipy
from tests.streams import THREADS, assert_threads_get_the_serial_bits, hold_up_stream

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu


def test_more_than_2_to_the_31_samples(reserve):
    reserve(gibibytes=32)
    n = 2**31 + 5
    x, out = cupy.empty(n, "float32"), cupy.empty(n, "float32")
    period = GPU.put(random_array(2**24 + 1, "float32"))
    for start in range(0, n, period.size):
        x[start : start + period.size] = period[: n - start]
    for kind in (LinePlan, OverlapSavePlan, GeneralPlan, CufftPlan, PassPlan):
        halo = 1000 if kind is PassPlan else 15
        h = random_array(2 * halo + 1, "float32", 1) / np.float32(halo / 15)
        out.fill(np.nan)
        with forced(kind):
            cuconv.convolve(x, h, "same", kind.method, out=out)
        for start in (0, n // 3 - 3000, 2**30 - 3000, n - 6000):
            want = np.convolve(x[start : start + 6000].get().astype(float), h, "same")
            keep = slice(halo * (start > 0), 6000 - halo * (start + 6000 < n))
            got = out[start : start + 6000].get()
            np.testing.assert_allclose(got[keep], want[keep], atol=1e-4, err_msg=kind.__name__)

    image, result = (array[: 2**31].reshape(2**16, 2**15) for array in (x, out))
    kernel = random_array((5, 5), "float32", 1)
    with forced(TilePlan):
        cuconv.convolve(image, kernel, "same", out=result)
    want = cuconv.convolve(image[-50:, -50:].get(), kernel, "same")
    np.testing.assert_allclose(result[-48:, -48:].get(), want[2:, 2:], atol=1e-4)


PROBLEMS = [
    *(((2**20,), (taps,)) for taps in (9, 900, 90000)),
    *(((500, 500), (side, side)) for side in (5, 199)),
]


@pytest.mark.parametrize("shapes", PROBLEMS)
def test_threads_on_their_own_streams_get_the_serial_bits(shapes):
    h = GPU.put(random_array(shapes[1], "float32"))
    signals = [GPU.put(random_array(shapes[0], "float32", seed)) for seed in range(THREADS)]
    assert_threads_get_the_serial_bits([partial(cuconv.convolve, x, h) for x in signals])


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
    is_bank = axes == 1
    assert pool.total_bytes() - y.nbytes <= (y.nbytes // 2 if is_bank else 8 << 20)


@pytest.mark.parametrize("row", ["S04", "S10", "S12", "S14", "S18"])
def test_large_transforms_peak_at_half_of_cupyx(row):
    import cupyx.scipy.signal

    def peak(convolve):
        pool = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            convolve(x, h, "same")
        return pool.total_bytes()

    x, h = (cupy.ones(shape, ROWS[row].dtype) for shape in ROWS[row][1:3])
    assert peak(cuconv.convolve) <= max(peak(cupyx.scipy.signal.fftconvolve) / 2, 256 << 20)


@pytest.mark.parametrize(("kind", "dtype", "x_shape", "h_shape"), EACH_PLAN)
def test_a_graph_captures_a_warm_filter(kind, dtype, x_shape, h_shape):
    def refuse(size):
        raise AssertionError(f"{size} bytes were allocated")

    first, h = operands(x_shape, h_shape, dtype, 0)
    apply = cuconv.Filter(h, "same")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, out = GPU.put(first), GPU.put(first)
        with forced(kind):
            apply(x, out)
        stream.begin_capture()
        with cupy.cuda.using_allocator(refuse):
            apply(x, out)
        graph = stream.end_capture()
        # Other calls push the captured one out of the filter's cache, and reuse freed memory.
        for extra in range(1, 2 + KEPT_CALLS):
            apply(cupy.ones((len(x) + extra, *x_shape[1:]), dtype))
        second = random_array(x_shape, dtype, 5)
        x.set(second)
        graph.launch()
        assert_follows_scipy(out.get(), second, h, dtype, by_fft=True, mode="same")


@pytest.mark.parametrize("shapes", PROBLEMS)
def test_threads_share_a_filter(shapes):
    apply = cuconv.Filter(GPU.put(random_array(shapes[1], "float32")))
    signals = [GPU.put(random_array(shapes[0], "float32", seed)) for seed in range(THREADS)]
    assert_threads_get_the_serial_bits([partial(apply, x) for x in signals])


def test_a_filter_too_long_for_one_split_is_exact():
    """With a sparse h, the convolution is a sum of a few shifted copies of x."""
    n, places = 2**24 + 3, [0, 77, 2**23, 2**24 + 2]
    x, h = GPU.put(random_array(n, "int32")), cupy.zeros(n, "int32")
    h[places] = GPU.put(random_array(4, "int32", 1))
    want = cupy.zeros(2 * n - 1, "int32")
    for place in places:
        want[place : place + n] += h[place] * x
    with forced(LimbPlan, lambda plan: len(plan.inner.passes) > 1):
        assert cupy.array_equal(cuconv.convolve(x, h), want)


def test_other_gpu_arrays_give_cupy_results():
    x = cupy.arange(4.0)

    class Foreign:
        __cuda_array_interface__ = x.__cuda_array_interface__

    assert GPU.get(cuconv.convolve(Foreign(), [1.0, 1.0])).tolist() == [0, 1, 3, 5, 3]
