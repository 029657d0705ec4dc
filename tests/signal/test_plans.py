"""Every GPU plan, forced, against SciPy, at sizes around its tiles.

Dtypes and tap counts select kernel instances, so each test fixes them and draws the rest.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._signal.planner import CufftPlan, GeneralPlan, LinePlan, OverlapSavePlan, TilePlan
from tests.data import around, fewer, layouts, seeds
from tests.signal.cases import (
    any_shapes,
    batches,
    boundaries,
    calls,
    check,
    covering,
    forced,
    modes,
    operands,
    picks,
)
from tests.signal.oracle import assert_follows_scipy


@pytest.mark.parametrize(
    ("dtypes", "taps"),
    [
        *(("float32", taps) for taps in (2, 16, 31, 256, 257, 530)),
        ("float64", 19),
        ("float16", 9),
        ("bfloat16", 9),
        ("complex64", 13),
        ("complex64 float32", 13),
        ("float32 complex128", 6),
        ("int16 float32", 20),
        ("int32", 63),
        ("int8 uint8", 5),
        ("int64", 11),
        ("bool", 4),
    ],
)
@given(data=st.data(), vectors=st.sampled_from([3, 5]), batch=batches(), call=calls(), seed=seeds)
def test_direct_line(device, dtypes, taps, data, vectors, batch, call, seed):
    tile = 64 * 16 * vectors // max(np.result_type(*dtypes.split()).itemsize, 4)
    outputs = data.draw(around(1, tile, 3 * tile))
    n = max(outputs + data.draw(st.sampled_from([0, taps - 1, 1 - taps])), taps)
    x, h = operands((batch[0], n), (batch[1], taps), dtypes, seed)
    with forced(LinePlan, lambda plan: plan.tile == tile):
        check(device, x, h, "direct", axes=1, **call)


@pytest.mark.parametrize(
    ("dtypes", "taps"),
    [
        *(("float32", taps) for taps in [(2, 2), (5, 5), (15, 15), (13, 9), (3, 37)]),
        ("float64", (4, 7)),
        ("complex64", (3, 6)),
        ("complex128 float64", (3, 3)),
        ("uint8 float32", (3, 3)),
        ("float16", (2, 3)),
        ("int32", (3, 4)),
    ],
)
@given(data=st.data(), call=calls(), seed=seeds, pick=picks)
def test_direct_tile_in_2d(device, dtypes, taps, data, call, seed, pick):
    shape = [max(data.draw(around(1, 32, 64, 128)), k) for k in taps]
    x, h = operands(shape, taps, dtypes, seed)
    with forced(TilePlan, pick=pick):
        check(device, x, h, "direct", **call)


@pytest.mark.parametrize("taps", [(3, 3), (5, 5), (2, 7), (9, 9)])
@given(
    width=st.sampled_from([12, 64, 98, 100, 200]),
    shift=st.integers(0, 4),
    mode=modes,
    boundary=boundaries,
    pick=picks,
)
def test_direct_tile_on_aligned_rows(device, taps, width, shift, mode, boundary, pick):
    """Rows of whole vectors are staged in wide copies, where their start and end allow it."""
    image, h = operands((70, 204), taps, "float32", width)
    window = slice(None), slice(shift, shift + width)
    with forced(TilePlan, lambda plan: plan.copy.length > 1, pick):
        got = cuconv.convolve(device.put(image)[window], h, mode, "direct", **boundary)
    assert_follows_scipy(device.get(got), image[window], h, "float32", mode=mode, **boundary)


@pytest.mark.parametrize(("dtypes", "taps"), [("float32", (5, 5, 5)), ("int64", (2, 3, 2))])
@given(data=st.data(), call=calls(), seed=seeds, pick=picks)
def test_direct_tile_in_3d(device, dtypes, taps, data, call, seed, pick):
    sizes = around(1, 8), around(1, 16), around(1, 32, 64)
    shape = [max(data.draw(size), k) for size, k in zip(sizes, taps, strict=True)]
    x, h = operands(shape, taps, dtypes, seed)
    with forced(TilePlan, pick=pick):
        check(device, x, h, "direct", **call)


@pytest.mark.parametrize(
    ("x_shape", "h_shape", "axes"),
    [
        ((65, 129), (9, 1), 0),  # Along a strided axis.
        ((310, 3), (301, 1), 0),  # The same, in segments.
        ((65, 31), (1, 7), 1),  # Short rows.
        ((9, 17, 33), (1, 3, 3), (1, 2)),  # A stack of images.
        ((17, 18, 9), (3, 3, 1), (0, 1)),  # Channels last.
        ((2, 17, 33), (2, 3, 3), (1, 2)),  # A filter for each image.
        ((3, 20, 2, 9), (1, 5, 2, 1), 1),
        ((14, 3, 4), (13, 2, 2), None),  # Planes in segments.
    ],
)
@given(call=calls(), seed=seeds, pick=picks)
def test_direct_tile_over_batch_axes(device, x_shape, h_shape, axes, call, seed, pick):
    x, h = operands(x_shape, h_shape, "float32", seed)
    with forced(TilePlan, pick=pick):
        check(device, x, h, "direct", axes=axes, **call)


@pytest.mark.parametrize(
    ("kind", "dtypes", "rank"),
    [
        *((GeneralPlan, "float32", rank) for rank in (1, 2, 3, 5)),
        (GeneralPlan, "complex128", 2),
        (GeneralPlan, "int16", 4),
        *((CufftPlan, "float32", rank) for rank in (1, 2, 3, 4)),
        (CufftPlan, "complex128", 5),
        (CufftPlan, "float64 complex64", 2),
        (CufftPlan, "int8 float32", 4),
        (CufftPlan, "float16", 1),
    ],
)
@given(data=st.data(), call=calls(), seed=seeds, pick=picks)
def test_plans_for_any_rank(device, kind, dtypes, rank, data, call, seed, pick):
    x_shape, h_shape, axes = data.draw(any_shapes(rank))
    x, h = operands(*covering(x_shape, h_shape, axes, call["mode"]), dtypes, seed)
    with forced(kind, pick=pick):
        check(device, x, h, kind.method, axes=axes, **call)


def test_cufft_turns_its_axes_twice(device):
    with forced(CufftPlan):
        check(device, *operands((3, 2, 3, 2, 4, 2, 3), (2,) * 7, "float32", 0), "fft")


@pytest.mark.parametrize("group_threads", [32, 256])
@pytest.mark.parametrize("dtypes", ["float32", "int64"])
@given(taps=around(513, 8192), extra=st.integers(0, 9), batch=batches(), seed=seeds)
def test_general_thread_groups_split_long_sums(
    device, group_threads, dtypes, taps, extra, batch, seed
):
    x, h = operands((batch[0], taps + extra), (batch[1], taps), dtypes, seed)
    with forced(GeneralPlan, lambda plan: plan.group_threads == group_threads):
        check(device, x, h, "direct", mode="valid", axes=1)


@pytest.mark.parametrize("boundary", ["fill", "symm"])
@pytest.mark.parametrize(
    ("taps", "axis"), [((1031, 1), 0), ((7, 3), 0), ((2, 9, 2), 1), ((2, 2, 16, 2), 2)]
)
def test_a_quad_splits_the_taps_of_any_axis(device, taps, axis, boundary):
    x, h = operands(tuple(k + 6 for k in taps), taps, "float32", 0)
    with forced(GeneralPlan, lambda plan: (plan.group_threads, plan.split_axis) == (4, axis)):
        check(device, x, h, "direct", boundary=boundary)


@pytest.mark.parametrize(
    ("dtypes", "size"),
    [
        *(("float32", 2**power) for power in range(8, 15)),
        ("float64", 2048),
        ("complex64", 4096),
        ("complex128", 512),
        ("complex64 float32", 256),
        ("float32 complex64", 256),
        ("float16", 256),
        ("int16 float32", 256),
    ],
)
@given(data=st.data(), batch=batches(), call=calls(), seed=seeds)
def test_overlap_save(device, dtypes, size, data, batch, call, seed):
    span = size if "complex" in dtypes else 2 * size
    taps = data.draw(around(3, 33, span // 4 + 1, span // 2))
    hop = span - (taps + 30) // 32 * 32
    n = max(data.draw(around(1, hop, 2 * hop, 5 * hop if size < 4096 else 3 * hop)), taps)
    batch = batch if size < 4096 else (1, 1)
    x, h = operands((batch[0], n), (batch[1], taps), dtypes, seed)
    with forced(OverlapSavePlan, lambda plan: is_line(plan, size, interleaved=False)):
        check(device, x, h, "fft", axes=1, **call)


def is_line(plan, size, interleaved):
    return (plan.transform.size, plan.transform.interleaved) == (size, interleaved)


@pytest.mark.parametrize(
    ("dtypes", "size"),
    [
        ("float32", 256),
        ("float32", 1024),
        ("float64", 512),
        ("complex64", 512),
        ("complex128", 256),
    ],
)
@given(data=st.data(), channels=around(3, 8), shared=st.booleans(), call=calls(), seed=seeds)
def test_overlap_save_across_channels(device, dtypes, size, data, channels, shared, call, seed):
    span = size if "complex" in dtypes else 2 * size
    taps = data.draw(around(3, span // 3))
    n = max(data.draw(around(1, *(times * (span - taps + 1) for times in (1, 2, 4)))), taps)
    x, h = operands((n, channels), (taps, 1 if shared else channels), dtypes, seed)
    with forced(OverlapSavePlan, lambda plan: is_line(plan, size, interleaved=True)):
        check(device, x, h, "fft", axes=0, **call)


@pytest.mark.parametrize(
    ("dtypes", "size", "rank"),
    [
        ("float32", 1024, 2),
        ("float32", 4096, 2),
        ("complex64", 2048, 2),
        ("uint8 float64", 1024, 2),
        ("float32", 4096, 3),
        ("complex128", 2048, 3),
    ],
)
@given(data=st.data(), batch=batches(), call=calls(), seed=seeds)
def test_overlap_save_on_boxes(device, dtypes, size, rank, data, batch, call, seed):
    taps = [data.draw(st.integers(2, {2: 17, 3: 5}[rank])) for _ in range(rank)]
    sides = [1, 16, 32, *[64, 130] * (rank == 2)]
    shape = [max(data.draw(around(*(s + d for s in sides for d in (0, 1 - k)))), k) for k in taps]
    place = data.draw(st.integers(0, rank))
    shapes = (np.insert(each, place, b) for each, b in zip((shape, taps), batch, strict=True))
    x, h = operands(*shapes, dtypes, seed)
    with forced(OverlapSavePlan, lambda plan: plan.transform.size == size):
        check(device, x, h, "fft", axes=np.delete(range(rank + 1), place), **call)


@pytest.mark.parametrize("dtype", ["float32", "float16", "complex64"])
@fewer(0.25)
@given(n=around(8, 16, 32, 256), layout=layouts, seed=seeds)
def test_a_circle_of_any_length_beside_a_segment(device, dtype, n, layout, seed):
    """A thread's samples lie 16 or 64 apart, and so go round a short circle many times."""
    x, h = operands((2, n), (2, n), dtype, seed)
    with forced(OverlapSavePlan, lambda plan: is_line(plan, 256 if n < 40 else 1024, False)):
        check(device, x, h, "fft", axes=1, boundary="wrap", layouts=(layout, "contiguous"))
