"""NVIDIA's compute-sanitizer on every kernel."""

import subprocess
import sys

import pytest

from cuconv._runtime.sources import KERNEL_ROOT
from tests.backends import Backend
from tests.emulator import Collector, Witness
from tests.reliability.tours import NEED_RESULTS, TOURS

TOOLS = {
    "memcheck": ["--padding=64"],
    "initcheck": [],
    # These two would take long over CuPy's and cuFFT's kernels.
    "racecheck": ["--kernel-name=kns=cuconv"],
    "synccheck": ["--kernel-name=kns=cuconv"],
}


def test_the_tours_reach_every_kernel():
    reached = set()
    for family, tour in TOURS.items():
        gpu = Witness() if family in NEED_RESULTS else Collector()
        tour(Backend("emulator", gpu), gpu.limits)
        reached |= {KERNEL_ROOT / kernel.path for kernel in gpu.kernels}
    assert reached == set(KERNEL_ROOT.rglob("*.cu"))


@pytest.mark.gpu
@pytest.mark.parametrize("family", TOURS)
@pytest.mark.parametrize("tool", TOOLS)
def test_the_sanitizer_is_clean(pytestconfig, tool, family):
    if not (sanitizer := pytestconfig.getoption("sanitizer")):
        pytest.skip("needs --sanitizer")
    options = f"--tool={tool}", "--error-exitcode=9", "--print-limit=5", *TOOLS[tool]
    command = sanitizer, *options, sys.executable, "-m", "tests.reliability.tours", family
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SUMMARY: 0 " in done.stdout
