"""Public objects survive a deep copy and a pickle, and old pickles still load."""

import copy
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import cuconv
from tests.backends import CPU
from tests.stored.objects import FORMAT_1, OBJECTS, WAVE


def results(backend, name, made):
    found = OBJECTS[name][1](made, backend.put)
    found = found if isinstance(found, tuple) else [found]
    return [each if type(each) is np.ndarray else backend.get(each) for each in found]


def assert_same(got, want, tolerance=0.0):
    for one, other in zip(got, want, strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, strict=True)


@pytest.fixture(params=OBJECTS)
def name(request):
    if request.param == "network":
        pytest.importorskip("torch")
    return request.param


def test_a_deep_copy_gives_the_same_bits_in_the_same_place(backend, name):
    original = OBJECTS[name][0](backend.put)
    twin = copy.deepcopy(original)
    assert_same(results(backend, name, original), results(backend, name, twin))


def test_a_pickle_gives_the_same_bits(backend, name, monkeypatch):
    if backend.name == "emulator":
        monkeypatch.setattr("cuconv._interop.adapter.usable_gpu", lambda index: backend.emulator)
    original = OBJECTS[name][0](backend.put)
    twin = pickle.loads(pickle.dumps(original))
    assert_same(results(backend, name, original), results(backend, name, twin))


def test_a_pickle_names_no_private_module(backend, name):
    operations = pickletools.genops(pickle.dumps(OBJECTS[name][0](backend.put)))
    named = {text for _, text, _ in operations if str(text).startswith("cuconv")}
    assert named
    assert named <= {"cuconv", "cuconv.torch", "cuconv.volterra"}


def test_a_profile_has_a_pickle(device):
    with cuconv.profile() as run:
        cuconv.convolve(device.put(WAVE), WAVE[:3])
    assert run.stages
    assert pickle.loads(pickle.dumps(run)).stages == copy.deepcopy(run).stages == run.stages


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_loads(name):
    pytest.importorskip("torch")
    old = pickle.loads(Path(__file__).with_name("format1.pickle").read_bytes())[name]
    new = OBJECTS[name][0](np.asarray)
    assert type(old) is type(new)
    old = pickle.loads(pickle.dumps(old))
    assert_same(results(CPU, name, old), results(CPU, name, new), 1e-6)
