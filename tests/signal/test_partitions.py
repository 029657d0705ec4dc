"""Problems that one launch or one buffer cannot hold, on emulated GPUs with tiny limits."""

import pytest
from hypothesis import given

import cuconv
from cuconv._signal.algorithms import overlap_save as overlap_save_planner
from cuconv._signal.planner import CufftPlan, LimbPlan, OverlapSavePlan, PassPlan
from tests.backends import EMULATED, Backend
from tests.data import fewer, random_array
from tests.emulator import H100, Emulator
from tests.signal.cases import KERNELS, SHORT_PLANS, calls, check, forced


def launches_of(name, run):
    return [stage.name for stage in run.stages].count(name)


@pytest.mark.parametrize("kind", SHORT_PLANS)
@fewer(0.5)
@given(call=calls())
def test_more_outputs_than_a_launch_can_index(kind, call):
    backend = Backend("emulator", Emulator(H100._replace(max_blocks=400)))
    x, h = random_array((3, 301), "float32"), random_array((1, 5), "float32", 1)
    with forced(kind), cuconv.profile() as run:
        check(backend, x, h, kind.method, axes=1, **call)
    assert launches_of(KERNELS[kind], run) >= 4


@fewer(0.5)
@given(call=calls())
def test_transforms_are_cut_to_their_share_of_memory(call):
    backend = Backend("emulator", Emulator(H100._replace(memory_bytes=2**18)))
    x, h = random_array((2, 41, 37), "float32"), random_array((2, 4, 5), "float32", 1)
    with forced(CufftPlan), cuconv.profile() as run:
        check(backend, x, h, "fft", axes=(1, 2), **call)
    assert launches_of("cufft_inverse", run) >= 4


@pytest.mark.parametrize(
    ("kind", "dtype", "x_shape", "h_shape", "memory"),
    [
        (PassPlan, "float32", (3, 50000), (1, 1500), 2**21 + 2**10),
        (PassPlan, "float32", (3, 300, 50), (3, 15, 15), 2**20),
        (LimbPlan, "int32", (3, 2000), (1, 40), 2**19),
        (LimbPlan, "int16", (3, 50, 60), (3, 4, 5), 2**20),
    ],
)
@fewer(0.25)
@given(call=calls())
def test_large_plans_are_cut_to_their_share_of_memory(kind, dtype, x_shape, h_shape, memory, call):
    call.pop("fillvalue", None)
    backend = Backend("emulator", Emulator(H100._replace(memory_bytes=memory)))
    x, h = random_array(x_shape, dtype), random_array(h_shape, dtype, 1)
    with forced(kind), cuconv.profile() as run:
        check(backend, x, h, "fft", axes=range(1, x.ndim), **call)
    assert launches_of(KERNELS[kind], run) >= 4


def test_partitions_share_their_filters_spectrum():
    backend = Backend("emulator", Emulator(H100._replace(memory_bytes=2**22)))
    x, h = random_array((4, 14000), "float32"), random_array((1, 1500), "float32", 1)
    with forced(PassPlan), cuconv.profile() as run:
        check(backend, x, h, "fft", axes=1)
    assert launches_of("inverse_pass", run) > 1
    assert launches_of("forward_pass", run) == 2 * (launches_of("inverse_pass", run) + 1)


def test_a_bank_is_cut_to_its_scratch(monkeypatch):
    monkeypatch.setattr(overlap_save_planner, "SPECTRA_BYTES", (4 * 256 * 8,) * 2)
    x, h = random_array((3, 1, 90), "float32"), random_array((3, 3, 20), "float32", 1)
    with forced(OverlapSavePlan), cuconv.profile() as run:
        check(EMULATED, x, h, "fft", axes=2)
    assert launches_of("overlap_save", run) == 3


@pytest.mark.parametrize("kind", SHORT_PLANS)
def test_more_batch_axes_than_a_kernel_knows(device, kind):
    x = random_array((2, 1, 3, 1, 2, 1, 20), "float32")
    h = random_array((1, 2, 1, 3, 1, 2, 5), "float32", 1)
    with forced(kind):
        check(device, x, h, kind.method, axes=-1)
