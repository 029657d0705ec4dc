import os

import pytest
from hypothesis import HealthCheck, settings

from tests.backends import BACKENDS, DEVICES, has_gpu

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


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a CUDA card")


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The host path, the emulator and the card in turn."""
    return request.param


@pytest.fixture(params=DEVICES)
def device(request):
    """The back ends that run kernels."""
    return request.param
