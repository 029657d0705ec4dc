import fcntl
import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.backends import BACKENDS, DEVICES, has_gpu
from tests.pretend import pretend

# The same examples on every run. CUCONV_EXAMPLES=n draws n fresh ones for each property instead.
_fresh = int(os.environ.get("CUCONV_EXAMPLES", "0"))
settings.register_profile(
    "cuconv",
    max_examples=_fresh or 40,
    derandomize=not _fresh,
    database=None,
    deadline=None,  # An example may compile a kernel.
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("cuconv")


def pytest_addoption(parser):
    parser.addoption("--sanitizer", metavar="PROGRAM", help="compute-sanitizer, to test with it")
    parser.addoption(
        "--pretend", type=int, choices=[75, 80, 86], help="treat the GPU as of this capability"
    )


def pytest_configure(config):
    if capability := config.getoption("pretend"):
        patches = pytest.MonkeyPatch()
        pretend(capability, patches)
        config.add_cleanup(patches.undo)


def pytest_collection_modifyitems(items):
    # Each example takes seconds, and at the end of a run one worker would be left with them.
    items.sort(key=lambda item: item.path.name != "test_examples.py")


def pytest_collection_finish():
    gc.freeze()  # Each collection would otherwise walk all the modules and the tests again.
    gc.set_threshold(50_000)  # Hypothesis and the planners make many objects, and few cycles.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The host path, the emulator and the GPU in turn."""
    return request.param


@pytest.fixture(params=DEVICES)
def device(request):
    """The back ends that run kernels."""
    return request.param


@pytest.fixture
def reserve(tmp_path_factory):
    """Parallel workers take turns at the tests that need much of the GPU's memory."""
    import cupy

    def check(gibibytes):
        cupy.get_default_memory_pool().free_all_blocks()
        if cupy.cuda.runtime.memGetInfo()[0] < gibibytes << 30:
            pytest.skip(f"needs {gibibytes} GiB of free GPU memory")

    with open(tmp_path_factory.getbasetemp().parent / "GPU.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield check
        gc.collect()
        cupy.get_default_memory_pool().free_all_blocks()
