"""Bad input is refused with its cause."""

import copy
from unittest import mock

import numpy as np
import pytest

import cuconv
from cuconv import KernelMap, sparse_conv, sparse_kernel_map
from tests.backends import EMULATED, Backend
from tests.emulator import Emulator
from tests.sparse.cases import make_map, random_cloud

COORDS = np.array([[0, 0, 0], [0, 0, 1], [4, -5, 6]])
KMAP = sparse_kernel_map(COORDS, 3)


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("coords", "options", "error", "message"),
    [
        (COORDS / 2, {}, TypeError, "coords must hold integers; got dtype float64.*floor"),
        (COORDS > 0, {}, TypeError, "coords must hold integers"),
        (COORDS[0], {}, ValueError, r"coords must have shape \(rows, D\); got \(3,\)"),
        (np.zeros((1, 7), int), {}, ValueError, "D from 1 to 6"),
        (np.zeros((1, 0), int), {}, ValueError, "D from 1 to 6"),
        (COORDS, {"kernel_size": 0}, ValueError, "kernel_size must be at least 1"),
        (COORDS, {"kernel_size": 2.5}, TypeError, "kernel_size must be an int"),
        (COORDS, {"kernel_size": (3, 3)}, ValueError, r"kernel_size=\(3, 3\) has 2 items for 3"),
        (COORDS, {"kernel_size": 1000}, ValueError, r"at most 2\^20 taps"),
        (COORDS, {"stride": (1, 0, 1)}, ValueError, "stride must be at least 1"),
        (COORDS, {"dilation": -1}, ValueError, "dilation must be at least 1"),
        (COORDS, {"mode": "valid"}, ValueError, "mode='valid'"),
        (COORDS, {"batch": [0, 1]}, ValueError, "batch has 2 numbers for 3 rows"),
        (COORDS, {"batch": [0.0, 1, 2]}, TypeError, "batch must hold integers"),
        (COORDS, {"batch": COORDS}, ValueError, "batch must have shape"),
        (COORDS, {"out_coords": COORDS[:, :2]}, ValueError, "out_coords has shape .* D=3"),
        (COORDS, {"out_coords": COORDS * 1.0}, TypeError, "out_coords must hold integers"),
        (COORDS, {"out_coords": COORDS, "batch": [0] * 3}, ValueError, "the pair"),
        (COORDS, {"out_coords": (COORDS, [0] * 3)}, ValueError, "Pass batch too"),
        (np.broadcast_to(0, (2**30 + 1, 1)), {}, ValueError, r"at most 2\^30 rows"),
        (np.broadcast_to(0, (2**30, 3)), {"kernel_size": 99}, ValueError, "the map is too large"),
    ],
)
def test_bad_arguments_of_a_map(coords, options, error, message):
    no_work = mock.patch("cuconv._sparse.host_mapping.find_mapping", side_effect=AssertionError)
    with no_work, pytest.raises(error, match=message):
        sparse_kernel_map(coords, **{"kernel_size": 3, **options})


@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"mode": "full"}])
def test_a_duplicate_is_shown(backend, options):
    coords = random_cloud(600, (20, 20, 20))
    coords[[17, 400, 599]] = -30, 2, 1
    with pytest.raises(
        ValueError, match=r"^coords has a duplicate: rows 17 and 400.*\(-30, 2, 1\)"
    ):
        make_map(backend, coords, 3, **options)
    batch = np.zeros(600, int)
    batch[[400, 599]] = 8
    with pytest.raises(ValueError, match=r"rows 400 and 599 .* in batch 8"):
        make_map(backend, coords, 3, batch=batch, **options)
    with pytest.raises(ValueError, match="out_coords has a duplicate: rows 17 and 400"):
        make_map(backend, COORDS, 3, out_coords=backend.put(coords), **options)


@pytest.mark.parametrize(
    ("coords", "options", "message"),
    [
        ([[0] * 3, [2**21 - 3] * 3], {}, "the box around coords is too large for 64-bit keys"),
        ([[0] * 3, [2**20] * 3], {"batch": [0, 8]}, "too large .* 9 batch numbers"),
        ([[0] * 3], {"dilation": 2**21}, "too large .* with the kernel"),
        ([[0] * 3], {"out_coords": [[0] * 3, [2**40] * 3]}, "box around out_coords is too large"),
        ([[-(2**63)]], {}, f"coords holds {-(2**63)}, which is too large"),
        (np.array([[2**64 - 1]], "uint64"), {}, f"coords holds {2**64 - 1}, which is too large"),
        ([[0]], {"batch": [2**63 - 1]}, "batch holds .* too large"),
    ],
)
def test_a_box_too_large_for_the_keys(backend, coords, options, message):
    with pytest.raises(ValueError, match=message):
        make_map(backend, coords, 3, **options)


@pytest.mark.parametrize(
    ("neighbors", "n_in", "kernel_size", "message"),
    [
        ([[0, 1], [2, 3]], 3, 2, r"neighbors\[1, 1\] is 3, which is out of range for n_in=3"),
        ([[0, -2]], 3, 1, r"neighbors\[0, 1\] is -2, which is out of range"),
        ([[2**32]], 3, 1, "out of range"),
        (np.array([[2**64 - 1]], "uint64"), 3, 1, "out of range"),
        ([[0]], 0, 1, "out of range for n_in=0"),
        ([[0, 1, -1, -1], [2, -1, 0, 2]], 3, 2, r"neighbors\[1\] has input row 2 repeated"),
        ([[0], [1]], 3, 3, "a row for each tap of kernel_size=3"),
        ([[0], [1]], 3, (2, 2), "a row for each tap"),
        ([0, 1], 3, 2, "neighbors must have shape"),
        ([[0]], -1, 1, "n_in must be at least 0"),
    ],
)
def test_bad_neighbors(backend, neighbors, n_in, kernel_size, message):
    with pytest.raises(ValueError, match=message):
        KernelMap.from_neighbors(backend.put(neighbors), n_in, kernel_size)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"features": ones(4, 2)}, ValueError, "features has 4 rows, but kmap was made for 3"),
        ({"features": ones(3)}, ValueError, r"features must have shape .*\(3,\)"),
        ({"features": ones(3, 4)}, ValueError, "features has 4 channels.* takes 2"),
        ({"weights": ones(27, 2, 5)}, ValueError, r"a kernel of shape \(3, 3, 3\)"),
        ({"weights": ones(3, 9, 1, 2, 5)}, ValueError, r"a kernel of shape \(3, 3, 3\)"),
        ({"weights": ones(5)}, ValueError, "a kernel of shape"),
        ({"bias": ones(2)}, ValueError, r"bias has shape \(2,\).* needs \(5,\)"),
        ({"bias": ones(5, dtype="float64")}, TypeError, "bias has dtype float64"),
        ({"features": ones(3, 2, dtype="float16")}, TypeError, "weights has dtype float32"),
        ({"features": ones(3, 2, dtype="int32")}, TypeError, "features has dtype int32. Convert"),
        ({"kmap": COORDS}, TypeError, "kmap must be a KernelMap"),
        ({"method": "gemm"}, ValueError, "method='gemm'"),
        ({"precision": "fp16"}, ValueError, "precision='fp16'"),
        ({"parallel": 0}, ValueError, "parallel must be at least 1"),
        ({"parallel": 1.5}, TypeError, "parallel must be an int"),
        ({"out": EMULATED.put(ones(3, 4))}, ValueError, r"out has shape \(3, 4\)"),
        ({"out": EMULATED.put(ones(3, 5, dtype="float64"))}, ValueError, "out has dtype"),
    ],
)
@pytest.mark.parametrize("is_plain", [False, True])
def test_bad_arguments_of_a_layer(changes, error, message, is_plain):
    out = EMULATED.put(ones(3, 5))
    call = {"features": ones(3, 2), "weights": ones(3, 3, 3, 2, 5), "kmap": KMAP, **changes}
    if is_plain:
        call |= {
            name: EMULATED.put(call[name]) for name in {"features", "weights", "bias"} & {*call}
        }
    with cuconv.profile() as run, pytest.raises(error, match=message):
        sparse_conv(**{"out": None if is_plain else out, **call})
    assert not run.stages
    assert (out == 1).all()


@pytest.mark.parametrize("put", [np.asarray, EMULATED.put])
def test_a_map_on_another_gpu(put):
    kmap = make_map(Backend("emulator", Emulator()), COORDS, 1)
    with pytest.raises(ValueError, match="on both"):
        sparse_conv(EMULATED.put(ones(3, 2)), put(ones(1, 1, 1, 2, 2)), kmap)


def test_a_map_is_shared_by_copies():
    assert copy.deepcopy([KMAP])[0] is copy.copy(KMAP) is KMAP


def test_a_map_is_not_made_by_calling_its_class():
    with pytest.raises(TypeError, match="sparse_kernel_map"):
        KernelMap()
