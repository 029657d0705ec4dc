"""Add reverberation to a recording, and convert it to 48 kHz.

    python examples/audio.py [recording.wav] [--room response.wav] [--out audio.wav]

Without files, it makes up a few plucked notes at 44.1 kHz, and a hall.
"""

import argparse
import time
from typing import Any

import numpy as np
import scipy.signal
from numpy.typing import NDArray
from scipy.io import wavfile

import cuconv
from cuconv._runtime.availability import gpu_problem

RATE = 48_000


def read(path: str) -> tuple[int, NDArray[np.float32]]:
    """The rate, and (samples, channels) between -1 and 1."""
    try:
        rate, samples = wavfile.read(path)
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot read {path} as a WAV file: {error}") from None
    if not samples.size:
        raise SystemExit(f"{path} has no samples.")
    if samples.dtype.kind != "f":
        half = 2 ** (8 * samples.itemsize - 1)
        samples = samples / half - (samples.dtype.kind == "u")
    return rate, samples.reshape(len(samples), -1).astype(np.float32)


def plucks(rate: int = 44_100) -> tuple[int, NDArray[np.float32]]:
    seconds = np.arange(rate // 2) / rate
    notes = [np.sin(2 * np.pi * hz * seconds) * np.exp(-9 * seconds) for hz in (262, 330, 392, 523)]
    return rate, np.outer(np.concatenate(notes), [0.6, 0.4]).astype(np.float32)


def hall(rate: int) -> tuple[int, NDArray[np.float32]]:
    """The direct sound, and noise that falls by 60 dB in 1.5 seconds."""
    decay = np.logspace(0, -3, 3 * rate // 2)
    response = np.random.default_rng(0).normal(0, 0.01, len(decay)) * decay
    response[0] = 1
    return rate, response[:, None].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", nargs="?")
    parser.add_argument("--room", help="an impulse response: mono, or one for each channel")
    parser.add_argument("--out", default="audio.wav")
    options = parser.parse_args()
    rate, dry = read(options.recording) if options.recording else plucks()
    room_rate, room = read(options.room) if options.room else hall(rate)
    if len({dry.shape[1], room.shape[1]} - {1}) > 1:
        raise SystemExit(f"The room has {room.shape[1]} channels for {dry.shape[1]}.")

    def process(library: Any, dry: Any, room: Any) -> Any:
        wet = library.oaconvolve(dry, library.resample_poly(room, rate, room_rate), axes=0)
        return library.resample_poly(wet, RATE, rate)

    xp: Any = np
    if gpu_problem() is None:
        import cupy

        xp = cupy
    for _ in range(2):  # The first run compiles, and designs the filters.
        start = time.perf_counter()
        result = process(cuconv, xp.asarray(dry), xp.asarray(room))
        result = result if xp is np else result.get()
    milliseconds, where = (time.perf_counter() - start) * 1e3, "CPU" if xp is np else "GPU"
    print(f"{dry.shape} at {rate} Hz to {result.shape} at {RATE} Hz")
    print(f"{milliseconds:.1f} ms on the {where}, copies included")

    peak = float(abs(result).max())
    if not np.allclose(result, process(scipy.signal, dry, room), 0, 1e-4 * peak):
        raise SystemExit("The result differs from SciPy's.")
    wavfile.write(options.out, RATE, result / max(peak, 1))
    print(f"It agrees with SciPy. Saved {options.out}")


if __name__ == "__main__":
    main()
