"""`sparse_conv` against dense layers, its identities, and what troubles other libraries."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._base.integers import round_up
from cuconv._runtime.executable import SCRATCH_ALIGNMENT
from tests.backends import CPU, Backend
from tests.data import LAYOUTS, around, fewer, lay_out, layouts, random_array, seeds
from tests.emulator import Emulator, limits_of
from tests.sparse.cases import (
    DTYPES,
    METHODS,
    check,
    clouds,
    forced,
    kernel_shape,
    make_map,
    operands,
    random_cloud,
)
from tests.sparse.oracle import assert_follows, by_neighbors, dense_layer, reference_map, sites_of

CUBE = 3, 3, 3
methods = st.sampled_from(METHODS)


def run(backend, kmap, features, weights, **options):
    return backend.get(cuconv.sparse_conv(*map(backend.put, (features, weights)), kmap, **options))


@given(clouds(), st.sampled_from(["auto", *METHODS]), st.booleans())
def test_it_is_a_dense_correlation_read_at_the_output_sites(backend, call, method, flip):
    features, weights, bias = operands(len(call["coords"]), kernel_shape(call), 3, 2, "float32")
    y = run(
        backend, make_map(backend, **call), features, weights, bias=bias, method=method, flip=flip
    )

    inputs, (outputs, _) = sites_of(call["coords"], call["batch"]), reference_map(**call)
    options = {
        "outputs": outputs,
        "stride": call["stride"],
        "dilation": call["dilation"],
        "mode": call["mode"],
    }
    weights = np.flip(weights, range(weights.ndim - 2)) if flip else weights
    if outputs:
        assert_follows(y, partial(dense_layer, inputs, **options), features, weights, bias)
    assert len(y) == len(outputs)


@fewer(0.5)
@given(clouds(ranks=(2, 3)), methods, seeds, st.integers(-(10**6), 10**6))
def test_shuffling_and_shifting_the_cloud_change_no_bit(backend, call, method, seed, shift):
    rows = len(call["coords"])
    features, weights, _ = operands(rows, kernel_shape(call), 8, 8, "float32")
    order = np.random.default_rng(seed).permutation(rows)
    moved = {
        **call,
        "coords": call["coords"][order] + shift * np.array(call["stride"]),
        "batch": None if call["batch"] is None else call["batch"][order],
    }
    kmap, moved_map = make_map(backend, **call), make_map(backend, **moved)
    same_rows = call["mode"] == "same" and np.all(np.equal(call["stride"], 1))
    place = order if same_rows else slice(None)
    want = backend.get(kmap.out_coords)[place] + shift
    np.testing.assert_array_equal(backend.get(moved_map.out_coords), want)
    want = run(backend, kmap, features, weights, method=method)[place]
    got = run(backend, moved_map, features[order], weights, method=method)
    # BLAS rounds a row by its place in the matrix.
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * (backend is CPU))


@fewer(0.5)
@given(clouds(ranks=(1, 3)), methods)
def test_the_transposed_map_gives_the_adjoint(backend, call, method):
    kmap = make_map(backend, **call)
    x, weights, _ = operands(len(call["coords"]), kernel_shape(call), 4, 4, "float64")
    y = run(backend, kmap, x, weights, method=method)
    probe = random_array(y.shape, "float64", 5)
    back = run(backend, kmap.T, probe, weights.swapaxes(-1, -2), method=method)
    assert np.vdot(y, probe) == pytest.approx(np.vdot(x, back), abs=1e-9)


@fewer(0.3)
@given(clouds(ranks=(2, 3)), methods)
def test_batches_do_not_mix(backend, call, method):
    rows = len(call["coords"])
    features, weights, _ = operands(rows, kernel_shape(call), 4, 4, "float64")
    batch = np.arange(rows) % 2 if call["batch"] is None else call["batch"]
    kmap = make_map(backend, **{**call, "batch": batch})
    y = run(backend, kmap, features, weights, method=method)
    for number in np.unique(batch):
        alone = make_map(
            backend, **{**call, "coords": call["coords"][batch == number], "batch": None}
        )
        want = run(backend, alone, features[batch == number], weights, method=method)
        np.testing.assert_allclose(y[backend.get(kmap.out_batch) == number], want, atol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@fewer(0.25)
@given(
    around(32, 64, 256, 512),
    st.sampled_from([1, 3, 8, 18, 32, 40, 64, 72]),
    st.sampled_from([1, 3, 8, 18, 32, 64, 96, 136]),
    st.tuples(layouts, layouts, layouts),
    st.fixed_dictionaries(
        {
            "method": methods,
            "flip": st.booleans(),
            "precision": st.sampled_from(["fp32", "tf32"]),
            "parallel": st.sampled_from([1, 4, 100]),
        }
    ),
    st.booleans(),
    st.integers(0, 1000),
)
def test_every_plan(device, dtype, rows, ins, outs, placing, options, biased, pick):
    kmap = make_map(device, random_cloud(rows, (3, 400), pick), (2, 3))
    features, weights, bias = operands(rows, (2, 3), ins, outs, dtype)
    with forced(pick=pick):
        check(device, kmap, (features, weights, bias if biased else None), placing, **options)


@pytest.mark.parametrize(
    ("dtype", "ins", "outs", "method"),
    [
        ("float16", 136, 256, "fused"),
        ("float16", 32, 130, "staged"),
        ("float16", 3, 64, "fused"),
        (DTYPES[1], 64, 70, "staged"),
    ],
)
@fewer(0.1)
@given(st.integers(0, 1000))
def test_warpgroups(device, dtype, ins, outs, method, pick):
    kmap = make_map(device, random_cloud(140, (400,), pick), 3)
    features, weights, bias = operands(140, (3,), ins, outs, dtype)
    with forced(lambda each: each.tiling.policy.is_async, pick):
        y = check(device, kmap, (features, weights, bias), method=method)
        weights[2, ins - 1, 9] = np.inf
        spoilt = run(device, kmap, features, weights, bias=bias, method=method).astype(float)
    reached = device.get(kmap.neighbors)[2] >= 0
    assert np.isinf(spoilt[reached, 9]).all()
    np.testing.assert_allclose(spoilt[~reached], y[~reached].astype(float), rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_gpus_without_tensor_cores(dtype, method):
    backend = Backend("emulator", Emulator(limits_of(75)))
    kmap = make_map(backend, random_cloud(70, (5, 30)), (1, 3))
    check(backend, kmap, operands(70, (1, 3), 40, 18, dtype), method=method)


@pytest.mark.parametrize("method", METHODS)
class TestTroubles:
    @pytest.mark.parametrize("dtype", ["float16", "float32"])
    @pytest.mark.parametrize(("ins", "outs"), [(3, 18), (18, 3)])
    def test_3_and_18_channels(self, backend, method, ins, outs, dtype):
        kmap = make_map(backend, random_cloud(100, (7, 7, 7)), 3)
        check(backend, kmap, operands(100, CUBE, ins, outs, dtype), method=method)

    def test_negative_coordinates(self, backend, method):
        kmap = make_map(backend, np.array([[-3], [-2], [-1], [0]]), 2, stride=2)
        y = run(backend, kmap, [[1.0], [2], [4], [8]], [[[1.0]], [[10.0]]], method=method)
        assert backend.get(kmap.out_coords).tolist() == [[-2], [-1], [0]]
        assert y.tolist() == [[10], [42], [8]]

    def test_a_kernel_of_125_taps(self, backend, method):
        kmap = make_map(backend, random_cloud(300, (20, 20, 20)), 5)
        check(backend, kmap, operands(300, (5, 5, 5), 8, 8, "float16"), method=method)

    def test_one_point(self, backend, method):
        kmap = make_map(backend, np.array([[5, -6, 7]]), 3)
        check(backend, kmap, operands(1, CUBE, 4, 4, "float64"), method=method)

    @pytest.mark.parametrize("options", [{}, {"stride": 2}, {"mode": "full"}])
    def test_an_empty_cloud(self, backend, method, options):
        kmap = make_map(backend, np.zeros((0, 3), "int32"), 3, **options)
        features, weights, _ = operands(0, CUBE, 4, 5, "float32")
        assert kmap.out_coords.shape == (0, 3)
        for each in kmap, kmap.T:
            assert run(backend, each, features, weights, method=method).shape == (0, 5)

    @pytest.mark.parametrize(("rows", "ins"), [(0, 4), (2, 0), (2, 4)])
    def test_outputs_with_no_products_are_the_bias(self, backend, method, rows, ins):
        far = backend.put(random_cloud(300, (9, 9, 9), low=50))
        kmap = make_map(backend, random_cloud(rows, CUBE), 3, out_coords=far)
        features, weights, bias = operands(rows, CUBE, ins, 4, "float64")
        y = run(backend, kmap, features, weights, bias=bias, method=method)
        np.testing.assert_array_equal(y, np.broadcast_to(bias, (300, 4)))
        assert not run(backend, kmap, features, weights, method=method).any()
        assert run(backend, kmap, features, weights[..., :0], method=method).shape == (300, 0)

    def test_the_same_bits_twice_on_any_number_of_streams(self, backend, method):
        coords = random_cloud(400, (9, 9, 9))
        features, weights, _ = operands(400, CUBE, 8, 8, "float32")
        first, second = (
            run(backend, make_map(backend, coords, 3), features, weights, method=method, parallel=n)
            for n in (1, 3)
        )
        assert first.tobytes() == second.tobytes()

    @pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
    def test_nan_and_infinity_reach_only_the_rows_that_read_them(self, backend, method, dtype):
        kmap = make_map(backend, random_cloud(150, (20, 20)), 3)
        features, weights, bias = operands(150, (3, 3), 72, 18, dtype)
        features[7, 1], features[90, 70] = np.nan, np.inf
        weights[0, 1, 69, 3], weights[2, 2, 13, 17] = np.inf, np.nan
        y = run(backend, kmap, features, weights, bias=bias, method=method).astype(float)
        want = by_neighbors(
            backend.get(kmap.neighbors), features.astype(float), weights.astype(float)
        )
        assert np.isfinite(want[:, 3]).any()
        assert np.isfinite(want[:, 17]).any()
        np.testing.assert_allclose(y, want + bias, rtol=2e-3, atol=1e-3)

    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_out_in_any_layout(self, backend, method, layout):
        kmap = make_map(backend, random_cloud(40, (9, 9)), 3)
        features, weights, _ = operands(40, (3, 3), 8, 8, "float32")
        out = lay_out(backend, np.zeros_like(features), layout)
        assert cuconv.sparse_conv(features, weights, kmap, method=method, out=out) is out
        layer = partial(by_neighbors, backend.get(kmap.neighbors))
        assert_follows(backend.get(out), layer, features, weights)

    def test_out_may_be_the_features(self, backend, method):
        kmap = make_map(backend, random_cloud(300, (20, 20)), 3)
        features, weights, _ = operands(300, (3, 3), 8, 8, "float32")
        want, x = run(backend, kmap, features, weights, method=method), backend.put(features)
        cuconv.sparse_conv(x, weights, kmap, method=method, out=x)
        np.testing.assert_array_equal(backend.get(x), want)


@pytest.mark.parametrize("shape", [(1,), (1, 1, 1)])
def test_one_tap_from_neighbors_suits_a_kernel_of_any_rank(backend, shape):
    kmap = cuconv.KernelMap.from_neighbors(backend.put([[2, -1, 0]]), 3, 1)
    check(backend, kmap, operands(3, shape, 4, 4, "float64"))


def test_the_call_runs_where_the_map_or_any_array_is(device):
    coords = random_cloud(40, (9, 9))
    features, weights, _ = operands(40, (3, 3), 8, 8, "float32")
    want = run(device, make_map(device, coords, 3), features, weights)
    np.testing.assert_array_equal(run(device, make_map(CPU, coords, 3), features, weights), want)
    y = cuconv.sparse_conv(features.astype(">f4"), weights.tolist(), make_map(device, coords, 3))
    np.testing.assert_array_equal(device.get(y), want)


def test_a_profile_times_gather_gemm_and_scatter_apart(device):
    kmap = make_map(device, random_cloud(300, (20, 20)), 3)
    features, weights, _ = operands(300, (3, 3), 8, 8, "float32")
    with cuconv.profile() as fused:
        run(device, kmap, features, weights, method="fused")
    with cuconv.profile() as staged:
        run(device, kmap, features, weights, method="staged")
    assert [stage.name for stage in fused.stages] == ["pack_weights", "sparse_gemm"]
    assert [stage.name for stage in staged.stages] == ["pack_weights", "gather", "gemm", "scatter"]
    assert all(stage.seconds > 0 for stage in staged.stages)
    parts = 1 if "CUDA cores" in fused.stages[-1].plan else 2
    assert fused.stages[-1].scratch_bytes == round_up(parts * weights.nbytes, SCRATCH_ALIGNMENT)
    pairs = np.count_nonzero(device.get(kmap.neighbors) >= 0)
    assert staged.stages[-1].scratch_bytes > (2 * pairs - 300) * features[0].nbytes
