"""The package as a user gets it: built, installed, and run from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

from tests.backends import has_gpu

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd, **environment):
    environment = {**os.environ, **environment}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the project, so that building leaves nothing in the checkout."""
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


@pytest.fixture
def wheel(source, tmp_path):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source, cwd=tmp_path)
    (path,) = tmp_path.glob("*.whl")
    return path


@pytest.fixture
def git_url(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(params=["wheel", "git_url"])
def installed_python(request, tmp_path):
    """Runs Python outside the checkout, where it finds a fresh install of cuconv."""
    requirement, site = request.getfixturevalue(request.param), tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--target", site, requirement, cwd=tmp_path)
    python = partial(run, sys.executable, cwd=tmp_path, PYTHONPATH=str(site))
    found = python("-c", "from cuconv._runtime.sources import KERNEL_ROOT; print(KERNEL_ROOT)")
    assert Path(found.strip()) == site / "cuconv" / "kernels_cu"
    return python


def test_a_wheel_holds_the_whole_tree(source, wheel):
    expected = {
        str(prefix / path.relative_to(source))
        for prefix, folder in [(Path(), "cuconv"), (Path("cuconv"), "kernels_cu")]
        for path in (source / folder).rglob("*.*")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info" not in name} == expected


def test_an_install_convolves(installed_python):
    report = installed_python("-m", "cuconv")
    assert f"A convolution on {'GPU' if has_gpu() else 'the CPU'}" in report
    assert "agrees with SciPy" in report


@pytest.mark.gpu
def test_an_install_runs_the_script_of_the_readme(installed_python, tmp_path):
    script = re.search(r"```py\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    script += "assert signal.__name__ == 'cuconv.signal'\n"
    script += "cupy.savez('saved', band=band, recording=recording[:2], smooth=smooth[:2])"
    installed_python("-c", script)

    with np.load(tmp_path / "saved.npz") as saved:
        filtered = scipy.signal.sosfiltfilt(saved["band"], saved["recording"])
        envelope = scipy.signal.decimate(abs(filtered), 10)
        want = scipy.signal.fftconvolve(envelope, np.hanning(255)[None], "same")
        np.testing.assert_allclose(saved["smooth"], want, rtol=1e-6)


def test_the_command_explains_itself_instead_of_running():
    report = run(sys.executable, "-m", "cuconv", "--help", cwd=ROOT)
    assert report.startswith("usage: python -m cuconv")
    assert "agrees" not in report


@pytest.mark.gpu
def test_the_benchmark_ends_in_a_table():
    report = run(sys.executable, "-m", "cuconv", "--benchmark", cwd=ROOT)
    header, _, *rows = report.split("\n\n")[-1].splitlines()
    assert "cupyx" in header
    assert [float(row.split("|")[-2].strip(" x")) > 0 for row in rows] == [True] * 6


def test_the_benchmark_says_that_it_needs_a_gpu():
    command, hidden = [sys.executable, "-m", "cuconv", "--benchmark"], {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | hidden, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("--benchmark needs a GPU.")


def test_importing_loads_no_extra_and_the_host_path_needs_none():
    script = """if True:
        import runpy, sys
        import cuconv
        extras = {"cupy", "torch", "jax", "scipy", "matplotlib", "ml_dtypes", "dask", "tqdm"}
        assert not extras & set(sys.modules)
        sys.modules["cupy"] = None
        runpy.run_module("cuconv", run_name="__main__")
    """
    report = run(sys.executable, "-c", script, cwd=ROOT)
    assert "CuPy is not installed" in report
    assert "pip install" in report
    assert "on the CPU agrees" in report
