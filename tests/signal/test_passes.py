"""The plans of several passes, forced, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuconv._signal.algorithms import passes
from cuconv._signal.planner import PassPlan
from tests.data import around, fewer, seeds
from tests.signal.cases import batches, calls, check, forced, operands, picks


def check_passes(device, shapes, batch, place, dtypes, call, seed, where=lambda plan: True, pick=0):
    """With a batch axis at `place`."""
    rank = len(shapes[0])
    if rank > 1:
        call.pop("fillvalue", None)  # That is left to cuFFT.
    shapes = (np.insert(each, place, b) for each, b in zip(shapes, batch, strict=True))
    with forced(PassPlan, where, pick):
        axes = np.delete(range(rank + 1), place)
        check(device, *operands(*shapes, dtypes, seed), "fft", axes=axes, **call)


@pytest.mark.parametrize("dtypes", ["float32", "complex64", "float64", "float16 complex128"])
@fewer(0.5)
@given(data=st.data(), batch=batches(), place=st.integers(0, 1), call=calls(), seed=seeds)
def test_one_long_axis(device, dtypes, data, batch, place, call, seed):
    taps = data.draw(around(1025, 4097, 8192))
    n = max(data.draw(around(1, 8192, 16384 - taps, 16384 - taps // 2, 40000)), taps)
    check_passes(device, ([n], [taps]), batch, place, dtypes, call, seed, pick=data.draw(picks) % 4)


@pytest.mark.parametrize("size", [2**power for power in range(4, 11)])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_each_size_of_split_column(device, size, dtype):
    span = 512 * size * (2 if dtype == "float32" else 1)

    def where(plan):
        return plan.passes[0].size == size

    call = {"mode": "same"}
    check_passes(device, ([span // 2], [span // 2 - 1]), (1, 1), 0, dtype, call, size, where)


@pytest.mark.parametrize("dtypes", ["float32", "complex64", "uint8 float64"])
@fewer(0.5)
@given(data=st.data(), batch=batches(), place=st.integers(0, 2), call=calls(), seed=seeds)
def test_two_axes(device, dtypes, data, batch, place, call, seed):
    taps = data.draw(around(10, 17, 32)), data.draw(around(24, 33))
    shape = [max(data.draw(around(1, 64 - k, 64 - k // 2, 260)), k) for k in taps]
    check_passes(device, (shape, taps), batch, place, dtypes, call, seed, pick=data.draw(picks) % 4)


@pytest.mark.parametrize(
    ("dtype", "taps", "count"),
    [
        ("float32", (6, 5, 7), 1),
        ("float32", (6, 5, 7), 2),
        ("complex64", (9, 4, 6), 2),
        ("float32", (3, 4, 4, 5), 2),
        ("float32", (3, 4, 4, 5), 3),
    ],
)
@fewer(0.25)
@given(data=st.data(), batch=batches(), call=calls(), seed=seeds)
def test_more_axes(device, dtype, taps, count, data, batch, call, seed):
    shape = [k + data.draw(st.integers(0, 35 if len(taps) == 3 else 2)) for k in taps]
    place = data.draw(st.integers(0, len(taps)))

    def where(plan):
        return len(plan.passes) == count

    check_passes(device, (shape, taps), batch, place, dtype, call, seed, where)


@pytest.mark.parametrize("shapes", [([150000], [140000]), ([700, 9], [600, 3])])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@fewer(0.1)
@given(place=st.integers(0, 1), call=calls(), seed=seeds)
def test_an_axis_that_needs_two_passes(device, monkeypatch, shapes, dtype, place, call, seed):
    """Shorter columns and rows stand in for an axis of many millions."""
    monkeypatch.setattr(passes, "MAX_SIZE", 128)
    monkeypatch.setattr(passes, "MIDDLE_SIZE", 16)
    monkeypatch.setattr(passes, "PITCHES", (512,))

    def where(plan):
        return len(plan.passes) > 1 and plan.passes[0].pitch > 1

    batch = (1, 1) if len(shapes[0]) == 1 else (2, 1)
    check_passes(device, shapes, batch, place, dtype, call, seed, where)
