"""The manual's scripts give the same answers on a GPU. As doctests they run on the host alone."""

import doctest

import pytest

from tests.test_install import ROOT

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("page", ["tutorial.md", "recipes.md"])
def test_a_page_holds_with_cupy_as_its_array_library(page):
    import cupy

    text = (ROOT / "docs" / page).read_text().replace("import numpy as xp", "import cupy as xp")
    script = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    assert doctest.DocTestRunner(verbose=False).run(script, clear_globs=False).failed == 0
    assert script.globs["xp"] is cupy
