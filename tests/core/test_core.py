"""Profiles, the divisor's constants, and kernel sources."""

import re
import threading
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cuconv
from cuconv._runtime import sources
from cuconv._runtime.structs import divisor


@settings(max_examples=500)
@given(value=st.integers(1, 2**31 - 1), multiple=st.integers(0, 2**31), step=st.integers(-1, 1))
def test_divisor_divides(value, multiple, step):
    dividend = (multiple // value * value + step) % 2**31
    _, multiplier, shift = map(int, divisor(value).fields.values())
    assert multiplier < 2**32
    assert ((dividend * multiplier >> 32) + dividend) % 2**32 >> shift == dividend // value


def test_a_header_is_part_of_the_source_that_keys_the_cache():
    source = sources.read_source("signal/overlap_save.cu")
    assert "#include" not in source
    assert source.count("struct Half {") == 1


def test_profile_lists_each_stage(device):
    x, h = device.put(np.ones(3000, "float32")), np.ones(200, "float32")
    with cuconv.profile() as run:
        cuconv.convolve(x, h, method="fft")
    cuconv.convolve(x, h)
    assert [stage.name for stage in run.stages] == ["filter_spectrum", "overlap_save"]
    for stage, line in zip(run.stages, str(run).splitlines()[1:-1], strict=True):
        assert stage.seconds > 0
        assert stage.scratch_bytes >= 256 * 8
        assert stage.name in line
        assert stage.plan in line


def test_profile_prints_each_calls_shapes_and_a_total(backend):
    x, h = backend.put(np.ones((2, 300), "float32")), np.ones((1, 3))
    with cuconv.profile() as run:
        for samples in x, x, x[:1]:
            cuconv.convolve(samples, h)
    *lines, total = str(run).splitlines()
    shapes = [re.findall(r"\w+ \(.*?\)", line) for line in lines if not line.startswith(" ")]
    assert shapes == [[f"float32 ({rows}, 300)", "float64 (1, 3)"] for rows in (2, 2, 1)]
    assert len({stage.call for stage in run.stages}) == 3
    assert total.split() == ["total", f"{sum(s.seconds for s in run.stages) * 1e3:.3f}", "ms"]


@pytest.mark.gpu
def test_profile_marks_stages_with_nvtx():
    import cupy

    with (
        mock.patch.object(cupy.cuda, "nvtx", wraps=cupy.cuda.nvtx) as nvtx,
        cuconv.profile() as run,
    ):
        cuconv.convolve(cupy.ones(3000), np.ones(200), method="fft")
    marks = [(mock.call.RangePush(stage.name), mock.call.RangePop()) for stage in run.stages]
    assert len(marks) == 2
    assert nvtx.mock_calls == [*marks[0], *marks[1]]


def test_profiles_nest_and_keep_to_their_thread():
    with cuconv.profile() as outer:
        cuconv.convolve([1, 2], [3, 4])
        with cuconv.profile() as inner:
            cuconv.convolve([1, 2], [3, 4], method="fft")
            other = threading.Thread(target=cuconv.convolve, args=([1, 2], [3, 4]))
            other.start()
            other.join()
    assert [stage.name for stage in outer.stages] == ["host_direct", "host_fft"]
    assert inner.stages == outer.stages[1:]
