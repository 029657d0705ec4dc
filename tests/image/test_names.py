"""`cuconv.ndimage` has every name of `scipy.ndimage`, and takes any library's arrays."""

import inspect

import numpy as np
import pytest
import scipy.ndimage

import cuconv
from cuconv import ndimage
from tests.backends import GPU

FILTERS = [
    name for name, value in vars(ndimage).items() if "_image" in getattr(value, "__module__", "")
]


def test_every_name_is_there():
    names = {}
    exec("from cuconv.ndimage import *", names)
    assert names.keys() - {"__builtins__"} == set(scipy.ndimage.__all__) <= set(dir(ndimage))
    assert ndimage.label(np.array([1, 0, 1]))[1] == 2
    assert len(FILTERS) == 13


@pytest.mark.parametrize("name", FILTERS)
def test_the_filters_have_scipys_signatures(name):
    """Where SciPy hands further keywords on, cuconv names them."""
    mine, scipys = (inspect.signature(getattr(each, name)) for each in (ndimage, scipy.ndimage))
    wanted = [(p.name, p.kind, p.default) for p in scipys.parameters.values() if p.name != "kwargs"]
    assert [(p.name, p.kind, p.default) for p in mine.parameters.values()][: len(wanted)] == wanted


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tensors_come_back_as_tensors(place):
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).standard_normal((9, 11))
    tensor, output = torch.tensor(x, device=place), torch.zeros(9, 11, device=place)
    assert ndimage.gaussian_filter(tensor, 1, output=output) is output
    for got, want in [
        (output, scipy.ndimage.gaussian_filter(x, 1)),
        (ndimage.convolve(tensor, np.eye(3)), scipy.ndimage.convolve(x, np.eye(3))),
        (ndimage.median_filter(tensor, 3), scipy.ndimage.median_filter(x, 3)),
        (cuconv.match_template(tensor, tensor[:3]), cuconv.match_template(x, x[:3])),
        (cuconv.nanconvolve(tensor, torch.ones(2, 3)), cuconv.nanconvolve(x, np.ones((2, 3)))),
    ]:
        assert got.device.type == place
        np.testing.assert_allclose(got.cpu(), want, 0, 1e-6)


def test_jax_arrays_come_back_as_such():
    jax = pytest.importorskip("jax")
    assert isinstance(ndimage.sobel(jax.numpy.ones((3, 4))), jax.Array)


@pytest.mark.gpu
def test_cupyx_serves_the_other_functions():
    labels, count = ndimage.label(GPU.put([1, 0, 1]))
    assert (GPU.get(labels).tolist(), count) == ([1, 0, 2], 2)
