"""Sharpen a blurred picture or volume by Richardson-Lucy deconvolution.

    python examples/deconvolution.py [blurred.png] [--psf psf.npy | --sigma 3] [--out sharp.npy]

Files are pictures, or .npy arrays of any rank. Without one, it blurs matplotlib's portrait of Grace
Hopper and adds photon noise.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.signal
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.typing import NDArray

import cuconv
from cuconv._runtime.availability import gpu_problem

Floats = NDArray[np.float32]
PHOTONS = 20_000  # In a white pixel of the portrait.


def read(path: str) -> Floats:
    """An array, or a picture in grey."""
    try:
        values = np.load(path) if path.endswith(".npy") else imread(path)
    except (OSError, ValueError, SyntaxError) as error:
        raise SystemExit(f"Cannot read {path}: {error}") from None
    if values.ndim == 3 and not path.endswith(".npy"):
        values = values[..., :3].mean(axis=2)
    if not (values.ndim and values.any() and np.isfinite(values).all() and values.min() >= 0):
        raise SystemExit(f"{path} must hold intensities: finite, not negative, and not all zero.")
    return np.asarray(values, np.float32)


def gaussian(sigma: float, rank: int) -> Floats:
    line = scipy.signal.windows.gaussian(2 * round(4 * sigma) + 1, sigma)
    return np.asarray(functools.reduce(np.multiply.outer, [line] * rank), np.float32)


def richardson_lucy(observed: Any, psf: Floats, steps: int) -> Any:
    """Two filters keep their spectra, so each step transforms only the estimate and the ratio."""
    blur = cuconv.Filter(psf, "same", boundary="symm")
    gather = cuconv.Filter(np.flip(psf), "same", boundary="symm")
    estimate, ratio, correction = observed.copy(), observed.copy(), observed.copy()
    darkest = 1e-6 * float(observed.max())
    for _ in range(steps):
        np.maximum(blur(estimate, out=ratio), darkest, out=ratio)
        np.divide(observed, ratio, out=ratio)
        estimate *= gather(ratio, out=correction)
    return estimate


def timed(call: Callable[[], Any]) -> tuple[Floats, float]:
    """The result on the host, and the seconds of a second call. The first compiles."""
    call()
    start = time.perf_counter()
    result = call()
    return result if isinstance(result, np.ndarray) else result.get(), time.perf_counter() - start


def draw(observed: Floats, estimate: Floats, path: str) -> None:
    """A volume is shown by its brightest value along the leading axes."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    views = {"Observed": observed, "Deconvolved": estimate}
    for axes, (title, values) in zip(figure.subplots(1, 2), views.items(), strict=True):
        flat = np.atleast_2d(values.max(axis=tuple(range(values.ndim - 2))))
        axes.imshow(flat, cmap="gray", vmin=0, vmax=float(observed.max()))
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blurred", nargs="?")
    parser.add_argument("--psf", help="the point-spread function, with odd sides")
    parser.add_argument("--sigma", type=float, default=3, help="or a Gaussian's, in pixels")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--out", default="deconvolved.npy")
    options = parser.parse_args()
    if not options.sigma > 0 or options.steps < 1:
        parser.error("--sigma and --steps must be positive")
    observed = read(options.blurred or str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    psf = read(options.psf) if options.psf else gaussian(options.sigma, observed.ndim)
    if psf.ndim != observed.ndim or psf.size % 2 == 0:
        raise SystemExit(f"The PSF needs {observed.ndim} odd sides, but has shape {psf.shape}.")
    psf /= psf.sum()
    sharp = observed / observed.max()
    if not options.blurred:
        light = cuconv.convolve(sharp, psf, "same", boundary="symm").clip(0)
        observed = np.random.default_rng(0).poisson(PHOTONS * light).astype(np.float32) / PHOTONS

    xp: Any = np
    if gpu_problem() is None:
        import cupy

        xp = cupy
    estimate, seconds = timed(lambda: richardson_lucy(xp.asarray(observed), psf, options.steps))
    where = "CPU" if xp is np else "GPU"
    print(f"{options.steps} steps on {observed.shape} with a PSF of {psf.shape}")
    print(f"{seconds * 1e3:.1f} ms on the {where}, copies included")
    if not options.blurred:
        before, after = (np.sqrt(np.mean((each - sharp) ** 2)) for each in (observed, estimate))
        print(f"The error fell from {before:.4f} to {after:.4f} of white.")
    np.save(options.out, estimate)
    draw(observed, estimate, "deconvolution.png")
    print(f"Saved {options.out} and deconvolution.png")


if __name__ == "__main__":
    main()
