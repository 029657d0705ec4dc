"""Filter a recording and find a patch in a photograph, on the GPU if there is one.

Both come with matplotlib: a cell's membrane potential, and a portrait of Grace Hopper.

    python examples/demo.py [picture.png]
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.signal
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

import cuconv
from cuconv._runtime.availability import gpu_problem

Floats = NDArray[np.float32]
PATCH_ROW, PATCH_COLUMN, PATCH_SIZE = 170, 205, 41


def timed(call: Callable[[], Any]) -> tuple[Floats, float]:
    """A call's result on the host, and the best time of a few warm calls."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = call()
        if not isinstance(result, np.ndarray):
            result.device.synchronize()
        times.append(time.perf_counter() - start)
    return result if isinstance(result, np.ndarray) else result.get(), min(times)


def compare(title: str, call: Callable[..., Any], xp: Any, *arrays: Floats) -> Floats:
    """Make a call with cuconv and with SciPy, report both, and return the first result."""
    placed = [xp.asarray(each) for each in arrays]
    got, seconds = timed(lambda: call(cuconv, *placed))
    want, scipy_seconds = timed(lambda: call(scipy, *arrays))
    with cuconv.profile() as run:
        call(cuconv, *placed)
    difference = np.abs(got - want).max() / np.abs(want).max()
    print(f"\n{title}: {' with '.join(str(each.shape) for each in arrays)}")
    print(f"  cuconv {seconds * 1e3:8.3f} ms   {run.stages[-1].plan}")
    print(
        f"  SciPy  {scipy_seconds * 1e3:8.3f} ms   largest difference {difference:.1e} of the peak"
    )
    if not difference < 1e-5:
        sys.exit("The results differ.")
    return got


def filter_recording(xp: Any) -> tuple[Floats, Floats, Floats]:
    """The recording, its slow changes, and its spikes."""
    recording = np.fromfile(str(get_sample_data("membrane.dat", asfileobj=False)), "<f4")
    taps = scipy.signal.firwin(255, 0.02).astype(np.float32)
    sos = scipy.signal.butter(4, 0.02, "highpass", output="sos")

    def low_pass(library: Any, x: Any, h: Any) -> Any:
        return library.signal.convolve(x, h, "same")

    slow = compare("Low-pass convolution", low_pass, xp, recording, taps)
    spikes = compare(
        "Recursive high pass", lambda library, x: library.signal.sosfiltfilt(sos, x), xp, recording
    )
    return recording, slow, spikes


def find_patch(xp: Any) -> tuple[Floats, Floats, tuple[int, int]]:
    """Cut a patch out of the photograph, dim it, add noise, and find where it matches best."""
    colour = imread(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    photo = colour.mean(axis=2, dtype=np.float32) / 255
    patch = photo[PATCH_ROW:, PATCH_COLUMN:][:PATCH_SIZE, :PATCH_SIZE]
    patch = 0.2 + patch / 2 + 0.05 * np.random.default_rng(0).standard_normal(patch.shape, "f4")
    smooth = compare(
        "Gaussian", lambda library, x: library.ndimage.gaussian_filter(x, 1), xp, photo
    )
    image, template = xp.asarray(smooth), xp.asarray(patch)
    scores, seconds = timed(lambda: cuconv.match_template(image, template))
    row, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
    window = smooth[row:, column:][:PATCH_SIZE, :PATCH_SIZE]
    wanted = np.corrcoef(window.ravel(), patch.ravel())[0, 1]
    print(f"\nTemplate matching: {photo.shape} with {patch.shape}")
    print(f"  cuconv {seconds * 1e3:8.3f} ms   best score {scores.max():.4f}; NumPy's {wanted:.4f}")
    print(f"\nThe patch was cut at {PATCH_ROW, PATCH_COLUMN} and found at {row, column}.")
    if (row, column) != (PATCH_ROW, PATCH_COLUMN) or abs(scores.max() - wanted) > 1e-3:
        sys.exit("That is the wrong place, or the wrong score.")
    return photo, patch, (row, column)


def main() -> None:
    parser = argparse.ArgumentParser(description="Filter a recording and find a patch in a photo.")
    parser.add_argument("picture", nargs="?", default="demo.png", help="where to save the picture")
    picture = parser.parse_args().picture

    xp: Any = np
    if problem := gpu_problem():
        print(f"Running on the CPU. {problem}")
    else:
        import cupy

        xp = cupy
        print("Running on", cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    recording, smoothed, spikes = filter_recording(xp)
    photo, patch, (row, column) = find_patch(xp)

    figure = Figure(figsize=(12, 4), layout="constrained")
    trace, template, scene = figure.subplots(1, 3, width_ratios=[4, 1, 2])
    trace.plot(recording[500:4500], color="lightgray", label="recording")
    trace.plot(smoothed[500:4500], label="low-pass, 255 taps")
    trace.plot(spikes[500:4500], linewidth=0.5, label="high-pass, 2 sections")
    trace.set(title="Membrane potential", xlabel="sample")
    trace.legend(loc="upper left")
    for axes, image, title in [(template, patch, "Noisy patch"), (scene, photo, "Best match")]:
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    scene.add_patch(Rectangle((column, row), PATCH_SIZE, PATCH_SIZE, fill=False, color="red"))
    figure.savefig(picture, dpi=110)
    print(f"Saved {picture}.")


if __name__ == "__main__":
    main()
