"""Problems that one launch or one buffer cannot hold, on emulated cards with tiny limits."""

import pytest
from hypothesis import given

import cuconv
from cuconv._signal.plan import CufftPlan, OverlapSavePlan
from cuconv._signal.plan import overlap_save as overlap_save_planner
from tests.backends import EMULATED, Backend
from tests.data import random_array
from tests.emulator import H100, Emulator
from tests.signal.cases import ALL_PLANS, calls, check, forced


def launches_of(name, run):
    return [stage.name for stage in run.stages].count(name)


@pytest.mark.parametrize("kind", ALL_PLANS)
@given(call=calls())
def test_more_outputs_than_a_launch_can_index(kind, call):
    backend = Backend("emulator", Emulator(H100._replace(max_blocks=400)))
    x, h = random_array((3, 301), "float32"), random_array((1, 5), "float32", 1)
    with forced(kind), cuconv.profile() as run:
        check(backend, x, h, kind.method, axes=1, **call)
    assert launches_of(run.stages[-1].name, run) >= 4


@given(call=calls())
def test_transforms_are_cut_to_their_share_of_memory(call):
    backend = Backend("emulator", Emulator(H100._replace(memory_bytes=2**17)))
    x, h = random_array((2, 41, 37), "float32"), random_array((2, 4, 5), "float32", 1)
    with forced(CufftPlan), cuconv.profile() as run:
        check(backend, x, h, "fft", axes=(1, 2), **call)
    assert launches_of("cufft_inverse", run) >= 8


def test_a_bank_is_cut_to_its_scratch(monkeypatch):
    monkeypatch.setattr(overlap_save_planner, "SPECTRA_BYTES", 4 * 256 * 8)
    x, h = random_array((3, 1, 90), "float32"), random_array((3, 3, 20), "float32", 1)
    with forced(OverlapSavePlan), cuconv.profile() as run:
        check(EMULATED, x, h, "fft", axes=2)
    assert launches_of("overlap_save", run) == 3


@pytest.mark.parametrize("kind", ALL_PLANS)
def test_more_batch_axes_than_a_kernel_knows(device, kind):
    x = random_array((2, 1, 3, 1, 2, 1, 20), "float32")
    h = random_array((1, 2, 1, 3, 1, 2, 5), "float32", 1)
    with forced(kind):
        check(device, x, h, kind.method, axes=-1)
