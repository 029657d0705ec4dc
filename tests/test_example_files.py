"""The examples read an ordinary file rightly, or refuse it with its cause."""

import runpy
import sys

import numpy as np
import pytest
import scipy.io

from tests.test_install import ROOT

imagecodecs, tifffile = pytest.importorskip("imagecodecs"), pytest.importorskip("tifffile")
pytest.importorskip("pandas")


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """This runs in the test's process, to spare each case the imports."""

    def report(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        try:
            runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        except SystemExit as refusal:
            return f"Refused: {refusal} {capsys.readouterr().err}"
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return report


def intensities(shape, dtype):
    return np.random.default_rng(0).uniform(300, 4000, shape).astype(dtype)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options"),
    [
        ("a.tif", (9, 12, 14), "uint16", {"imagej": True}),
        ("a.tif", (3, 12, 14), "uint16", {"photometric": "minisblack", "compression": "lzw"}),
        ("a.tiff", (12, 14), "float32", {}),
        ("a.tif", (12, 14, 3), "uint16", {"photometric": "rgb"}),
        ("a.tif", (3, 12, 14), "uint16", {"photometric": "rgb", "planarconfig": "separate"}),
        ("a.png", (12, 14, 3), "uint16", {}),
        ("a.png", (12, 14), "uint16", {}),
    ],
)
def test_a_picture_passes_whole_through_a_point_psf(example, name, shape, dtype, options):
    values = intensities(shape, dtype)
    (imagecodecs if name.endswith("png") else tifffile).imwrite(name, values, **options)
    example("deconvolution", name, "--sigma", "0.01", "--steps", "1", "--out", "sharp.tiff")
    np.testing.assert_allclose(tifffile.imread("sharp.tiff"), values, rtol=1e-6, strict=False)


@pytest.mark.parametrize(
    ("axes", "psf", "sides"),
    [
        ("ZYX", [], (9, 9, 9)),
        ("TYX", [], (1, 9, 9)),
        ("CYX", [], (1, 9, 9)),
        ("CYX", ["--psf", "psf.tif"], (5, 7, 7)),
    ],
)
def test_a_stack_is_blurred_along_its_axes_of_space(example, axes, psf, sides):
    tifffile.imwrite("a.tif", intensities((9, 12, 14), "u2"), imagej=True, metadata={"axes": axes})
    tifffile.imwrite("psf.tif", intensities((5, 7, 7), "u2"), imagej=True)
    report = example("deconvolution", "a.tif", "--sigma", "1", "--steps", "1", *psf)
    assert f"on (9, 12, 14) with a PSF of {sides}" in report


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.tif"], "No such file"),
        (["text.png"], "Cannot read text.png"),
        (["cut.tif"], "Cannot read cut.tif"),
        (["two.tif"], "2 series"),
        (["palette.tif"], "PALETTE"),
        (["a.tif", "--psf", "a.tif"], "odd side"),
        (["a.tif", "--out", "sharp.jpg"], ".npy or TIFF"),
        (["a.tif", "--out", "missing/sharp.tif"], "folder"),
        (["a.tif", "--out", "./a.tif"], "overwrite"),
    ],
)
def test_the_deconvolution_refuses_before_it_writes(example, tmp_path, arguments, cause):
    values = intensities((12, 14), "uint16")
    tifffile.imwrite("a.tif", values)
    tifffile.imwrite("two.tif", values)
    tifffile.imwrite("two.tif", values[:5], append=True)
    tifffile.imwrite("palette.tif", values.astype("u1"), colormap=np.ones((3, 256), "u2"))
    (tmp_path / "text.png").write_text("This is no picture.")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:5])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in example("deconvolution", *arguments).partition("Refused")[2]
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.fixture
def load_points(tmp_path):
    pytest.importorskip("torch")
    load = runpy.run_path(str(ROOT / "examples" / "sparse_unet.py"))["load_points"]

    def from_text(text, has_decimal_commas=False):
        (tmp_path / "points.txt").write_text(text, "utf-8")
        return load(tmp_path / "points.txt", has_decimal_commas).tolist()

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n0.25,2,-3.5\n4,5,6\n",
        "X Y Z Label\n0.25 2 -3.5 car\n4 5 6 tree\n",
        "0.25;2;-3.5\n4;5;6\n",
        "\ufeff0.25, 2, -3.5\r\n4, 5, 6\r\n",
        "# A scan, in metres.\n   2.5e-1    2  -3.5\n nan nan nan\n   4    5   6\n",
    ],
)
def test_points_are_read_in_each_dialect(load_points, text):
    assert load_points(text) == [[0.25, 2, -3.5], [4, 5, 6]]


@pytest.mark.parametrize("separator", "\t; ")
def test_decimal_commas_are_refused_unless_they_are_declared(load_points, separator):
    text = separator.join(["0,25", "2,5", "-3,5"])
    with pytest.raises(SystemExit, match="--decimal-comma"):
        load_points(text)
    assert load_points(text, True) == [[0.25, 2.5, -3.5]]


@pytest.mark.parametrize("text", ["", "1,2\n", "id,x,y,z\n0,1,2,3\n", "z,y,x\n1,2,3\n", "x,y,z\n"])
def test_other_columns_are_not_taken_for_points(load_points, text):
    with pytest.raises(SystemExit, match=r"points\.txt"):
        load_points(text)


NOISE = np.random.default_rng(0).integers(-100, 100, 2000, "int16")


def test_the_amplifier_reads_integer_columns_from_matlab(example):
    scipy.io.savemat("a.mat", {"x": NOISE, "y": NOISE * abs(NOISE)}, oned_as="column")
    assert float(example("amplifier", "a.mat").splitlines()[1].split()[4]) < -60


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": NOISE, "output": NOISE}, "has x, output"),
        ({"x": NOISE, "y": NOISE[1:]}, "(2000,) and (1999,)"),
        ({"x": NOISE[:100], "y": NOISE[:100]}, "at least"),
        ({"x": NOISE, "y": np.where(NOISE, 1, np.nan)}, "y must hold finite"),
        ({"x": NOISE.astype(str), "y": NOISE}, "x must hold finite"),
    ],
)
def test_the_amplifier_refuses_unfit_arrays(example, arrays, cause):
    np.savez("a.npz", **arrays)
    assert cause in example("amplifier", "a.npz").partition("Refused")[2]


@pytest.mark.parametrize("name", ["missing.npz", "a.csv", "a.mat"])
def test_the_amplifier_refuses_other_files(example, tmp_path, name):
    for other in "a.csv", "a.mat":
        (tmp_path / other).write_text("1,2\n3,4\n" * 50)
    assert f"Refused: Cannot read {name}" in example("amplifier", name)
