"""`convolve_chunked` gives the one-shot result within any budget."""

import mmap
import re
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._chunks import aliasing, api, plan, stream
from cuconv._planning.run import Call
from cuconv._runtime.availability import usable_gpu
from tests.backends import CPU, EMULATED
from tests.data import fewer, lay_out, layouts, random_array
from tests.emulator import EMULATOR, Collector
from tests.signal.cases import any_shapes, convolve_modes, covering
from tests.signal.oracle import assert_follows_scipy


@pytest.fixture
def gpu(backend):
    """Stands in for the machine's own."""
    found = EMULATOR if backend is EMULATED else None if backend is CPU else usable_gpu()
    with mock.patch.object(api, "usable_gpu", return_value=found):
        yield found


def least_memory(*arguments, **options):
    with pytest.raises(ValueError, match="too small for the halo") as refusal:
        cuconv.convolve_chunked(*arguments, **options, memory=0)
    return int(re.search(r"would do is memory=(\d+)", str(refusal.value))[1])


def chunks_of(*arguments, **options):
    """The result, and the chunks that made it."""
    chosen, choose = [], plan.choose
    with mock.patch.object(plan, "choose", lambda *a: chosen.append(choose(*a)) or chosen[0]):
        return cuconv.convolve_chunked(*arguments, **options), chosen[0]


def mapped(path, array, mode="r", **options):
    array.tofile(path)
    return np.memmap(path, array.dtype, mode, shape=array.shape, **options)


@fewer(0.75)
@given(
    st.integers(1, 3).flatmap(lambda rank: any_shapes(rank, shortest=1)),
    convolve_modes,
    st.sampled_from(["float32", "float32", "complex128", "int32"]),
    st.tuples(layouts, layouts, layouts),
    st.floats(0, 1),
)
def test_any_budget_gives_the_one_shot_result(gpu, shapes, mode, dtype, laid, share):
    axes = shapes[2]
    a, b = map(random_array, covering(*shapes, mode), [dtype] * 2, (0, 1))
    in1, in2, out = map(
        lay_out, [CPU] * 3, (a, b, 0 * cuconv.convolve(a, b, mode, axes=axes)), laid
    )
    # The emulator would take seconds over hundreds of chunks.
    spare = share**2 * out.nbytes * (5 if gpu else 100) + out.nbytes / 4 * (gpu is EMULATOR)
    memory = least_memory(in1, in2, mode, axes=axes) + int(spare)
    assert cuconv.convolve_chunked(in1, in2, mode, axes=axes, out=out, memory=memory) is out
    assert_follows_scipy(out, a, b, dtype, by_fft=True, mode=mode, axes=axes)


@pytest.mark.parametrize(
    ("x_shape", "h_shape", "dtype", "memory"),
    [
        ((100_003,), (1023,), "float32", 400_000),
        ((255,), (50_000,), "int16", 900_000),
        ((301, 203), (9, 12), ">f4", 200_000),
    ],
)
def test_many_chunks_of_a_larger_problem(gpu, x_shape, h_shape, dtype, memory):
    a, b = random_array(x_shape, dtype), random_array(h_shape, dtype, 1)
    memory = memory // (8 if gpu and dtype == "int16" else 1)
    y, chunks = chunks_of(a, b, memory=memory)
    assert len(chunks) > 4
    assert chunks.memory <= memory
    assert_follows_scipy(y, a, b, np.dtype(dtype).newbyteorder("="), by_fft=True)


@pytest.mark.parametrize("order", ["C", "F"])
def test_pinned_arrays_are_staged_only_at_their_ends(device, order):
    gpu = EMULATOR if device is EMULATED else usable_gpu()
    x, out = (gpu.pinned((4000, 4), np.dtype("float32")) for _ in range(2))
    x[...], h = random_array(x.shape, "float32"), random_array((9, 1), "float32")
    x, h, out = (array.T if order == "F" else array for array in (x, h, out))
    with (
        mock.patch.object(api, "usable_gpu", return_value=gpu),
        mock.patch.object(stream, "_copy", wraps=stream._copy) as copy,
    ):
        _, chunks = chunks_of(x, h, "same", out=out, memory=50_000)
    assert_follows_scipy(out, x, h, "float32", by_fft=True, mode="same")
    assert len(chunks) >= 8
    assert sum(len(call.args[2]) for call in copy.call_args_list) <= 6  # Three are of h.


@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm", "reflect", "edge"])
@pytest.mark.parametrize("mode", ["full", "same"])
def test_every_boundary_over_many_chunks(gpu, boundary, mode):
    x, h = random_array((61, 50, 2), "uint8"), random_array((4, 7, 5), "float32")
    options = {"boundary": boundary, "fillvalue": -0.5}
    memory = least_memory(x, h, mode, **options) + (20_000 if gpu else 200_000)
    y, chunks = chunks_of(x, h, mode, memory=memory, **options)
    assert len(chunks) > 3
    np.testing.assert_allclose(y, cuconv.convolve(x, h, mode, **options), 0, 0.05)


def test_a_nan_stays_local(gpu):
    x, h = np.ones(3000, np.float32), np.ones(100, np.float32)
    x[[0, 1499]] = np.nan
    y = cuconv.convolve_chunked(x, h, memory=least_memory(x, h) + 8000)
    np.testing.assert_allclose(y, np.convolve(x, h), rtol=1e-5)


@pytest.mark.parametrize("mode", ["full", "same"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_nan_tap_does_not_meet_the_padding(gpu, mode, value):
    x, h = np.ones((40, 50), np.float32), np.ones((5, 4), np.float32)
    h[0, 3] = value
    y = cuconv.convolve_chunked(x, h, mode, memory=least_memory(x, h, mode) + 8000)
    np.testing.assert_array_equal(y, cuconv.convolve(x, h, mode, "direct"))
    assert np.isfinite(y).any()


def test_scalars_products_and_empty_batches(gpu):
    assert cuconv.convolve_chunked(2, 3.5) == 7
    np.testing.assert_array_equal(cuconv.convolve_chunked([[1], [2]], [[3, 4]]), [[3, 4], [6, 8]])
    assert cuconv.convolve_chunked(np.ones((0, 5)), np.ones((1, 2)), axes=1).shape == (0, 6)


def test_the_least_budget_is_the_least(gpu):
    x, h = random_array((30, 9), "float32"), random_array((5, 4), "float32")
    least, out = least_memory(x, h, "valid"), np.zeros((26, 6), np.float32)
    with pytest.raises(ValueError, match=rf"kernel of shape \(5, 4\).*memory={least}"):
        cuconv.convolve_chunked(x, h, "valid", out=out, memory=least - 1)
    assert not out.any()
    cuconv.convolve_chunked(x, h, "valid", out=out, memory=least)
    assert_follows_scipy(out, x, h, "float32", mode="valid")


def test_the_bar_counts_finished_chunks(gpu, capsys):
    x = np.ones(5000, np.float32)
    count = len(chunks_of(x, x[:9], memory=least_memory(x, x[:9]) + 10_000, progress=True)[1])
    assert count > 4
    assert f"{count}/{count}" in capsys.readouterr().err
    cuconv.convolve_chunked(x, x[:9])
    assert not capsys.readouterr().err
    with mock.patch.dict(sys.modules, {"tqdm.auto": None}):  # noqa: SIM117
        with pytest.raises(ImportError, match="pip install tqdm"):
            cuconv.convolve_chunked(x, x[:9], progress=True)


def test_an_error_midway_leaves_the_next_call_whole(gpu):
    x, h = np.ones(5000, np.float32), np.ones(9, np.float32)
    memory = least_memory(x, h) + 10_000
    failing = mock.patch.object(Call, "run", side_effect=[0] * 3 + [KeyboardInterrupt])
    with failing, pytest.raises(KeyboardInterrupt):
        cuconv.convolve_chunked(x, h, memory=memory)
    np.testing.assert_array_equal(cuconv.convolve_chunked(x, h, memory=memory), np.convolve(x, h))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_host_memory_does_not_grow_with_mapped_files(tmp_path, dtype):
    h, peaks = random_array(255, dtype), []
    cuconv.convolve_chunked(random_array(2**20, dtype), h, memory=2**22)  # It loads modules.
    for n in 2**20, 2**23:
        x = mapped(tmp_path / f"x{n}", random_array(n, dtype), "r+")
        x[9] = np.nan if dtype == "float32" else 0  # That takes the most memory.
        out = np.memmap(tmp_path / f"y{n}", dtype, "w+", shape=n)
        tracemalloc.start()
        cuconv.convolve_chunked(x, h, "same", out=out, memory=2**22)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        tail = np.fromfile(tmp_path / f"y{n}", dtype)[-5127:-127]
        assert_follows_scipy(tail, x[-5254:], h, dtype, by_fft=True, mode="valid")
    assert peaks[1] < min(2**22, peaks[0] + 2**17)


def test_nor_does_it_grow_on_the_way_through_a_gpu(tmp_path):
    """No kernel runs. The peak takes in the pinned buffers and the GPU's own."""
    h, peaks = random_array(255, "float32"), []
    for n in 2**21, 2**21, 2**24:  # The first loads modules.
        x, out = (np.memmap(tmp_path / name, "float32", "w+", shape=n) for name in "xy")
        with mock.patch.object(api, "usable_gpu", return_value=(device := Collector())):
            tracemalloc.start()
            cuconv.convolve_chunked(x, h, "same", out=out, memory=2**22)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert device.kernels
        del x, out
    assert peaks[2] < peaks[1] + 2**19  # Under 1% of what the input grew by.


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("x_shape", "h_shape", "dtype"),
    [
        ((2**25,), (1023,), "float32"),
        ((2**25,), (300_000,), "float32"),
        ((2**23,), (5000,), "int32"),
        ((3000, 3000), (201, 201), "float64"),
        ((300, 300, 300), (21, 21, 21), "float32"),
        ((50, 50, 50, 50), (9, 9, 9, 9), "float32"),
    ],
)
def test_the_gpu_stays_within_the_budget(x_shape, h_shape, dtype):
    import cupy

    x, h, pool = random_array(x_shape, dtype), random_array(h_shape, dtype), cupy.cuda.MemoryPool()
    pool.set_limit(2**26 + 2**20)  # The last is for the plan's tables.
    with cupy.cuda.using_allocator(pool.malloc), cupy.cuda.Stream(non_blocking=True):
        y, chunks = chunks_of(x, h, "same", memory=2**26)
    assert len(chunks) > (4 if chunks.limits.capability == 90 else 3)  # Others need less scratch.
    want = cuconv.convolve(cupy.asarray(x), h, "same").get()
    np.testing.assert_allclose(y, want, rtol=0, atol=1e-5 * abs(want).max() * (dtype != "int32"))


def test_a_bad_out_is_refused_before_anything_is_written(tmp_path):
    x, h = mapped(tmp_path / "x", np.ones(100), "r+"), np.ones(3)
    (tmp_path / "link").symlink_to(tmp_path / "x")
    for out, error, message in [
        (x[50:], ValueError, "shares memory with in1"),
        (np.memmap(tmp_path / "link", float, "r+", 8 * 50), ValueError, "shares memory with in1"),
        (mapped(tmp_path / "y", np.zeros(50)), ValueError, "read-only"),
        (np.zeros(51), ValueError, r"has shape \(51,\)"),
        (np.zeros(50, "float32"), ValueError, "has dtype float32"),
        ([0] * 50, TypeError, "got a list"),
        (EMULATOR.upload(np.zeros(50)), ValueError, "takes host arrays"),
    ]:
        before = np.array(out)
        with pytest.raises(error, match=message):
            cuconv.convolve_chunked(np.asarray(x)[1:51], h, "same", out=out)
        np.testing.assert_array_equal(out, before)
    with pytest.raises(ValueError, match="shares memory with in2"):
        cuconv.convolve_chunked(x[:3], h, "same", out=h)


@pytest.mark.parametrize("has_list_of_maps", [True, False])
@pytest.mark.parametrize("route", ["descriptor", "renamed", "mmap", "tensor"])
def test_one_file_is_known_by_any_route(tmp_path, monkeypatch, route, has_list_of_maps):
    if not has_list_of_maps:
        monkeypatch.setattr(aliasing, "_MAPS", tmp_path / "absent")
    with open(tmp_path / "x", "w+b") as file:
        np.ones(100).tofile(file)
        with open(file.fileno(), "r+b", closefd=False) as unnamed:
            x = np.memmap(unnamed if route == "descriptor" else file, float)
        if route == "mmap":
            x = np.frombuffer(mmap.mmap(file.fileno(), 0))
    if route == "tensor":
        x = pytest.importorskip("torch").from_numpy(x) if has_list_of_maps else x
    out = np.memmap((tmp_path / "x").rename(tmp_path / "y"), float, "r+")
    with pytest.raises(ValueError, match="shares memory with in1"):
        cuconv.convolve_chunked(x, [1, 1], "same", out=out)
    assert (out == 1).all()


def test_out_may_be_another_part_of_the_inputs_file_or_array(tmp_path):
    x = mapped(tmp_path / "x", np.ones(100))[:50]
    pairs = np.ones((50, 2))
    for in1, out in (x, np.memmap(tmp_path / "x", float, "r+", 8 * 50)), pairs.T:
        cuconv.convolve_chunked(in1, [1, 1], "same", out=out)
        np.testing.assert_array_equal(out, [1] + [2] * 49)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (([1], EMULATOR.upload(np.ones(1))), {}, ValueError, "in2 is on emulator"),
        (([1], [1]), {"memory": 1e9}, TypeError, "memory must be an int"),
        (([1], [1], "half"), {}, ValueError, "mode='half'"),
        ((np.broadcast_to(1.0, 2**50), [1]), {}, ValueError, "Pass a memory map as out"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=message):
        cuconv.convolve_chunked(*arguments, **options)


def test_host_tensors_give_a_tensor():
    torch = pytest.importorskip("torch")
    assert torch.equal(cuconv.convolve_chunked(torch.arange(3), [1, 1]), torch.tensor([0, 1, 3, 2]))
