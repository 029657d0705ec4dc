"""The kernels on each generation of GPU, and at sizes that only a real one can run."""

import numpy as np
import pytest
import scipy.ndimage

import cuconv
from benchmarks.cases.calls import call_of
from benchmarks.cases.rows import ROWS
from cuconv import ndimage
from tests.backends import GPU, TURING, Backend
from tests.data import random_array
from tests.emulator import ARCHITECTURES, Collector
from tests.image import oracle
from tests.image.test_filters import check
from tests.nvrtc import assert_compiles, kernel_files
from tests.reliability.tours import TOURS


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles(architecture):
    gpu = Collector()
    TOURS["image"](Backend("emulator", gpu), gpu.limits)
    kernels = [each for each in gpu.kernels if each.path.startswith("image/")]
    assert {each.path for each in kernels} == kernel_files("image")
    assert_compiles({each.path: each for each in sorted(kernels)}.values(), architecture, 64)


def test_the_shared_memory_of_an_older_gpu_suffices():
    check(TURING, "gaussian_laplace", random_array((40, 600), "float64"), 5)


def scratch_of(name, monkeypatch):
    gpu, sizes = Collector(), []
    allocator = gpu.allocator
    monkeypatch.setattr(gpu, "allocator", lambda spec: sizes.append(spec.nbytes) or allocator(spec))
    y = call_of(ROWS[name], gpu)()
    return sum(sizes) - y.nbytes


@pytest.mark.parametrize("name", [f"G0{n}" for n in range(1, 10)])
def test_the_scratch_is_64_mib_at_most(name, monkeypatch):
    transform = scratch_of("S10", monkeypatch) if name == "G08" else 0
    assert scratch_of(name, monkeypatch) <= transform + 2**26


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "shape", "dtype", "argument"),
    [
        ("gaussian_filter", (1500, 2100), "float32", 8),
        ("gaussian_filter", (1001, 999, 3), "uint8", (2, 2, 0)),
        ("gaussian_filter", (3000, 3001), "uint8", (30, 0)),
        ("gaussian_laplace", (150, 201, 203), "float32", 2),
        ("uniform_filter", (1500, 2100), "int16", (301, 1001)),
    ],
)
def test_many_blocks(name, shape, dtype, argument):
    check(GPU, name, random_array(shape, dtype), argument, slack=2)


@pytest.mark.gpu
def test_a_large_image_is_matched_in_halves():
    x = random_array((3001, 3000), "float32") + 100
    got = GPU.get(cuconv.match_template(GPU.put(x), x[2000:2127, 900:1027]))
    assert np.unravel_index(got.argmax(), got.shape) == (2000, 900)
    want = oracle.match(x[1430:1570, :140], x[2000:2127, 900:1027])
    np.testing.assert_allclose(got[1430:1444, :14], want.astype(float), 0, 1e-5)


@pytest.mark.gpu
def test_an_image_past_2_31_samples_is_right_at_its_end(reserve):
    import cupy

    reserve(60)
    x, corner = cupy.zeros((2**16 + 9, 2**15 + 5), "uint8"), random_array((300, 300), "uint8")
    x[-300:, -300:] = cupy.asarray(corner)
    for name, argument in ("gaussian_filter", 2), ("uniform_filter", 101):
        want = getattr(scipy.ndimage, name)(corner, argument)[-99:, -99:]
        np.testing.assert_allclose(
            getattr(ndimage, name)(x, argument)[-99:, -99:].get(), want, 0, 2
        )
    line, taps = x.reshape(-1), corner[0, :50].astype("float16")
    want = oracle.match(corner[-1], taps).astype(float)
    np.testing.assert_allclose(cuconv.match_template(line, taps)[-251:].get(), want, 0, 1e-3)
    want = oracle.interpolate(corner[-1], taps)[0].astype(float)
    got = cuconv.nanconvolve(line.astype("float16"), taps)[-200:].get()
    np.testing.assert_allclose(got, want[-200:], 1e-5)
