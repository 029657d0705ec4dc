"""Smooth a photograph, find its edges and a patch, and fill its holes, on any GPU that there is.

The portrait of Grace Hopper comes with matplotlib.

    python examples/images.py [picture.png]
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from matplotlib.image import imread

import cuconv
from cuconv import ndimage
from cuconv._runtime.availability import gpu_problem


def pictures(xp: Any) -> dict[str, Any]:
    colour = xp.asarray(imread(str(get_sample_data("grace_hopper.jpg", asfileobj=False))))
    grey = colour.mean(axis=2, dtype="float32")
    is_lost = xp.asarray(np.random.default_rng(0).random(grey.shape) < 0.8)
    holes, bell = xp.where(is_lost, np.nan, grey), np.exp(-0.5 * (np.arange(-6, 7) / 1.5) ** 2)
    return {
        "Photograph": colour,
        "gaussian_filter": ndimage.gaussian_filter(colour, (6, 6, 0)),
        "gaussian_gradient_magnitude": ndimage.gaussian_gradient_magnitude(grey, 2),
        "match_template with an eye": cuconv.match_template(grey, grey[170:211, 205:246], True),
        "80% missing": holes,
        "nanconvolve": cuconv.nanconvolve(holes, np.outer(bell, bell) / bell.sum() ** 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw what cuconv's image functions do.")
    parser.add_argument("picture", nargs="?", default="images.png", help="where to save it")
    picture = parser.parse_args().picture
    xp: Any = np
    if not gpu_problem():
        import cupy

        xp = cupy
    figure = Figure(figsize=(8, 6.6), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(2, 3).flat, pictures(xp).items(), strict=True):
        axes.imshow(image if xp is np else image.get(), cmap="gray", interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(picture, dpi=90)
    print(f"Saved {picture}.")


if __name__ == "__main__":
    main()
