"""What only a real GPU can show: huge arrays, streams and memory."""

from functools import partial
from unittest import mock

import numpy as np
import pytest

import cuconv
from cuconv._layers.algorithms import sources
from tests.backends import GPU
from tests.data import random_array
from tests.layers.cases import check, forced, operands
from tests.streams import THREADS, assert_threads_get_the_serial_bits, hold_up_stream

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu

LAYERS = [
    ((4, 64, 40, 40), (96, 64, 3, 3), {"padding": 1}),
    ((4, 64, 40, 40), (64, 1, 5, 5), {"groups": 64}),
    ((4, 16, 40, 40), (16, 16, 4, 4), {"stride": 2, "groups": 2, "transposing": True}),
]


def test_more_than_2_to_the_31_elements(reserve):
    reserve(gibibytes=32)
    samples = cupy.empty(2**31 + 2**20, "float16")
    period = GPU.put(random_array(2**24 + 1, "float16"))
    for start in range(0, samples.size, period.size):
        samples[start : start + period.size] = period[: samples.size - start]
    cases = [
        ("implicit_gemm", samples.reshape(1, 1, -1), (1, 1, 3), {}),
        ("implicit_gemm", samples.reshape(1, 16, -1, 1024), (16, 16, 3, 3), {}),
        ("pipelined_gemm", samples.reshape(2049, 16, 256, 256), (16, 16, 3, 3), {}),
        (
            "pipelined_gemm",
            samples.reshape(1, -1, 1024, 64).transpose(0, 3, 1, 2),
            (64, 64, 3, 3),
            {},
        ),
        ("direct_layer", samples.reshape(2049, 4, 512, 512), (4, 1, 3, 3), {"groups": 4}),
    ]
    cases.sort(key=lambda case: case[0] == "pipelined_gemm")  # Other GPUs skip from there on.
    for kernel, x, weight_shape, options in cases:
        weight = random_array(weight_shape, "float16", 1)
        with forced(kernel):
            y = cuconv.conv_nd(x, weight, padding="causal", **options)
        rank = x.ndim - 2
        want = cuconv.conv_nd(x[-1, :, *[slice(-40, None)] * rank].get(), weight, **options)
        got = y[-1, :, *[slice(-38, None)] * rank].get()
        np.testing.assert_allclose(got, want, rtol=2e-3, atol=1e-4)
        del y


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
@pytest.mark.parametrize(("x_shape", "weight_shape", "options"), LAYERS)
def test_layers_of_many_blocks(x_shape, weight_shape, options, layout, dtype):
    check(GPU, x_shape, weight_shape, dtype, layout=layout, **options)


@pytest.mark.parametrize(("x_shape", "weight_shape", "options"), LAYERS)
def test_threads_on_their_own_streams_get_the_serial_bits(x_shape, weight_shape, options):
    x, weight, bias = map(GPU.put, operands(x_shape, weight_shape, "float32", **options))
    options = dict(options)
    function = cuconv.conv_transpose_nd if options.pop("transposing", False) else cuconv.conv_nd
    assert_threads_get_the_serial_bits(
        [partial(function, x, weight + shift, bias, **options) for shift in range(THREADS)]
    )


@pytest.mark.parametrize("pick", range(0, 120, 7))
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_pipelines_that_go_round_their_rings_many_times(dtype, pick):
    """Small integers make every sum exact, so any plan must give the same bits."""
    rng = cupy.random.default_rng(pick)
    x, weight = (
        rng.integers(-2, 3, n).astype(dtype) for n in [(24, 136, 37, 40), (136, 136, 4, 4)]
    )
    x = cupy.moveaxis(cupy.moveaxis(x, 1, -1).copy(), -1, 1) if pick % 3 == 0 else x
    function = partial(cuconv.conv_transpose_nd, stride=2) if pick % 2 else cuconv.conv_nd
    with forced("implicit_gemm"):
        want = function(x, weight, padding=1)
    with forced("pipelined_gemm", pick=pick):
        assert all((function(x, weight, padding=1) == want).all() for _ in range(3))


def test_partitions_on_side_streams_keep_the_callers_order():
    """x is written late, and y and the scratch are reused at once."""
    weight = cupy.ones((64, 32, 3), "float32")
    x = cupy.zeros((4, 32, 4096), "float32")
    cupy.cuda.runtime.deviceSynchronize()
    with (
        mock.patch.object(sources, "COPY_BYTES", 1 << 20),
        forced("pipelined_gemm", lambda plan: len(plan.partitions) > 3),
        cupy.cuda.Stream(non_blocking=True),
    ):
        cuconv.conv_nd(x, weight)
        hold_up_stream()
        results = []
        for value in 1, 2, 3:
            x.fill(value)
            results.append(cuconv.conv_nd(x, weight).copy())
        assert [np.unique(y.get()).tolist() for y in results] == [[96], [192], [288]]


def test_a_large_input_is_repacked_within_512_mib():
    x = cupy.random.default_rng(0).integers(-9, 9, (1, 128, 10, 256, 512), "int8").astype("float32")
    weight = cupy.ones((64, 128, 3, 3, 3), "float32")
    with forced("implicit_gemm"):
        want = cuconv.conv_nd(x, weight, padding=1)
    pool = cupy.cuda.MemoryPool()
    with (
        forced("pipelined_gemm", lambda plan: plan.repacks_x),
        cupy.cuda.using_allocator(pool.malloc),
    ):
        y = cuconv.conv_nd(x, weight, padding=1)
    assert pool.total_bytes() - y.nbytes - 2 * weight.nbytes <= 512 << 20 < x.nbytes
    assert (y == want).all()


@pytest.mark.parametrize("groups", [1, 64])
def test_a_warm_call_does_not_wait_and_needs_only_its_weights_again(groups):
    x = cupy.ones((8, 128, 128, 64), "float16").transpose(0, 3, 1, 2)
    weight = cupy.ones((64, 64 // groups, 3, 3), "float16")
    cupy.cuda.runtime.deviceSynchronize()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(pool.malloc):
        output_bytes = cuconv.conv_nd(x, weight, groups=groups).nbytes
        hold_up_stream()
        y = cuconv.conv_nd(x, weight, groups=groups)
        assert not stream.done
        assert pool.total_bytes() - output_bytes < weight.nbytes + 2**16
        assert (y.get() == weight[0].size).all()
