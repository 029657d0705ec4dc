"""NVRTC compiles every kernel for each generation of card, and none spills on Hopper."""

import pytest

from benchmarks.signal_cases import Case
from cuconv._core.sources import KERNEL_ROOT
from tests.nvrtc import compile_for
from tests.signal.cases import kernels_of

pytest.importorskip("cupy")

CASES = {
    "general": Case("float16", (1000,), (31,)),
    "general in teams": Case("int16", (4, 2**16 + 1), (1, 2**16), (1,), "valid"),
    "line": Case("int32", (2**26,), (63,)),
    "tile": Case("float32", (8192, 8192), (15, 15)),
    "deep tile": Case("float32", (256, 512, 512), (3, 3, 3)),
    "overlap-save": Case("float32", (2**26,), (1023,)),
    "double overlap-save": Case("float64", (2**25,), (255,)),
    "cuFFT": Case("complex64", (4096, 4096), (127, 127)),
}


def test_the_cases_reach_every_kernel_file():
    reached = {kernel.path for case in CASES.values() for kernel in kernels_of(case)}
    assert reached == {f"signal/{path.name}" for path in KERNEL_ROOT.glob("signal/*.cu")}


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
@pytest.mark.parametrize("name", CASES)
def test_kernels_compile(name, architecture):
    for kernel in kernels_of(CASES[name]):
        compiled = compile_for(kernel, architecture)
        assert compiled.cubin.startswith(b"\x7fELF")
        assert architecture != 90 or compiled.spilled_bytes == 0, kernel.expression
