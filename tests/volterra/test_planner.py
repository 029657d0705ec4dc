"""What a series costs, and that NVRTC compiles its kernels for each generation of GPU."""

import numpy as np
import pytest

import cuconv
from cuconv._volterra.codegen import generated_code
from cuconv._volterra.nest import nest_of
from cuconv._volterra.planner import choose
from cuconv._volterra.problem import state_problem
from cuconv._volterra.series import dense_series
from cuconv.volterra import Model, fit, memory_polynomial
from tests.emulator import H100, Collector
from tests.nvrtc import compile_for, kernel_files


def cubic(memory, band):
    return dense_series((None, None, None, (memory,) * 3), band)


@pytest.mark.parametrize(("memory", "band", "most"), [(100, 100, 1.25), (400, 40, 2)])
def test_the_gemm_multiplies_little_more_than_the_distinct_terms(memory, band, most):
    series = cubic(memory, band)
    assert series.size == sum((memory - width) * (width + 1) for width in range(band))
    assert nest_of(series).size < most * series.size


def test_a_narrow_band_is_a_loop_over_its_terms_alone():
    series = cubic(1000, 4)
    program = generated_code(series)
    assert program.statements < 100
    assert series.size <= program.size < 2 * series.size


def kernels_in_use(capability):
    gpu = Collector(H100._replace(capability=capability))
    for dtype, memory in ("float32", 6), ("float32", 30), ("float64", 30), ("complex64", 30):
        x = gpu.upload(np.ones(5000, dtype))
        cuconv.volterra_convolve(x, [np.ones((memory,) * order) for order in range(4)])
    Model(memory_polynomial(7, 20), np.ones(140))(x)
    with pytest.raises(ValueError, match="overflow"):  # No kernel ran, so the matrix is NaN.
        fit(x, x, memory_polynomial(2, 2))
    return gpu.kernels


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_every_kernel_compiles(architecture):
    pytest.importorskip("cupy")
    kernels = kernels_in_use(architecture)
    assert {k.path for k in kernels} == kernel_files("volterra") | {"common/reduce_partials.cu"}
    for kernel in kernels:
        compiled = compile_for(kernel, architecture)
        assert architecture != 90 or compiled.spilled_bytes == 0, kernel.expression


@pytest.mark.parametrize("memory", [300, 3000])
def test_the_widest_dtype_fits_the_smallest_gpu(memory):
    turing = H100._replace(capability=75, shared_bytes=65536)
    problem = state_problem((9999,), np.dtype("complex128"), 0, (0, 9999), True, True)
    plan = choose(problem, dense_series((None, None, (100, memory)), memory), turing)
    assert plan.shared_bytes <= turing.shared_bytes
