"""Each example runs from outside the checkout, and reports what it should."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

from tests.backends import has_gpu
from tests.test_install import ROOT, run


@pytest.fixture
def example(tmp_path):
    def report(name, *arguments):
        script = ROOT / "examples" / f"{name}.py"
        return run(sys.executable, script, *arguments, cwd=tmp_path, PYTHONPATH=str(ROOT))

    return report


def is_picture(path):
    return path.read_bytes().startswith(b"\x89PNG")


def test_every_script_is_run_below():
    called = set(re.findall(r'example\("(\w+)"', Path(__file__).read_text()))
    assert called == {path.stem for path in ROOT.glob("examples/*.py")}


def test_the_demo_checks_its_results_and_saves_a_picture(example, tmp_path):
    assert "cut at (170, 205) and found at (170, 205)" in example("demo")
    assert is_picture(tmp_path / "demo.png")


def test_the_recording_example_removes_the_hum_and_keeps_the_rhythm(example, tmp_path):
    report = example("recording")
    rhythm, hum = map(float, re.findall(r"([-+][\d.]+) dB", report))
    assert abs(rhythm) < 0.5
    assert hum < -30
    assert is_picture(tmp_path / "recording.png")


def test_the_image_example_saves_a_picture(example, tmp_path):
    example("images")
    assert is_picture(tmp_path / "images.png")


def test_the_clip_example_times_three_layers(example):
    report = example("clip_layers")
    assert len(re.findall(r" ms .* MiB", report)) == 3
    assert "The first two agree" in report


def test_the_volterra_example_checks_its_result(example):
    assert "agrees with" in example("volterra_kernels")


def test_the_amplifier_example_models_a_simulation_and_a_recording(example, tmp_path):
    linear, _, best = map(float, re.findall(r"(-[\d.]+) dB", example("amplifier")))
    assert best < linear - 10
    assert is_picture(tmp_path / "amplifier.png")

    x = np.random.default_rng(0).standard_normal(4000)
    np.savez(tmp_path / "recording.npz", x=x, y=x + x * abs(x))
    assert float(re.findall(r"(-[\d.]+) dB", example("amplifier", "recording.npz"))[-1]) < -100


def test_the_audio_example_converts_its_own_notes_and_a_file(example, tmp_path):
    assert "agrees with SciPy" in example("audio")
    wavfile.write(tmp_path / "in.wav", 44_100, np.full(441, 2**14, "int16"))
    wavfile.write(tmp_path / "room.wav", 44_100, np.array([[1, 0.5]], "float32"))
    example("audio", "in.wav", "--room", "room.wav")
    rate, samples = wavfile.read(tmp_path / "audio.wav")
    assert (rate, samples.shape) == (48_000, (480, 2))
    np.testing.assert_allclose(samples[240], [0.5, 0.25], atol=1e-3)


def test_the_deconvolution_sharpens_its_portrait_and_a_volume(example, tmp_path):
    errors = re.search(r"from ([\d.]+) to ([\d.]+)", example("deconvolution")).groups()
    assert float(errors[1]) < 0.8 * float(errors[0])
    assert is_picture(tmp_path / "deconvolution.png")

    psf, volume = np.random.default_rng(0).random((3, 5, 3)), np.zeros((9, 11, 13))
    volume[3:6, 2:7, 7:10] = psf / psf.sum()  # One point of light, blurred.
    np.save(tmp_path / "psf.npy", psf)
    np.save(tmp_path / "volume.npy", volume)
    example("deconvolution", "volume.npy", "--psf", "psf.npy")
    assert np.load(tmp_path / "deconvolved.npy")[4, 4, 8] == pytest.approx(1, abs=0.01)


def test_the_unet_learns_a_scene_and_takes_a_file_of_points(example, tmp_path):
    pytest.importorskip("torch")
    first, *_, last = map(float, re.findall(r"([\d.]+)% right", example("sparse_unet")))
    assert first < 85 < 97 < last

    (tmp_path / "points.csv").write_text("0.1,0.1,0.1,7\n0.2,0.3,0.1,7\nnan,0,0,7\n-0.1,0,0,7\n")
    assert "3 points in 2 voxels" in example("sparse_unet", "points.csv", "--voxel", "0.5")


def test_the_multiplier_example_measures_two_errors(example, tmp_path):
    report = example("approximate_multipliers")
    truncating, mitchell = map(float, re.findall(r"error ([\d.]+)%", report))
    assert 1 < mitchell < 11.2  # No product of Mitchell's is off by more than a ninth.
    assert mitchell < truncating < 50
    assert is_picture(tmp_path / "multipliers.png")


def test_the_network_example_measures_drift_and_retrains(example):
    pytest.importorskip("torch")
    rows = re.findall(r"([\d.]+)% +([\d.]+)% +([\d.]+)%", example("approximate_network"))
    floats, exact, _, _, coarse, retrained = np.array(rows, float)
    assert floats[0] == 0 < exact[0] < 2 < 10 < coarse[0]
    assert exact[2] > 90
    assert retrained[2] > coarse[2]


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_pretrained_network_keeps_its_logits_and_its_classes(example, place):
    pytest.importorskip("timm")
    pytest.importorskip("skimage")
    if (place == "cuda") != has_gpu():
        pytest.skip("the example takes a GPU if there is one")
    report = example("pretrained")
    moves = list(map(float, re.findall(r"\d\.\de[-+]\d+", report)))
    classes = re.findall(r"\[.*\]", report)
    assert max(moves[:2]) < 1e-3 < moves[2] < 2
    assert classes == classes[:1] * 4
