"""Model a power amplifier from its input and output, and plot what each model leaves unexplained.

    python examples/amplifier.py [recording.npz] [--picture amplifier.png]

A recording is a .npz or .mat file with two aligned vectors, `x` and `y`. Without one, an amplifier
is simulated.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.signal
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cuconv._runtime.availability import gpu_problem
from cuconv.volterra import fit, generalized_memory_polynomial, memory_polynomial

MODELS = {
    "linear filter": memory_polynomial(1, 12),
    "memory polynomial": memory_polynomial(7, 12),
    "generalized memory polynomial": generalized_memory_polynomial((7, 12), (3, 6, 3), (3, 6, 3)),
}
GUARD = 32  # Outputs near the ends see zeros for samples, and are not scored.
# The quarter that is scored must fill one of Welch's segments.
LEAST_SAMPLES = 4 * (256 + 2 * GUARD)


def simulate(samples: int = 40_000) -> tuple[NDArray[Any], NDArray[Any]]:
    """A band-limited signal through a filter, a saturating gain, another filter, and noise."""
    rng = np.random.default_rng(0)
    source, noise = rng.standard_normal((2, samples)) + 1j * rng.standard_normal((2, samples))
    x = scipy.signal.lfilter(scipy.signal.firwin(201, 0.2), 1, source)
    x /= abs(x).max()
    driven = scipy.signal.lfilter([0.7, 0.4j, -0.15], 1, x)
    power = 4 * abs(driven) ** 2
    amplified = driven * np.exp(0.3j * power / (1 + power)) / (1 + power**2) ** 0.25
    return x, scipy.signal.lfilter([1, 0.2, -0.1j], 1, amplified) + 1e-4 * noise


def read(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    try:
        with path.open("rb") as file:
            arrays = scipy.io.loadmat(file) if path.suffix == ".mat" else np.lib.npyio.NpzFile(file)
            x, y = (np.squeeze(arrays[name]) for name in "xy")
    except KeyError:
        raise SystemExit(f"{path} needs arrays x and y, but has {', '.join(arrays)}.") from None
    except Exception as error:  # Each decoder has its own errors for a damaged file.
        raise SystemExit(f"Cannot read {path} as a .npz or .mat file: {error}") from None
    if not (x.ndim == 1 and x.shape == y.shape and len(x) >= LEAST_SAMPLES):
        raise SystemExit(
            f"x and y must be vectors of one length, at least {LEAST_SAMPLES:,}; "
            f"their shapes are {x.shape} and {y.shape}."
        )
    for name, values in ("x", x), ("y", y):
        if not (values.dtype.kind in "iufc" and np.isfinite(values).all() and values.any()):
            raise SystemExit(f"{name} must hold finite numbers that are not all zero.")
    dtype = np.result_type(x, y, np.float32)
    return x.astype(dtype), y.astype(dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recording", nargs="?", type=Path, help="a .npz or .mat file of x and y")
    parser.add_argument("--picture", type=Path, default="amplifier.png")
    options = parser.parse_args()
    if not options.picture.parent.is_dir():
        parser.error(f"--picture must be in a folder that exists: {options.picture}")
    x, y = read(options.recording) if options.recording else simulate()
    xp: Any = np
    if gpu_problem() is None:
        import cupy

        xp = cupy

    split = 3 * len(x) // 4
    wanted = y[split:][GUARD:-GUARD]
    curves = {"input": x[split:], "output": wanted}
    for name, terms in MODELS.items():
        model = fit(xp.asarray(x[:split]), xp.asarray(y[:split]), terms)
        predicted = model(x[split:])[GUARD:-GUARD]
        error = (predicted if xp is np else predicted.get()) - wanted
        level = 20 * np.log10(np.linalg.norm(error) / np.linalg.norm(wanted))
        print(f"{name}, {len(terms)} terms: {level:.1f} dB on samples that it was not fitted to")
        curves[f"error of the {name}"] = error

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for name, signal in curves.items():
        frequencies, density = scipy.signal.welch(
            signal, window="blackmanharris", detrend=False, return_onesided=False
        )
        axes.plot(*np.fft.fftshift([frequencies, 10 * np.log10(density)], axes=1), label=name)
    axes.set(xlabel="cycles a sample", ylabel="power density, dB")
    axes.legend(loc="lower center", fontsize="small")
    figure.savefig(options.picture, dpi=110)
    print(f"Saved {options.picture}")


if __name__ == "__main__":
    main()
