"""The kernels on each generation of GPU, and at sizes that only a real one can run."""

import numpy as np
import pytest
import scipy.signal

from benchmarks.cases.calls import call_of
from benchmarks.cases.rows import FILTER_ROWS
from cuconv import signal
from tests.backends import GPU, TURING, Backend
from tests.data import random_array
from tests.emulator import ARCHITECTURES, Collector
from tests.iir.cases import coefficients_of, forward, signal_of
from tests.iir.test_recursions import check
from tests.nvrtc import assert_compiles, kernel_files
from tests.reliability.tours import TOURS


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles(architecture):
    gpu = Collector()
    TOURS["iir"](Backend("emulator", gpu), gpu.limits)
    kernels = [each for each in gpu.kernels if each.path.startswith("iir/")]
    assert {each.path for each in kernels} == kernel_files("iir")
    assert_compiles(kernels, architecture, 64)  # A state may spill once, around the look-back.


def test_the_shared_memory_of_an_older_gpu_suffices():
    check(TURING, coefficients_of("low pass"), signal_of("offset", (9001, 3), "float64", 0), 0)


@pytest.mark.parametrize("name", ["F01", "F02", "F03", "F04", "F05", "F06", "F07"])
def test_the_scratch_is_at_most_64_mib_and_for_both_ways_the_output(name, monkeypatch):
    gpu, sizes = Collector(), []
    allocator = gpu.allocator
    monkeypatch.setattr(gpu, "allocator", lambda spec: sizes.append(spec.nbytes) or allocator(spec))
    y = call_of(FILTER_ROWS[name], gpu)()
    both_ways = FILTER_ROWS[name].call.function in ("filtfilt", "sosfiltfilt", "decimate")
    assert y.nbytes <= sum(sizes) <= (1 + both_ways) * y.nbytes + 2**26


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "axis"), [((2**23 + 5,), 0), ((70_001, 99), 0), ((70_001, 99), 1)]
)
@pytest.mark.parametrize("name", ["band pass", "resonator", "integrator", "order 8"])
def test_many_blocks_give_accurate_and_equal_bits(name, shape, axis):
    coefficients, x = coefficients_of(name), signal_of("offset", shape, "float64", axis)
    first, x = GPU.put(check(GPU, coefficients, x, axis)), GPU.put(x)
    assert all((forward(coefficients, x, axis) == first).all() for _ in range(10))


@pytest.mark.gpu
def test_a_signal_past_2_31_samples_is_right_at_its_end(reserve):
    import cupy

    reserve(30)
    (sos,), tail = coefficients_of("low pass", "float32"), random_array(5000, "int16")
    x = cupy.zeros(2**31 + 4001, "int16")
    x[-5000:] = cupy.asarray(tail)
    for function, want in [
        (signal.sosfilt, scipy.signal.sosfilt(sos, tail)),
        (signal.sosfiltfilt, scipy.signal.sosfiltfilt(sos, np.r_[[0] * 99, tail])[99:]),
    ]:
        np.testing.assert_allclose(function(sos, x)[-5000:].get(), want, 0, 1)
    x[0] = 7
    total = signal.lfilter(*np.array([[1, 0], [1, -1]], "float32"), x[:-5000])
    assert total[-1] == 7
