"""Sharpen a blurred picture or volume by Richardson-Lucy deconvolution.

    python examples/deconvolution.py [blurred.tif] [--psf psf.tif | --sigma 3] [--out sharp.tif]

Files are TIFF stacks, still pictures, or .npy arrays of any rank. Each colour is sharpened alone.
So is each channel and frame of a TIFF, unless the PSF has those axes too. Without a file, it blurs
matplotlib's portrait of Grace Hopper and adds photon noise.
"""

import argparse
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import scipy.signal
import tifffile
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from numpy.typing import NDArray

import cuconv
from cuconv._runtime.availability import gpu_problem

Floats = NDArray[np.floating]
PHOTONS = 20_000  # A white pixel of the portrait has so many.
PICTURE = Path("deconvolution.png")
TIFF = ".tif", ".tiff"


def decode(path: Path) -> tuple[NDArray[Any], str]:
    """The values, and tifffile's letter for each axis: S for colour, C for channel, T for time."""
    if path.suffix.lower() == ".npy":
        values = np.load(path)
        return values, "Q" * values.ndim
    if path.suffix.lower() in TIFF:
        with tifffile.TiffFile(path) as file:
            if len(file.series) != 1:
                raise ValueError(f"it holds {len(file.series)} series of images, and not one")
            (series,) = file.series
            if (kind := series.keyframe.photometric.name) not in ("MINISBLACK", "RGB"):
                raise ValueError(f"its pixels are {kind}, and not intensities")
            return series.asarray(), series.axes
    values = imagecodecs.imread(path)  # Pillow would cut a PNG's 16-bit colours to 8 bits.
    return values, "YX" if values.ndim == 2 else "TYXS"[-values.ndim :]


def read(path: Path) -> tuple[Floats, str]:
    try:
        values, axes = decode(path)
    except Exception as error:  # Each decoder has its own errors for a damaged file.
        raise SystemExit(f"Cannot read {path}: {error}") from None
    is_real = values.ndim and values.dtype.kind in "biuf"
    if not (is_real and values.any() and np.isfinite(values).all() and values.min() >= 0):
        raise SystemExit(f"{path} must hold intensities: finite, not negative, and not all zero.")
    return values.astype(np.result_type(values, np.float32)), axes


def grey(values: Floats, axes: str) -> Floats:
    """The mean of the colours. An opacity follows one or three of them."""
    if "S" not in axes:
        return values
    planes = np.moveaxis(values, axes.index("S"), 0)
    return np.asarray(planes[: 3 if len(planes) > 2 else 1].mean(axis=0))


def aligned(psf: Floats, axes: str) -> Floats:
    """The PSF with a sum of 1, and a length of 1 along the axes that it does not blur."""
    for unblurred in "SCT", "S":
        others = tuple(index for index, axis in enumerate(axes) if axis in unblurred)
        if psf.ndim + len(others) == len(axes) and psf.size % 2:
            return np.expand_dims(psf / psf.sum(), others)
    raise SystemExit(f"The PSF needs an odd side for each axis of space in {axes}: {psf.shape}.")


def gaussian(sigma: float, rank: int) -> Floats:
    line = scipy.signal.windows.gaussian(2 * round(4 * sigma) + 1, sigma)
    return np.asarray(functools.reduce(np.multiply.outer, [line] * rank))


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


def draw(observed: Floats, estimate: Floats) -> None:
    """A volume is shown by its brightest value along the leading axes."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    views = {"Observed": observed, "Deconvolved": estimate}
    for axes, (title, values) in zip(figure.subplots(1, 2), views.items(), strict=True):
        flat = np.atleast_2d(values.max(axis=tuple(range(values.ndim - 2))))
        axes.imshow(flat, cmap="gray", vmin=0, vmax=float(observed.max()))
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(PICTURE, dpi=110)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blurred", nargs="?", type=Path)
    parser.add_argument("--psf", type=Path, help="the point-spread function, with odd sides")
    parser.add_argument("--sigma", type=float, default=3, help="or a Gaussian's, in pixels")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--out", type=Path, default="deconvolved.npy", help="a .npy or TIFF file")
    options = parser.parse_args()
    if not 0 < options.sigma < np.inf or options.steps < 1:
        parser.error("--sigma and --steps must be positive")
    if options.out.suffix not in (".npy", *TIFF) or not options.out.parent.is_dir():
        parser.error(f"--out must be a .npy or TIFF file in a folder that exists: {options.out}")
    for path in filter(None, (options.blurred, options.psf)):
        if path.resolve() in (options.out.resolve(), PICTURE.resolve()):
            parser.error(f"a result would overwrite the input {path}")
    return options


def main() -> None:
    options = parse_options()
    if options.blurred:
        observed, axes = read(options.blurred)
    else:
        portrait = Path(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
        observed, axes = grey(*read(portrait)), "YX"
    rank = sum(axis not in "SCT" for axis in axes)
    psf = grey(*read(options.psf)) if options.psf else gaussian(options.sigma, rank)
    psf = aligned(psf, axes).astype(observed.dtype)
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
    if options.out.suffix in TIFF:
        is_rgb = "S" in axes and estimate.shape[axes.index("S")] in (3, 4)
        photometric = "rgb" if is_rgb else "minisblack"
        tifffile.imwrite(options.out, estimate, photometric=photometric, metadata={"axes": axes})
    else:
        np.save(options.out, estimate)
    draw(grey(observed, axes), grey(estimate, axes))
    print(f"Saved {options.out} and {PICTURE}")


if __name__ == "__main__":
    main()
