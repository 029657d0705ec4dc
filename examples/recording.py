"""Band-pass, notch and decimate a multichannel recording, on the GPU if there is one, and plot it.

The recording is a simulated EEG: a rhythm of 10 Hz under noise, drift and the hum of the mains.
But for its import and for where its array lies, `clean` is a SciPy script.

    python examples/recording.py [picture.png]
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cuconv import signal
from cuconv._runtime.availability import gpu_problem

RATE, SECONDS, CHANNELS = 2000, 60, 32
RHYTHM, MAINS, FACTOR = 10, 50, 8


def simulate() -> NDArray[np.int16]:
    """An amplifier's counts, with time along the first axis."""
    rng = np.random.default_rng(0)
    time = np.arange(RATE * SECONDS)[:, None] / RATE
    rhythm, hum = (np.sin(2 * np.pi * (f * time + rng.random(CHANNELS))) for f in (RHYTHM, MAINS))
    drift, noise = rng.standard_normal((2, len(time), CHANNELS))
    return np.array(5000 + 40 * rhythm + 150 * hum + drift.cumsum(axis=0) + 60 * noise, np.int16)


def clean(x: Any) -> Any:
    band = signal.butter(4, (1, 80), "bandpass", fs=RATE, output="sos")
    y = signal.sosfiltfilt(band, x, axis=0)
    b, a = signal.iirnotch(MAINS, 30, fs=RATE)
    y = signal.filtfilt(b, a, y, axis=0)
    return signal.decimate(y, FACTOR, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description="Clean a simulated multichannel recording.")
    parser.add_argument("picture", nargs="?", default="recording.png", help="where to save it")
    picture = parser.parse_args().picture

    raw = simulate()
    if problem := gpu_problem():
        print(f"Running on the CPU. {problem}")
        cleaned = clean(raw)
    else:
        import cupy

        cleaned = clean(cupy.asarray(raw)).get()

    figure = Figure(figsize=(12, 4), layout="constrained")
    *traces, spectra = figure.subplots(1, 3)
    powers = []
    for axes, x, rate, title in zip(
        traces, (raw, cleaned), (RATE, RATE // FACTOR), ("Raw", "Cleaned"), strict=True
    ):
        second = x[10 * rate : 11 * rate, :4]
        axes.plot(np.arange(rate) / rate, second - second.mean(axis=0) + 500 * np.arange(4))
        axes.set(title=title, xlabel="seconds", yticks=[])
        hertz, power = signal.welch(x, rate, nperseg=rate, axis=0)
        spectra.semilogy(hertz, power.mean(axis=1), label=title)
        powers.append(power.mean(axis=1))
    spectra.set(title="Power", xlabel="Hz", xlim=(0, RATE // FACTOR // 2), ylim=(1e-3, None))
    spectra.legend()
    for name, hertz in ("rhythm", RHYTHM), ("hum", MAINS):
        print(
            f"The {name} changed by {10 * np.log10(powers[1][hertz] / powers[0][hertz]):+.1f} dB."
        )
    figure.savefig(picture, dpi=110)
    print(f"Saved {picture}.")


if __name__ == "__main__":
    main()
