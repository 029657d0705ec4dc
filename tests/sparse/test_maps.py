"""Output sites and neighbours, against sets of tuples."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv import KernelMap
from cuconv._sparse.algorithms import sorting
from tests.data import LAYOUTS, lay_out, seeds
from tests.sparse.cases import clouds, make_map, random_cloud
from tests.sparse.oracle import offsets_of, reference_map, sites_of


def out_sites(backend, kmap):
    batch = kmap.out_batch
    return sites_of(backend.get(kmap.out_coords), None if batch is None else backend.get(batch))


def assert_is_reference(backend, kmap, **call):
    outputs, neighbors = reference_map(**call)
    assert out_sites(backend, kmap) == outputs
    np.testing.assert_array_equal(backend.get(kmap.neighbors), neighbors, strict=True)


@given(clouds(least=0))
def test_sites_and_neighbors(backend, call):
    kmap = make_map(backend, **call)
    assert_is_reference(backend, kmap, **call)
    assert (kmap.out_batch is None) == (call["batch"] is None)
    offsets = offsets_of(
        call["kernel_size"],
        call["dilation"],
        call["coords"].shape[1],
        call["stride"] if call["mode"] == "same" else 1,
    )
    assert list(map(tuple, backend.get(kmap.offsets).tolist())) == offsets


@given(clouds(ranks=(1, 3), least=0), st.integers(0, 40), seeds)
def test_given_output_sites_keep_their_order(backend, call, rows, seed):
    rank = call["coords"].shape[1]
    targets = random_cloud(rows, (1 if call["batch"] is None else 5, *[40 // rank] * rank), seed)
    coords, batch = backend.put(targets[:, 1:]), backend.put(targets[:, 0])
    out_coords = coords if call["batch"] is None else (coords, batch)
    kmap = make_map(backend, out_coords=out_coords, **call)
    assert_is_reference(backend, kmap, outputs=list(map(tuple, targets.tolist())), **call)


def test_a_distant_output_site_does_not_wrap_round_into_the_cloud(backend):
    out_coords = backend.put(np.array([[2**62], [0], [3]]))
    kmap = make_map(backend, np.array([[0], [1]]), 2, stride=4, out_coords=out_coords)
    assert backend.get(kmap.neighbors).tolist() == [[-1, 0, -1], [-1, 1, -1]]


@given(clouds(ranks=(1, 3), least=0))
def test_the_transposed_map_leads_back(backend, call):
    kmap = make_map(backend, **call)
    forward, back = backend.get(kmap.neighbors), backend.get(kmap.T.neighbors)
    assert back.shape == (len(forward), len(call["coords"]))
    pairs = {(tap, row, output) for (tap, output), row in np.ndenumerate(forward) if row >= 0}
    assert pairs == {(tap, row, out) for (tap, row), out in np.ndenumerate(back) if out >= 0}
    assert out_sites(backend, kmap.T) == sites_of(call["coords"], call["batch"])
    assert kmap.T is kmap.T
    assert kmap.T.T is kmap


def test_a_map_is_freed_with_its_last_name_and_its_transpose_lives_on(backend):
    call = {"coords": random_cloud(50, (6, 6, 6)), "kernel_size": 2, "stride": 2}
    gc.disable()
    try:
        kmap = make_map(backend, **call)
        transposed, alive = kmap.T, weakref.ref(kmap)
        del kmap
        assert alive() is None
    finally:
        gc.enable()
    assert_is_reference(backend, transposed.T, **call)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["int16", "uint8", "int32"])
def test_any_layout_and_integer_dtype(backend, dtype, layout):
    sites = random_cloud(200, (2, 7, 8, 9), low=2).astype(dtype)
    placed = lay_out(backend, sites, layout)
    kmap = cuconv.sparse_kernel_map(placed[:, 1:], 3, stride=2, batch=placed[:, 0])
    assert_is_reference(
        backend, kmap, coords=sites[:, 1:], batch=sites[:, 0], kernel_size=3, stride=2
    )
    assert kmap.out_coords.dtype == kmap.out_batch.dtype == dtype


def test_host_arguments_follow_the_others(device):
    coords, batch = np.array([[3, 1], [4, 1], [4, 1]], ">i4"), [0, 0, 7]
    kmap = cuconv.sparse_kernel_map(coords, 3, batch=device.put(batch))
    assert_is_reference(device, kmap, coords=coords, batch=batch, kernel_size=3)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 0), ("int16", 32767), ("uint64", 0)])
def test_output_sites_beyond_the_dtype_widen_it(backend, dtype, value):
    kmap = make_map(backend, np.array([[value]], dtype), 3, mode="full")
    assert backend.get(kmap.out_coords).tolist() == [[value - 1], [value], [value + 1]]
    assert kmap.out_coords.dtype == "int64"


@pytest.mark.parametrize(
    "options", [{}, {"stride": 2}, {"stride": 2**31 - 1}, {"mode": "full", "stride": (1, 2, 3)}]
)
@pytest.mark.parametrize("origin", [0, -(2**62), 2**62 - 2**21])
def test_a_box_that_only_just_fits_the_keys(backend, origin, options):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (2**21 - 8)
    coords = origin + (corners[:, None] + random_cloud(6, (3, 3, 3), low=0)).reshape(-1, 3)
    kmap = make_map(backend, coords, 3, **options)
    assert_is_reference(backend, kmap, coords=coords, kernel_size=3, **options)


@pytest.mark.parametrize("parts", [1, 2, 128])
def test_sites_of_several_chunks_are_sorted(device, parts):
    call = {"coords": random_cloud(4500, (900, 900)), "kernel_size": (1, 2), "stride": (1, 2)}
    with mock.patch.object(sorting, "_MAX_PARTS", parts):
        assert_is_reference(device, make_map(device, **call), **call)


def test_a_huge_dilation_takes_no_time(backend):
    call = {"coords": np.array([[0], [10**9 + 7]]), "kernel_size": 3, "dilation": 10**9 + 7}
    for options in {}, {"mode": "full", "stride": 6}:
        assert_is_reference(backend, make_map(backend, **call, **options), **call, **options)


def test_stride_two_keeps_the_last_plane_of_an_odd_extent(backend):
    coords = np.indices((5, 5)).reshape(2, -1).T
    neighbors = backend.get(make_map(backend, coords, 2, stride=2).neighbors)
    assert sorted(neighbors[neighbors >= 0]) == list(range(25))


def test_a_map_cannot_be_changed(backend):
    coords = backend.put(np.array([[0, 0], [0, 1]]))
    kmap = cuconv.sparse_kernel_map(coords, 3)
    coords[...] = 5
    for name in "neighbors", "out_coords", "offsets":
        before = backend.get(getattr(kmap, name)).copy()
        with pytest.raises(AttributeError):
            setattr(kmap, name, before)
        if backend.name == "cpu":
            assert not getattr(kmap, name).flags.writeable
        else:
            getattr(kmap, name)[...] = 9
        np.testing.assert_array_equal(backend.get(getattr(kmap, name)), before)
    assert backend.get(kmap.out_coords).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize(("kernel_size", "layout"), [(3, "contiguous"), ((3, 3, 3), "transposed")])
def test_a_map_from_neighbors(backend, kernel_size, layout):
    made = make_map(backend, random_cloud(300, (9, 9, 9)), 3, stride=2)
    neighbors = backend.get(made.neighbors)
    given = lay_out(backend, neighbors.astype("int64"), layout)
    kmap = KernelMap.from_neighbors(given, 300, kernel_size)
    given[...] = 0
    np.testing.assert_array_equal(backend.get(kmap.neighbors), neighbors, strict=True)
    np.testing.assert_array_equal(backend.get(kmap.T.neighbors), backend.get(made.T.neighbors))
    np.testing.assert_array_equal(backend.get(kmap.offsets), backend.get(made.offsets))
    assert kmap.out_coords is kmap.out_batch is kmap.T.out_coords is None
    assert "from 300 to" in repr(kmap)


@pytest.mark.parametrize(
    ("size", "stride"), [(2, 2), (3, 3), (4, 4), (5, 4), (3, 2), ((4, 3), (4, 1))]
)
def test_a_strided_layer_sees_every_site(backend, size, stride):
    coords = np.argwhere(np.ones((9, 8))) - 3
    kmap = cuconv.sparse_kernel_map(backend.put(coords), size, stride=stride)
    neighbors, outputs, offsets = map(backend.get, (kmap.neighbors, kmap.out_coords, kmap.offsets))
    assert set(neighbors.flat) >= set(range(len(coords)))
    assert (backend.get(kmap.T.neighbors) >= 0).any(axis=0).all()
    taps, rows = (neighbors >= 0).nonzero()
    np.testing.assert_array_equal(
        coords[neighbors[taps, rows]], outputs[rows] * stride + offsets[taps]
    )
