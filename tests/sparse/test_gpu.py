"""What only a real GPU can show: large clouds, streams and memory."""

from functools import partial

import numpy as np
import pytest

import cuconv
from benchmarks.cases.clouds import cloud
from tests.backends import CPU, GPU
from tests.sparse.cases import METHODS, check, make_map, operands, random_cloud
from tests.sparse.oracle import by_neighbors
from tests.streams import THREADS, assert_threads_get_the_serial_bits, hold_up_stream

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu

CUBE = 3, 3, 3


@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"stride": (1, 2, 3), "mode": "full"}])
def test_a_large_map_is_the_host_s(options):
    sites = random_cloud(700_000, (3, 150, 150, 60))
    call = {"coords": sites[:, 1:], "batch": sites[:, 0], "kernel_size": 3, **options}
    got, want = make_map(GPU, **call), make_map(CPU, **call)
    for name in "out_coords", "out_batch", "neighbors":
        np.testing.assert_array_equal(getattr(got, name).get(), getattr(want, name))
    np.testing.assert_array_equal(got.T.neighbors.get(), want.T.neighbors)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dtype", "ins", "outs"), [("float16", 32, 32), ("float16", 136, 256), ("float32", 64, 64)]
)
def test_layers_of_many_blocks(dtype, ins, outs, method):
    coords = cloud("aerial_lidar", 3)
    arrays = operands(len(coords), CUBE, ins, outs, dtype)
    first, second = (check(GPU, make_map(GPU, coords, 3), arrays, method=method) for _ in range(2))
    assert first.tobytes() == second.tobytes()


def test_features_of_more_than_2_to_the_31_elements(reserve):
    reserve(gibibytes=48)
    rows, channels = 2**23 + 1000, 256
    period, weights, _ = operands(4099, (2,), channels, channels, "float16")
    x = GPU.put(period)[cupy.arange(rows) % len(period)]
    kmap = cuconv.sparse_kernel_map(cupy.arange(rows)[:, None] * 3 // 2, 2)
    neighbors = kmap.neighbors[:, -600:].get()
    neighbors = np.where(neighbors < 0, -1, neighbors % len(period))
    want = by_neighbors(neighbors, period.astype(float), weights.astype(float))
    for method in METHODS:
        y = cuconv.sparse_conv(x, weights, kmap, method=method)
        np.testing.assert_allclose(y[-600:].get(), want, rtol=1e-3, atol=1e-3)
        assert (y[: 2 * len(period)] == y[2000 * len(period) : 2002 * len(period)]).all()
        del y


@pytest.mark.parametrize("method", METHODS)
def test_threads_on_their_own_streams_share_a_map(method):
    coords = cloud("lidar_sweep")
    kmap = make_map(GPU, coords, 3)
    x, weights, _ = map(GPU.put, operands(len(coords), CUBE, 32, 32, "float32"))
    layer = partial(cuconv.sparse_conv, method=method)
    assert_threads_get_the_serial_bits(
        [partial(layer, x, weights + i, kmap) for i in range(THREADS)]
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_warm_call_does_not_wait_and_keeps_its_place_in_the_stream(method):
    coords = cloud("lidar_sweep")
    kmap = make_map(GPU, coords, 3)
    x, weights, _ = map(GPU.put, operands(len(coords), CUBE, 32, 32, "float32"))
    want = cuconv.sparse_conv(2 * x, weights, kmap, method=method).get()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(pool.malloc):
        cuconv.sparse_conv(cupy.multiply(x, 1, out=x), weights, kmap, method=method)
        hold_up_stream()
        y = cuconv.sparse_conv(cupy.multiply(x, 2, out=x), weights, kmap, method=method)
        assert not stream.done
        # 3xTF32 packs the weights as two halves.
        assert method == "staged" or pool.total_bytes() - y.nbytes < 2 * weights.nbytes + 2**10
        np.testing.assert_array_equal(y.get(), want)
