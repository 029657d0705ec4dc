"""Any chunking gives the one-shot result, and nothing is computed before it is asked for."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cuconv
from cuconv._resample.problem import MODES
from tests.backends import CPU, GPU
from tests.data import random_array
from tests.emulator import EMULATOR, EmulatedArray
from tests.signal.cases import any_shapes, boundaries, covering, modes
from tests.signal.oracle import assert_follows_scipy

da = pytest.importorskip("dask.array")
lazy = pytest.importorskip("cuconv.dask")

on_both = pytest.mark.parametrize(
    "backend", [CPU, pytest.param(GPU, marks=pytest.mark.gpu)], ids=repr
)
many = settings(max_examples=3 * settings().max_examples)
ranks = st.integers(1, 3)


def in_chunks(data, backend, array, may_stay=False):
    """Cut anywhere, into chunks that may be empty."""
    if may_stay and data.draw(st.booleans()):
        return array
    most = 12 // max(array.ndim, 1) ** 2 + 1
    cuts = [sorted(data.draw(st.lists(st.integers(0, n), max_size=most))) for n in array.shape]
    chunks = [np.diff([0, *each, n]).tolist() for each, n in zip(cuts, array.shape, strict=True)]
    return da.from_array(backend.put(array), tuple(map(tuple, chunks)))


def computed(backend, y):
    """Every block must also be what the array says that it is."""
    whole = y.persist(scheduler="sync")
    for index in np.ndindex(y.numblocks):
        block = whole.dask[whole.name, *index]
        assert block.shape == tuple(sizes[i] for sizes, i in zip(y.chunks, index, strict=True))
        assert (type(block), block.dtype) == (type(y._meta), y.dtype)
    result = whole.compute(scheduler="sync")  # Dask makes an empty one with NumPy.
    return backend.get(result) if result.size else np.empty(result.shape, result.dtype)


@on_both
@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=3),
    st.sampled_from(["float64", "uint8"]),
    st.booleans(),
    st.data(),
)
def test_images(backend, shape, dtype, is_box, data):
    def each_axis(*values):
        return data.draw(st.tuples(*[st.sampled_from(values)] * len(shape)))

    x = random_array(shape, dtype)
    options = {"mode": each_axis("reflect", "constant", "nearest", "mirror", "wrap"), "cval": 3}
    if is_box:
        options |= {"size": each_axis(1, 4, 21), "origin": each_axis(0, -2, 1)}
    else:
        options |= {"sigma": each_axis(0, 1, 4), "output": data.draw(st.sampled_from([None, "d"]))}
    name = "uniform_filter" if is_box else "gaussian_filter"
    got = computed(backend, getattr(lazy, name)(in_chunks(data, backend, x), **options))
    want = getattr(cuconv.ndimage, name)(x, **options)
    assert got.dtype == want.dtype
    np.testing.assert_allclose(got, want, 0, 3 if backend is GPU and got.dtype == "B" else 1e-9)


@on_both
@many
@given(
    ranks.flatmap(lambda rank: any_shapes(rank, shortest=1)),
    modes,
    boundaries,
    st.sampled_from(["float32", "complex64", "int32", "bool"]),
    st.one_of(st.just({}), st.fixed_dictionaries({"max_lag": st.none() | st.integers(0, 5)})),
    st.data(),
)
def test_signals(backend, shapes, mode, boundary, dtype, lags, data):
    dtype = "complex64" if backend is GPU else dtype  # Each dtype compiles its own kernels.
    a, b = map(random_array, covering(*shapes, mode), [dtype] * 2, (0, 1))
    options = {"mode": mode, "axes": shapes[2], **boundary, **lags}
    in1, in2 = in_chunks(data, backend, a), in_chunks(data, backend, b, may_stay=True)
    got = computed(backend, (lazy.correlate if lags else lazy.convolve)(in1, in2, **options))
    assert_follows_scipy(got, a, b, dtype, correlating=bool(lags), by_fft=True, **options)


@on_both
@many
@given(
    st.tuples(st.integers(0, 60), st.integers(1, 3)),
    st.tuples(st.integers(1, 25), st.integers(1, 5), st.integers(1, 7)),
    st.sampled_from(sorted(MODES)),
    st.sampled_from([0, 1.5]),
    st.booleans(),
    st.data(),
)
def test_upfirdn(backend, shape, factors, mode, cval, time_last, data):
    taps, up, down = factors
    x, h = random_array(shape[:: -1 if time_last else 1], "int8"), random_array(taps, "float64")
    options = up, down, -1 if time_last else 0, mode, cval
    y = lazy.upfirdn(in_chunks(data, backend, h, True), in_chunks(data, backend, x), *options)
    want = cuconv.upfirdn(h, x, *options)
    np.testing.assert_allclose(computed(backend, y), want, rtol=0, atol=1e-9, strict=True)


@on_both
@given(
    st.tuples(st.integers(0, 40), st.integers(0, 3)),
    st.sampled_from([[(), (7,), (3, 4)], [None, None, None, (2, 5, 2)], []]),
    st.sampled_from(["full", "same", "valid", "causal"]),
    st.sampled_from([None, 2]),
    st.data(),
)
def test_volterra(backend, shape, shapes, mode, band, data):
    x = random_array(shape, "float64")
    kernels = [None if each is None else random_array(each, "complex64") for each in shapes]
    given = [None if each is None else in_chunks(data, backend, each, True) for each in kernels]
    y = lazy.volterra_convolve(in_chunks(data, backend, x), given, mode, band=band, axis=0)
    want = cuconv.volterra_convolve(x, kernels, mode, band=band, axis=0)
    np.testing.assert_allclose(computed(backend, y), want, rtol=0, atol=1e-11, strict=True)


def test_scalars_and_non_finite_taps():
    assert lazy.convolve(da.from_array(np.array(2)), 3.5).compute() == 7
    x, h = np.ones(9), np.array([np.nan, 1, 1])
    np.testing.assert_array_equal(lazy.convolve(da.from_array(x, 2), h), np.convolve(x, h))


def test_an_empty_signal_keeps_its_kind_of_chunks():
    x = da.from_array(EMULATOR.upload(np.ones((0, 2))), ((0, 0), (1, 1)))
    y = lazy.upfirdn([1.0, 1.0, 1.0], x, axis=0)
    assert type(y._meta) is EmulatedArray
    np.testing.assert_array_equal(y.compute(), np.zeros((2, 2)))


def test_a_block_reads_only_the_chunks_under_it():
    read = []

    def chunk(block, block_id=None):
        read.append(block_id[0])
        return block

    x = da.ones(10**10, chunks=10**6).map_blocks(chunk, meta=np.ones(0))
    y = lazy.convolve(x, np.ones(101), "same", boundary="wrap")
    assert (y.chunks, read) == (x.chunks, [])
    np.testing.assert_allclose(y.blocks[0].compute(scheduler="sync"), 101)
    assert sorted(read) == [0, 1, 9999]


def test_other_options_give_other_names():
    x = da.arange(20, chunks=5)
    calls = [
        lambda: lazy.convolve(x, [1, 2], "same"),
        lambda: lazy.convolve(x, [2, 1], "same"),
        lambda: lazy.convolve(x, [1, 2], "same", fillvalue=1),
        lambda: lazy.convolve(x, [1, 2], "same", fillvalue=2),
        lambda: lazy.convolve(x, [1, 2], "same", boundary="edge"),
        lambda: lazy.upfirdn([1, 2], x, 2),
        lambda: lazy.upfirdn([1, 2], x, 2, mode="line"),
        lambda: lazy.volterra_convolve(x, [None, None, np.ones((2, 2))]),
        lambda: lazy.volterra_convolve(x, [None, None, np.ones((2, 2))], band=1),
    ]
    assert len({call().name for call in calls * 2}) == len(calls)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lazy.convolve(x, [1], "half"), ValueError, "mode='half'"),
        (lambda x: lazy.convolve(x, [[1]]), ValueError, "same dimensionality"),
        (lambda x: lazy.correlate(x[x > 0], [1]), ValueError, r"in1.compute_chunk_sizes\(\)"),
        (lambda x: lazy.upfirdn([1], x, 0), ValueError, "up=0"),
        (lambda x: lazy.upfirdn([], x), ValueError, "h must be 1-D"),
        (lambda x: lazy.volterra_convolve(x, [x]), ValueError, r"kernels\[0\] is of order 0"),
        (lambda x: lazy.volterra_convolve(x, x), TypeError, "kernels must be a list"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_computed(call, error, message):
    with pytest.raises(error, match=message):
        call(da.ones(9, chunks=3))


def test_without_dask_the_import_says_what_to_install():
    script = "import sys; sys.modules['dask'] = None; import cuconv.dask"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'ImportError: cuconv.dask needs Dask: pip install "dask[array]"' in done.stderr


def test_a_wrapper_of_a_dask_array_is_not_computed():
    class Labelled:
        def __init__(self, data):
            self.data, self.__dask_graph__ = data, da.ones(9).__dask_graph__

        def __array__(self, dtype=None, copy=None):
            raise AssertionError("it was loaded whole")

    y = lazy.convolve(Labelled(da.arange(9, chunks=3)), [1, 1], "valid")
    np.testing.assert_array_equal(y.compute(), range(1, 17, 2))
    with pytest.raises(TypeError, match="lazy Labelled"):
        lazy.convolve(Labelled(None), [1, 1])


def test_query_planning_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(da, "array_expr_enabled", lambda: True, raising=False)
    with pytest.raises(ImportError, match=r"array\.query-planning"):
        runpy.run_path(cuconv.dask.__file__)


def test_a_circular_convolution():
    x, h = random_array(30, "float64"), random_array(7, "float64", 1)
    y = lazy.convolve(da.from_array(x, 8), h, "causal", boundary="wrap").compute()
    np.testing.assert_allclose(y, np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(h, 30)), 0, 1e-13)
