"""The schedule, what the planner chooses, and that NVRTC compiles it for each GPU."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from benchmarks.cases.clouds import cloud
from benchmarks.cases.sparse import SparseLayer
from cuconv._primitives.copying import copied
from cuconv._sparse import planner as plan
from cuconv._sparse.algorithms.schedule import pattern_bits
from cuconv._sparse.algorithms.statistics import BAND_ROWS, STRIP_ROWS
from cuconv._sparse.problem import state_problem
from tests.backends import EMULATED, Backend
from tests.emulator import (
    ARCHITECTURES,
    EMULATOR,
    H100,
    SHARED_BYTES,
    Collector,
    Witness,
    limits_of,
)
from tests.nvrtc import assert_compiles, kernel_files
from tests.planning import searches
from tests.reliability.dry_run import load_sparse
from tests.sparse.cases import METHODS, make_map, operands, random_cloud

SURFACE = plan.MapStatistics(200_000, 11, 14, 16)


def test_sorting_the_rows_saves_most_of_the_zeros():
    coords = cloud("lidar_sweep")[:8000]
    kmap = make_map(EMULATED, coords, 3)
    schedule = kmap._op.map.schedule_on(EMULATOR)
    present = copied(schedule.records).get()[:, -27 * BAND_ROWS :].reshape(-1, 27, BAND_ROWS) >= 0
    unsorted = kmap.neighbors.get() >= 0
    assert present.sum() == unsorted.sum()
    sorted_strips = present.reshape(-1, STRIP_ROWS).any(1).sum()
    assert sorted_strips < 0.5 * unsorted.reshape(-1, STRIP_ROWS).any(1).sum()

    bands = copied(schedule.turns).get()
    assert sorted(bands) == list(range(len(bands)))
    assert (np.diff(present.any(2).sum(1)[bands]) <= 0).all()


@given(st.lists(st.integers(1, 7) | st.just(40), min_size=1, max_size=3).map(tuple))
def test_taps_share_a_bit_only_when_there_are_too_many(shape):
    bits = pattern_bits(shape).reshape(shape)
    assert bits.max() < 32
    assert bits[tuple((size - 1) // 2 for size in shape)] == 0
    assert len(np.unique(bits)) == bits.size or (bits.size > 32 and len(np.unique(bits)) > 8)


def test_similar_clouds_share_a_plan():
    features, weights, _ = operands(530, (3, 3), 8, 8, "float32")
    with searches(plan) as choose:
        for rows in range(500, 530, 3):
            kmap = make_map(EMULATED, random_cloud(530, (30, 30))[:rows], 3)
            cuconv.sparse_conv(features[:rows], weights, kmap)
    assert choose.call_count <= 3


def test_a_layer_s_problem_is_stated_once_for_clouds_of_any_size():
    features, weights, _ = map(EMULATED.put, operands(50, (3, 3), 7, 5, "float32"))
    state_problem.cache_clear()
    for rows in 50, 31, 1:
        kmap = make_map(EMULATED, random_cloud(rows, (9, 9)), 3)
        assert cuconv.sparse_conv(features[:rows], weights, kmap).shape == (rows, 5)
    assert state_problem.cache_info().misses == 1


@given(
    *[st.sampled_from([1, 3, 18, 64, 1000])] * 2,
    st.sampled_from(["float16", "float32", "float64"]),
    st.sampled_from([1, 300, 10**8]),
    st.sampled_from(list(SHARED_BYTES)),
)
def test_some_plan_fits_every_gpu(ins, outs, dtype, rows, capability):
    statistics = SURFACE._replace(outputs=rows)
    choice = plan.choose(
        SparseLayer("", ins, outs, dtype).geometry, statistics, limits_of(capability)
    )
    assert choice.tiling.shared_bytes <= SHARED_BYTES[capability]
    assert choice.method == "fused" or choice.buffer_bytes < H100.memory_bytes / 16


@pytest.mark.parametrize(("stride", "kernels"), [(1, 3), (2, 4)])
def test_a_map_s_kernels_are_all_bound_before_one_runs(stride, kernels):
    """So a GPU compiles them side by side."""

    class Counter(Witness):
        def run(self, *arguments):
            counts.append(len(self.kernels))
            super().run(*arguments)

    counts = []
    make_map(Backend("emulator", Counter()), random_cloud(9, (4, 4, 4)), 2, stride=stride)
    assert counts == [kernels] * kernels


@pytest.fixture(scope="module")
def small_kernels():
    witness = Witness()
    kmap = make_map(Backend("emulator", witness), random_cloud(9, (4, 4, 4)), 2, stride=2)
    assert kmap.T.out_coords.shape == (9, 3)
    for method in METHODS:
        cuconv.sparse_conv(*operands(9, (2, 2, 2), 8, 8, "float16")[:2], kmap, method=method)
    points = Backend("emulator", witness).put(np.ones((2, 3), "float32"))
    cuconv.voxelize(points, 1, points)
    assert {kernel.path for kernel in witness.kernels} > kernel_files("sparse")
    return [kernel for kernel in witness.kernels if kernel.name != "sparse_gemm"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_small_kernels_compile(small_kernels, architecture):
    assert_compiles(small_kernels, architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("ins", "outs", "dtype"),
    [
        (256, 256, "float16"),
        (3, 18, ml_dtypes.bfloat16.__name__),
        (64, 64, "float32"),
        (18, 32, "float64"),
    ],
)
def test_the_gemm_compiles(ins, outs, dtype, architecture):
    collector, geometry = (
        Collector(limits_of(architecture)),
        SparseLayer("", ins, outs, dtype).geometry,
    )
    load_sparse(collector, plan.choose(geometry, SURFACE, collector.limits))
    assert_compiles(collector.kernels, architecture)
