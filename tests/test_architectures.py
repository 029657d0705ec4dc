"""The modelled choices for GPUs that no benchmark has run on."""

import pytest

from benchmarks.cases.layers import Layer
from benchmarks.cases.signals import Case
from cuconv._layers import planner as layers
from cuconv._planning.cost import slowdowns
from cuconv._signal import planner as signals
from tests.emulator import H100

GEFORCE = [75, 86, 89, 120]


def limits(capability):
    return H100._replace(capability=capability, shared_bytes=65536, has_warpgroups=False)


def policy(capability, **options):
    layer = Layer((16, 128, 56, 56), (128, 128, 3, 3), **options)
    return str(layers.choose(layer.geometry, limits(capability)).policy)


def method(capability, dtype, taps):
    case = Case(dtype, (2**24,), (taps,))
    return signals.choose(case.problem, case.geometry, limits(capability)).method


@pytest.mark.parametrize("capability", GEFORCE)
def test_a_geforce_keeps_float32_and_float64_on_cuda_cores(capability):
    assert policy(capability) == policy(capability, dtype="float64") == "CUDA cores"
    assert policy(capability, dtype="float16") == (
        "tensor cores" if capability > 75 else "CUDA cores"
    )


@pytest.mark.parametrize("capability", GEFORCE)
def test_a_geforce_takes_float64_transforms_only_for_long_filters(capability):
    assert [method(capability, "int16", taps) for taps in (512, 30_000)] == ["direct", "fft"]
    assert method(capability, "float32", 512) == "fft"


@pytest.mark.parametrize("capability", [80, 90, 100])
def test_a_server_gpu_takes_3xtf32_and_float64_transforms(capability):
    assert policy(capability) == "3xTF32"
    assert method(capability, "int16", 1024) == "fft"


def test_the_fitted_gpu_keeps_its_rates():
    assert slowdowns(H100) == (1, 1)
