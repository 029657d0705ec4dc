"""Wherever SciPy sums directly, "auto" is as accurate in every output; and no plan loses range."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import cuconv
from benchmarks.cases.signals import Case
from cuconv._chunks import api as chunks
from cuconv._signal import planner as plan
from cuconv._signal.planner import CufftPlan, OverlapSavePlan, PartitionedPlan, PassPlan
from cuconv._signal.scipy_rule import scipy_sums_directly
from tests.backends import CPU
from tests.data import fewer, random_array, seeds
from tests.emulator import H100
from tests.signal.cases import boundaries, forced, modes
from tests.signal.oracle import PAD_MODES, convolution
from tests.structured.data import (
    assert_within,
    at_scale,
    operands,
    scales,
    structured_array,
    structures,
    wide,
)

PROMISED = 2**12
FUSED = [
    ("float32", (1500,), (70,)),
    ("float32", (6000,), (255,)),
    ("float64", (1500,), (5,)),
    ("complex64", (900,), (33,)),
    ("float32", (700, 9), (20, 1)),
    ("float32", (70, 90), (9, 12)),
    ("complex64", (20, 21, 22), (3, 4, 5)),
]


def windows_of(x, shape, mode, boundary="fill", fillvalue=0):
    """Each output's window of the extended signal, as (*output, *tap)."""
    how = {"constant_values": fillvalue} if boundary == "fill" else {"mode": PAD_MODES[boundary]}
    sides = {"full": lambda k: (k - 1, k - 1), "same": lambda k: (k // 2, (k - 1) // 2)}
    widths = [sides.get(mode, lambda k: (0, 0))(k) for k in shape]
    return sliding_window_view(np.pad(x, widths, **how), shape)


def assert_is_local(got, x, h, mode="full", **boundary):
    taps = tuple(range(x.ndim, 2 * x.ndim))
    want = np.tensordot(windows_of(wide(x), h.shape, mode, **boundary), np.flip(wide(h)), h.ndim)
    peaks = windows_of(abs(wide(x)), h.shape, mode, **boundary).max(taps)
    assert_within(got, want, peaks * abs(wide(h)).sum(), PROMISED)


@pytest.mark.parametrize(("dtype", "x_shape", "h_shape"), FUSED)
@fewer(0.5)
@given(
    structure=structures,
    scale=scales,
    mode=modes,
    boundary=boundaries,
    pick=st.integers(0, 1),
    seed=seeds,
)
def test_the_fused_kernel(
    device, dtype, x_shape, h_shape, structure, scale, mode, boundary, pick, seed
):
    x, h = operands(x_shape, h_shape, dtype, structure, scale, seed)
    boundary = {} if scale and "fillvalue" in boundary else boundary
    with forced(OverlapSavePlan, pick=pick):
        got = device.get(cuconv.convolve(device.put(x), device.put(h), mode, **boundary))
    assert_is_local(got, x, h, mode, **boundary)


@pytest.mark.parametrize(
    ("dtype", "x_shape", "h_shape"),
    [("float32", (2000,), (3500,)), ("complex64", (40, 30), (50, 41))],
)
@fewer(0.2)
@given(structure=structures, scale=scales, boundary=boundaries, seed=seeds)
def test_partitioned_convolution(device, dtype, x_shape, h_shape, structure, scale, boundary, seed):
    x, h = operands(x_shape, h_shape, dtype, structure, scale, seed)
    boundary = {} if scale and "fillvalue" in boundary else boundary
    boundary = boundary or {"boundary": "wrap"}  # With zero padding the larger input would be x.
    with forced(PartitionedPlan):
        got = device.get(cuconv.convolve(device.put(x), device.put(h), "same", **boundary))
    assert_is_local(got, x, h, "same", **boundary)


@fewer(0.6)
@given(
    shapes=st.sampled_from(
        [((3000,), (300,)), ((900,), (800,)), ((6, 7), (5, 4)), ((4000,), (9,))]
    ),
    dtype=st.sampled_from(["float32", "float64"]),
    structure=structures,
    scale=scales,
    mode=modes,
    seed=seeds,
)
def test_the_plan_that_auto_takes(backend, shapes, dtype, structure, scale, mode, seed):
    x, h = operands(*shapes, dtype, structure, scale, seed)
    assert scipy.signal.choose_conv_method(x, h, mode) == "direct"
    assert_is_local(backend.get(cuconv.convolve(backend.put(x), backend.put(h), mode)), x, h, mode)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("taps", [np.ones(255), np.hanning(701), np.eye(1, 400, 9)[0]], ids=len)
@pytest.mark.parametrize("wave", [np.ones_like, np.cos, lambda t: np.sign(np.sin(t * t))])
def test_a_window_that_is_barely_loud_keeps_the_bound(dtype, taps, wave):
    """Dense waves at full scale make a transform's largest errors."""
    import cupy

    time = np.arange(2**21, dtype=float)
    x = (wave(time) * np.where(time % 4000 < 800, 2.0**-7, 0.9999)).astype(dtype)
    h = taps.astype(dtype)
    got = cuconv.convolve(cupy.asarray(x), cupy.asarray(h), "valid").get()
    want = scipy.signal.oaconvolve(wide(x), wide(h), "valid")
    peaks = scipy.ndimage.maximum_filter1d(abs(x), len(h))[len(h) // 2 :][: len(got)]
    assert_within(got, want, peaks * abs(h).sum(), PROMISED / 2)


@pytest.mark.parametrize(("dtype", "x_shape", "h_shape"), [FUSED[0], FUSED[4], FUSED[5]])
@fewer(0.3)
@given(structure=structures, mode=modes, seed=seeds)
def test_non_negative_inputs_give_no_negative_output(
    device, dtype, x_shape, h_shape, structure, mode, seed
):
    x = abs(structured_array(x_shape, dtype, structure, seed))
    h = (random_array(h_shape, dtype, seed) > 1).astype(dtype)  # Many sums are then exactly zero.
    with forced(OverlapSavePlan):
        got = device.get(cuconv.convolve(device.put(x), device.put(h), mode))
    assert got.min() >= 0
    assert_is_local(got, x, h, mode)


@pytest.mark.parametrize(("dtype", "x_shape", "h_shape"), [FUSED[0], FUSED[4], FUSED[5]])
@fewer(0.5)
@given(
    values=st.lists(st.sampled_from([np.nan, np.inf, -np.inf, -np.inf, 0]), min_size=1, max_size=4),
    in_taps=st.booleans(),
    is_positive=st.booleans(),
    mode=modes,
    boundary=boundaries,
    seed=seeds,
)
def test_an_infinity_gives_what_a_direct_sum_does(
    device, dtype, x_shape, h_shape, values, in_taps, is_positive, mode, boundary, seed
):
    x, h = random_array(x_shape, dtype, seed), random_array(h_shape, dtype, seed + 1)
    h, rng = abs(h) if is_positive else h, np.random.default_rng(seed)
    for array in [x, h][: 1 + in_taps]:
        array.flat[rng.integers(array.size, size=len(values))] = values
    with forced(OverlapSavePlan):
        got = device.get(cuconv.convolve(device.put(x), device.put(h), mode, **boundary))
    want = cuconv.convolve(x, h, mode, "direct", **boundary)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "dtype", "x_shape", "h_shape"),
    [
        (PassPlan, "float32", (17000,), (1100,)),
        (PassPlan, "complex64", (50, 70), (15, 14)),
        (CufftPlan, "float32", (300,), (70,)),
        (CufftPlan, "complex128", (19, 12), (7, 4)),
        (None, "float32", (300,), (70,)),
        (None, "complex128", (19, 12), (7, 4)),
    ],
)
@fewer(0.1)
@given(scale=scales, is_bank=st.booleans(), seed=seeds)
@example(scale=(-1, 4), is_bank=False, seed=0)
@example(scale=(8, -2), is_bank=True, seed=0)
def test_a_large_transform_keeps_each_channel_in_range(
    device, kind, dtype, x_shape, h_shape, scale, is_bank, seed
):
    """The second channel has the opposite scales, or shares the first one's signal."""
    x, h = random_array(x_shape, dtype, seed), random_array(h_shape, dtype, seed + 1)
    pairs = [at_scale(scale, x, h), at_scale(scale and scale[::-1], x, h)]
    if is_bank:
        pairs[1] = pairs[0][0], pairs[0][1] * 2.0 ** (-20 if abs(pairs[0][1]).max() > 1 else 3)
    in1, in2 = map(np.stack, zip(*pairs, strict=True))
    backend, axes = device if kind else CPU, range(1, in1.ndim)
    with forced(kind) if kind else nullcontext():
        y = cuconv.convolve(
            backend.put(in1[: 2 - is_bank]), backend.put(in2), "same", "fft", axes=axes
        )
    for got, pair in zip(backend.get(y), pairs, strict=True):
        want = convolution(*map(wide, pair), "same")
        assert_within(got, want, np.full(want.shape, abs(want).max()), 32)


@pytest.mark.parametrize("kind", [OverlapSavePlan, PassPlan, CufftPlan, None])
def test_the_largest_number_stays_finite(device, kind):
    x, h = np.ones((50, 70), "float32"), np.zeros((15, 14), "float32")
    x[::7, ::5], h[7, 6] = np.finfo("float32").min, 1
    backend = device if kind else CPU
    with forced(kind) if kind else nullcontext():
        got = backend.get(cuconv.convolve(backend.put(x), backend.put(h), "same", "fft"))
    np.testing.assert_allclose(got[::7, ::5], x[::7, ::5], rtol=1e-5)


@given(
    st.integers(1, 3).flatmap(
        lambda rank: st.lists(
            st.tuples(*[st.floats(0, 24 / rank).map(lambda e: round(2**e))] * 2),
            min_size=rank,
            max_size=rank,
        )
    ),
    modes,
)
@fewer(10)
def test_the_rule_is_scipys(lengths, mode):
    lengths = [sorted(pair)[::-1] for pair in lengths] if mode == "valid" else lengths
    arrays = (np.broadcast_to(0.0, shape) for shape in zip(*lengths, strict=True))
    assert scipy_sums_directly(lengths, mode) == (
        scipy.signal.choose_conv_method(*arrays, mode) == "direct"
    )


@pytest.mark.parametrize(
    "case",
    [
        Case("float32", (4096, 2000), (4096, 2000), (1,), "full"),
        Case("float32", (2**24,), (2**24 - 800,), None, "valid"),
        Case("float32", (5000, 4, 4, 4, 4), (1, 2, 2, 2, 2), (1, 2, 3, 4)),
    ],
)
def test_no_unguarded_transform_stands_in_for_a_direct_sum(case):
    kinds = set(map(type, plan.candidates(case.problem, case.geometry, H100)))
    assert not kinds & {PassPlan, CufftPlan}


def test_pieces_keep_the_promise_of_the_whole():
    """SciPy sums the whole directly, but would transform a piece of it."""
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("cuconv.dask")
    x, h = structured_array(2**20, "float32", "markers"), random_array(460, "float32")
    with mock.patch.object(chunks, "usable_gpu", return_value=None):
        chunked = cuconv.convolve_chunked(x, h, "same", memory=2**23)
    in_blocks = lazy.convolve(da.from_array(x, chunks=10**5), h, "same").compute()
    want = np.convolve(x.astype(float), h.astype(float), "same")
    peaks = scipy.ndimage.maximum_filter1d(abs(x), len(h), mode="constant")
    for got in chunked, in_blocks:
        assert_within(got, want, peaks * abs(h).sum(), PROMISED)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2**23,), {"max_lag": 0}),
        ((2**22, 2), {"max_lag": 1, "axes": 0}),
        ((2**23,), {"mode": "valid"}),
    ],
)
def test_a_long_sum_of_like_terms_stays_accurate(shape, options):
    x = np.full(shape, 0.1, "float32")
    got = cuconv.correlate(x, x, **options)
    np.testing.assert_allclose(got, len(x) * float(x.flat[0]) ** 2, rtol=1e-5)


def test_many_taps_in_two_axes_stay_accurate():
    x = np.full((240, 240), 0.7, "float32")
    got = cuconv.convolve2d(x, x[:120, :120], "valid")
    np.testing.assert_allclose(got, 120**2 * float(x[0, 0]) ** 2, rtol=1e-5)
