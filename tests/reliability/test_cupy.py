"""The real CuPy, as far as it goes without a driver: its kernel cache, and finding a card."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

from cuconv._runtime.device import Grid

cupy = pytest.importorskip("cupy")

COMPILE = """if True:
    import sys
    from unittest import mock
    from cupy.cuda import compiler
    import cuconv._runtime.cupy_device
    from benchmarks.signal_cases import Case
    from tests.signal.cases import kernels_of

    class Module:
        def _set_mapping(self, mapping):
            self.mapping = mapping

        def load(self, binary):
            self.binary = binary

    exec(sys.argv[1])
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


def compile_twice(cache, beforehand=""):
    """In a new process. Gives how often NVRTC ran, and the warnings."""
    done = python(cache, "-c", COMPILE, beforehand)
    return int(done.stdout), done.stderr


def test_four_processes_fill_an_empty_cache_and_one_mends_it(tmp_path):
    cache = tmp_path / "new"
    with ThreadPoolExecutor(4) as pool:
        assert max(runs for runs, _ in pool.map(compile_twice, [cache] * 4)) == 1
    (entry,) = cache.iterdir()
    assert compile_twice(cache) == (0, "")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert compile_twice(cache) == (1, "")

    entry.unlink()
    entry.mkdir()  # Even the superuser can neither read nor replace this as a file.
    assert compile_twice(cache)[0] == 2


def test_a_cache_that_cannot_be_written_gives_one_warning(tmp_path):
    cache = tmp_path / "cache"
    runs, warnings = compile_twice(cache, f"import os; os.rmdir({str(cache)!r})")
    assert runs == 2
    assert warnings.count("CuPy cannot write to its kernel cache") == 1


def test_a_cache_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    report = python(tmp_path / "file" / "cache", "-m", "cuconv").stdout
    assert "set CUPY_CACHE_DIR" in report
    assert "on the CPU agrees" in report


@pytest.mark.parametrize(
    ("module", "finder"),
    [("_runtime.cupy_device", "card"), ("_interop.tensor_device", "tensor_card")],
)
def test_threads_that_race_to_a_card_get_one_object(monkeypatch, module, finder):
    """Two objects would count as two GPUs, and a call with an array of each is refused."""
    if finder == "tensor_card":
        pytest.importorskip("torch")
    find, both_inside = (
        getattr(import_module(f"cuconv.{module}"), finder),
        threading.Barrier(2),
    )

    def properties(index):
        both_inside.wait(60)
        sizes = "multiProcessorCount", "sharedMemPerBlockOptin", "totalGlobalMem"
        return {"name": b"", "major": 8, "minor": 0, "maxGridSize": [1], **dict.fromkeys(sizes, 1)}

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", properties)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(find, [99, 99])
    assert first is second is find(99)


def test_kernels_compile_side_by_side_and_a_launch_waits_for_its_own(monkeypatch):
    from cuconv._runtime import cupy_device

    both_compiling, functions = threading.Barrier(2), {"a": mock.Mock(), "b": mock.Mock()}

    def compile_slowly(device, kernel):
        both_compiling.wait(60)
        return functions[kernel]

    monkeypatch.setattr(cupy_device, "_compile", compile_slowly)
    device = object.__new__(cupy_device.CupyDevice)
    launches = {kernel: device.bind(kernel, Grid(3, 32, 64), ()) for kernel in "ab"}
    for kernel, launch in launches.items():
        launch((1,))
        launch((2,), 5)
        calls = [mock.call((3,), (32,), (1,), 64), mock.call((5,), (32,), (2,), 64)]
        assert functions[kernel].kernel.mock_calls == calls
