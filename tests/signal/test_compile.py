"""NVRTC compiles every kernel for each generation of GPU, within Hopper's registers."""

import pytest

from benchmarks.cases.signals import Case
from tests.nvrtc import assert_compiles, kernel_files
from tests.signal.cases import kernels_of

pytest.importorskip("cupy")

CASES = {
    "general": Case("float16", (1000,), (31,)),
    "general in thread groups": Case("int16", (4, 2**16 + 1), (1, 2**16), (1,), "valid"),
    "line": Case("int32", (2**26,), (63,)),
    "tile": Case("int32", (8192, 8192), (11, 11)),
    "deep tile": Case("float32", (256, 512, 512), (3, 3, 3)),
    "overlap-save": Case("float32", (2**26,), (1023,)),
    "double overlap-save": Case("float64", (2**25,), (255,)),
    "2-D overlap-save": Case("float32", (8192, 8192), (11, 11)),
    "lags": Case("float32", (2**24,), (2**24,), None, "full", 10),
    "passes": Case("float32", (4096, 4096), (127, 127)),
    "limbs": Case("int32", (2**21,), (65535,)),
    "cuFFT": Case("complex64", (9,) * 6, (5,) * 6),
}
# The guard's rounds and the rescaling launch, which ordinary data skips, spill a few words.
GUARD_BYTES = {"double overlap-save": 16, "2-D overlap-save": 16, "passes": 24}


def test_the_cases_reach_every_kernel_file():
    reached = {kernel.path for case in CASES.values() for kernel in kernels_of(case)}
    assert reached == kernel_files("signal") | {
        "common/copy_strided.cu",
        "common/reduce_partials.cu",
    }


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
@pytest.mark.parametrize("name", CASES)
def test_kernels_compile(name, architecture):
    assert_compiles(kernels_of(CASES[name]), architecture, GUARD_BYTES.get(name, 0))
