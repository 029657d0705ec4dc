"""The real CuPy, as far as it goes without a driver: its kernel cache, and finding a GPU."""

import ctypes
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from benchmarks.cases.signals import Case
from cuconv._base.spec import ArraySpec
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel
from tests.emulator import H100
from tests.planning import load
from tests.signal.cases import kernels_of

cupy = pytest.importorskip("cupy")

COMPILE = """if True:
    from unittest import mock
    from cupy.cuda import compiler
    import cuconv._runtime.cupy_device
    from benchmarks.cases.signals import Case
    from tests.signal.cases import kernels_of

    class Module:
        def _set_mapping(self, mapping):
            self.mapping = mapping

        def load(self, binary):
            self.binary = binary

    # These two need a driver.
    compiler.function = mock.Mock(Module=Module)
    compiler._get_arch_for_options_for_nvrtc = lambda arch: (f"-arch=sm_{arch}", "cubin")
    compiler._compile_using_nvrtc_no_warning = nvrtc = mock.Mock(
        wraps=compiler._compile_using_nvrtc_no_warning
    )
    (kernel,) = kernels_of(Case("float32", (1000,), (31,)))
    for _ in range(2):
        module = compiler._compile_module_with_cache(
            kernel.source, kernel.options, arch="90", name_expressions=[kernel.expression]
        )
        assert module.binary.startswith(b"\\x7fELF")
    print(nvrtc.call_count)
"""


def python(cache, *arguments):
    environment = {**os.environ, "CUPY_CACHE_DIR": str(cache), "CUPY_CACHE_IN_MEMORY": "0"}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def compile_twice(cache):
    """In a new process. Gives how often NVRTC ran, and the warnings."""
    done = python(cache, "-c", COMPILE)
    return int(done.stdout), done.stderr


def test_four_processes_fill_an_empty_cache_and_one_mends_it(tmp_path):
    cache = tmp_path / "new"
    with ThreadPoolExecutor(4) as pool:
        assert max(runs for runs, _ in pool.map(compile_twice, [cache] * 4)) == 1
    (entry,) = cache.iterdir()
    assert compile_twice(cache) == (0, "")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert compile_twice(cache) == (1, "")


def test_a_cache_that_cannot_be_used_gives_a_warning_and_a_kernel(monkeypatch):
    from cuconv._runtime.compiler import compiled

    (kernel,) = kernels_of(Case("float32", (1000,), (31,)))
    monkeypatch.setattr(cupy, "RawModule", mock.Mock(side_effect=PermissionError(13, "denied")))
    monkeypatch.setattr(cupy.cuda, "Module", mock.Mock(return_value=(module := mock.Mock())))
    monkeypatch.setattr(cupy.cuda, "driver", mock.Mock(funcGetAttribute=lambda *_: 0))
    with pytest.warns(UserWarning, match="CuPy cannot use its kernel cache"):
        assert compiled(kernel, H100) is module.get_function.return_value
    assert module.get_function.call_args.args[0].encode() in module.load.call_args.args[0]


def test_a_cache_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    report = python(tmp_path / "file" / "cache", "-m", "cuconv").stdout
    assert "set CUPY_CACHE_DIR" in report
    assert "on the CPU agrees" in report


def test_threads_that_race_to_a_gpu_get_one_object(monkeypatch):
    """Two objects would count as two GPUs, and a call with an array of each is refused."""
    from cuconv._runtime.cupy_device import gpu_device

    both_inside = threading.Barrier(2)

    def properties(index):
        both_inside.wait(60)
        sizes = "multiProcessorCount", "sharedMemPerBlockOptin", "totalGlobalMem"
        return {"name": b"", "major": 8, "minor": 0, "maxGridSize": [1], **dict.fromkeys(sizes, 1)}

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", properties)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(gpu_device, [99, 99])
    assert first is second is gpu_device(99)


def test_kernels_compile_side_by_side_and_the_driver_gets_their_arguments(monkeypatch):
    from cuconv._runtime import cupy_device

    both_compiling, launches = threading.Barrier(2), []

    def compile_slowly(device, kernel):
        both_compiling.wait(60)
        return mock.Mock(ptr=kernel.name)

    def launch(function, *numbers):
        *grid, parameters, _ = numbers
        pointers = (ctypes.POINTER(ctypes.c_int64) * 2).from_address(parameters)
        launches.append((function, *grid, *(pointer[0] for pointer in pointers)))

    def bind(build, y):
        build.launch(Kernel.instance("a.cu"), Grid(3, 32, 64), y, 5)
        build.launch(Kernel.instance("b.cu"), Grid(4, 96), y.part(8, 8), 6)

    monkeypatch.setattr(cupy_device, "_compile", compile_slowly)
    monkeypatch.setattr(cupy_device, "cuda", mock.Mock(launchKernel=launch))
    device = object.__new__(cupy_device.CupyDevice)
    device.limits = H100
    load(device, [ArraySpec.of_bytes(16)], bind).run([4096], 1, None)
    assert launches == [
        ("a", 3, 1, 1, 32, 1, 1, 64, 1, 4096, 5),
        ("b", 4, 1, 1, 96, 1, 1, 0, 1, 4104, 6),
    ]
