"""Run a video clip through a 2-D layer, a (1, 3, 3) layer and a (3, 3, 3) layer.

The first two do the same work, so there is no need to fold the frames into the batch for speed.
Without a GPU the clip is smaller.
"""

import time
import tracemalloc
from typing import Any

import numpy as np

import cuconv
from cuconv._runtime.availability import gpu_problem


def measure(name: str, x: Any, weight: Any) -> Any:
    """Print the time of a warm call and the memory that it needs, and return its result."""
    tracemalloc.start()
    with cuconv.profile():  # The first call compiles. Leaving a profile waits for the GPU.
        cuconv.conv_nd(x, weight, padding="same")
    _, host_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    start = time.perf_counter()
    with cuconv.profile() as run:
        y = cuconv.conv_nd(x, weight, padding="same")
    seconds = time.perf_counter() - start

    last = run.stages[-1]
    scratch = host_bytes - y.nbytes if isinstance(y, np.ndarray) else last.scratch_bytes
    print(
        f"{name:<10}{seconds * 1e3:9.2f} ms {y.nbytes / 2**20:8.1f} MiB output "
        f"{scratch / 2**20:6.1f} MiB scratch\n    {last.plan}"
    )
    return y


def main() -> None:
    xp: Any = np
    channels, frames, side = 32, 6, 64
    if gpu_problem() is None:
        import cupy

        xp = cupy
        channels, frames, side = 256, 30, 256

    rng = xp.random.default_rng(0)
    clip = rng.standard_normal((1, channels, frames, side, side), dtype="float32")
    weight = rng.standard_normal((channels, channels, 3, 3, 3), dtype="float32")
    print(f"A float32 clip of shape {clip.shape}, on the {'CPU' if xp is np else 'GPU'}")

    by_frames = measure("2-D", clip[0].swapaxes(0, 1), weight[:, :, 1])
    flat = measure("(1, 3, 3)", clip, weight[:, :, 1:2])
    measure("(3, 3, 3)", clip, weight)

    difference = float(abs(flat[0].swapaxes(0, 1) - by_frames).max() / abs(flat).max())
    if difference > 1e-5:
        raise SystemExit(f"The first two differ by {difference:.1e} of the largest output.")
    print("The first two agree.")


if __name__ == "__main__":
    main()
