"""`cuconv.signal` has every name of `scipy.signal`."""

import inspect
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.signal

import cuconv
from cuconv import signal
from cuconv._base.lazy import load
from tests.backends import EMULATED, GPU

FILTERS = "lfilter", "sosfilt", "filtfilt", "sosfiltfilt", "decimate", "savgol_filter"


def test_every_name_is_there():
    names = {}
    exec("from cuconv.signal import *", names)
    assert names.keys() - {"__builtins__"} == set(scipy.signal.__all__) <= set(dir(signal))
    assert all(names[name] is getattr(cuconv, name) for name in names.keys() & cuconv.__all__)
    with pytest.raises(AttributeError, match=r"cuconv\.signal' has no attribute 'nothing'"):
        _ = signal.nothing


@pytest.mark.parametrize("name", FILTERS)
def test_the_filters_have_scipys_signatures(name):
    mine, scipys = (inspect.signature(getattr(each, name)) for each in (signal, scipy.signal))
    assert [(p.name, p.default) for p in mine.parameters.values()] == [
        (p.name, p.default) for p in scipys.parameters.values()
    ]


def test_classes_windows_and_states_are_scipys():
    from cuconv.signal.windows import hann

    assert hann is scipy.signal.windows.hann
    for name in "dlti", "BadCoefficients", "windows", "lfilter_zi", "sosfilt_zi", "lfiltic":
        assert getattr(signal, name) is getattr(scipy.signal, name)


def test_host_arrays_go_to_scipy():
    np.testing.assert_array_equal(signal.medfilt(np.array([1, 9, 2])), [1, 2, 2])
    assert pickle.loads(pickle.dumps(signal.butter)) is signal.butter


def test_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    x = torch.tensor([0, 3.0, 0, 5, 0])
    peaks, properties = signal.find_peaks(x, height=1)
    assert torch.equal(properties["peak_heights"], x[peaks])
    for y in signal.lfilter(x[1:2], [1, -1], x), signal.decimate(x, 2, ftype="fir"):
        assert isinstance(y, torch.Tensor)
    with pytest.raises(ValueError, match="b requires a gradient"):
        signal.lfilter(torch.ones(1, requires_grad=True), [1, -1], x)


def test_a_gpu_array_takes_the_host_arrays_with_it_to_cupyx(monkeypatch):
    cupyx = SimpleNamespace(dlsim=lambda system, u, t: (*system, u, t))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.signal", cupyx)
    monkeypatch.setattr("cuconv._interop.forwarding.load", load.__wrapped__)
    b, step, u, t = signal.dlsim((np.ones(1), 0.5), EMULATED.put([2.0]), t=np.zeros(1))
    assert [EMULATED.get(each)[0] for each in (b, u, t)] + [step] == [1, 2, 0, 0.5]
    with pytest.raises(NotImplementedError, match=r"neither cuconv nor cupyx\.scipy\.signal"):
        signal.medfilt(EMULATED.put([2.0]))


@pytest.mark.gpu
def test_cupyx_serves_arrays_and_tensors():
    torch = pytest.importorskip("torch")
    x, window = np.random.default_rng(0).standard_normal(256), np.hanning(64)
    want = scipy.signal.welch(x, window=window)[1]
    np.testing.assert_allclose(GPU.get(signal.welch(GPU.put(x), window=window)[1]), want)
    tensor = torch.from_numpy(x).cuda()
    np.testing.assert_allclose(signal.welch(tensor, window=window)[1].cpu(), want)
    in_place = signal.detrend(tensor, overwrite_data=True)
    np.testing.assert_allclose(in_place.cpu(), scipy.signal.detrend(x))
