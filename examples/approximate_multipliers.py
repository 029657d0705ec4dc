"""Run a layer of a DenseNet-161 decoder with two approximate multipliers, and plot their error.

    python examples/approximate_multipliers.py [--picture multipliers.png]

Operands are rounded at 1,000 steps a unit and clamped to +-255, and each table holds the products
of their magnitudes.
"""

import argparse
import time
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import cuconv
from cuconv._runtime.availability import gpu_problem

INV_SCALE = 1000
MAGNITUDES = np.arange(256)


def truncating(w: NDArray[np.int64], x: NDArray[np.int64], columns: int = 7) -> NDArray[np.int64]:
    """An array multiplier that leaves out the partial products of its lowest columns."""
    kept = [(i, j) for i in range(8) for j in range(8) if i + j >= columns]
    return np.array(sum((w >> i & x >> j & 1) << i + j for i, j in kept))


def mitchell(w: NDArray[np.int64], x: NDArray[np.int64]) -> NDArray[np.int64]:
    """Mitchell's multiplier adds logarithms, which it takes as linear between powers of two."""

    def logarithm(value: NDArray[np.int64]) -> NDArray[np.float64]:
        fraction, exponent = np.frexp(value)
        return np.array(exponent + 2 * fraction - 2)

    exponent, fraction = np.divmod(logarithm(w) + logarithm(x), 1)
    return np.where(w * x > 0, (1 + fraction) * 2**exponent, 0).astype(np.int64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", default="multipliers.png")
    options = parser.parse_args()
    xp: Any = np
    if gpu_problem() is None:
        import cupy

        xp = cupy

    rng = np.random.default_rng(0)
    x = xp.asarray(rng.normal(0, 0.08, (1, 2208, 15, 20)).clip(0), "float32")  # After a ReLU.
    weight = xp.asarray(rng.normal(0, 0.03, (1104, 2208, 1, 1)), "float32")
    exact = cuconv.conv_nd(x, weight)
    print(f"{x.shape} by {weight.shape}, on the {'CPU' if xp is np else 'GPU'}")

    figure = Figure(figsize=(12, 3.8), layout="constrained")
    *maps, histogram = figure.subplots(1, 3)
    for multiplier, axes in zip((truncating, mitchell), maps, strict=True):
        name, entries = multiplier.__name__, multiplier(MAGNITUDES[:, None], MAGNITUDES)
        table = cuconv.LookupTable(entries, "sign_magnitude")
        for _ in range(1 if xp is np else 2):  # The first run on a GPU compiles.
            start = time.perf_counter()
            with cuconv.profile() as run:
                y = cuconv.lut_conv(x, weight, table, inv_scale=INV_SCALE)
            seconds = time.perf_counter() - start

        errors = ((y - exact) / exact.std()).ravel()
        errors = errors if xp is np else errors.get()
        print(f"{name}: {table}\n    {seconds * 1e3:.2f} ms by {run.stages[-1].plan}")
        print(f"    error {np.sqrt(np.mean(errors**2)):.1%} of the outputs' spread")
        image = axes.imshow(entries - np.outer(MAGNITUDES, MAGNITUDES), origin="lower")
        axes.set(title=f"Error of a product, {name}", xlabel="|x|", ylabel="|weight|")
        figure.colorbar(image)
        histogram.hist(errors, 200, histtype="step", density=True, label=name)

    histogram.set(title="Error of an output", xlabel="share of the outputs' standard deviation")
    histogram.legend()
    figure.savefig(options.picture, dpi=110)
    print(f"Saved {options.picture}")


if __name__ == "__main__":
    main()
