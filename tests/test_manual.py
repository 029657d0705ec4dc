"""The manual's scripts give the same answers on a GPU. As doctests they run on the host alone."""

import doctest
import re

import numpy as np
import pytest
import scipy.signal

import cuconv
from tests.test_install import ROOT

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("page", ["tutorial.md", "recipes.md"])
def test_a_page_holds_with_cupy_as_its_array_library(page):
    import cupy

    text = (ROOT / "docs" / page).read_text().replace("import numpy as xp", "import cupy as xp")
    script = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    assert doctest.DocTestRunner(verbose=False).run(script, clear_globs=False).failed == 0
    assert script.globs["xp"] is cupy


def test_the_first_script_of_the_readme_agrees_with_scipy():
    script, names = re.search(r"```py\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {}
    exec(script, names)
    assert names["signal"] is cuconv.signal

    recording = names["recording"][:2].get()
    envelope = scipy.signal.decimate(abs(scipy.signal.sosfiltfilt(names["band"], recording)), 10)
    want = scipy.signal.fftconvolve(envelope, np.hanning(255)[None], "same")
    np.testing.assert_allclose(names["smooth"][:2].get(), want, rtol=1e-6)
