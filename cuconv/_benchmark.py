"""`python -m cuconv --benchmark`: a few jobs on this GPU, beside cupyx."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.signal

from cuconv import ndimage, signal
from cuconv._base.lazy import load

Job = Callable[[], Any]

_TOLERANCE = 1e-4  # Both libraries round in float32, and a recursion amplifies that.


def table() -> Iterator[str]:
    """The lines of a Markdown table. Raises if the two libraries disagree."""
    yield "| float32 problem | cuconv ms | cupyx ms | Its function | Ratio |"
    yield "|---|--:|--:|---|--:|"
    for title, ours, peers in _problems():
        times = {name: _seconds(peer) for name, peer in peers.items()}
        best, seconds = min(times, key=times.__getitem__), _seconds(ours)
        got, want = ours(), peers[best]()
        if not abs(got - want).max() <= _TOLERANCE * abs(want).max():
            raise AssertionError(f"cuconv and cupyx's {best} disagree on {title}.")
        cells = f"{seconds * 1e3:.3f} | {times[best] * 1e3:.3f} | `{best}`"
        yield f"| {title} | {cells} | {times[best] / seconds:.1f}x |"


def _problems() -> Iterator[tuple[str, Job, dict[str, Job]]]:
    """Each with cuconv's call, and those of cupyx that could be its fastest."""
    their_signal, their_ndimage = load("cupyx.scipy.signal"), load("cupyx.scipy.ndimage")
    cupy = load("cupy")
    noise = partial(cupy.random.default_rng(0).standard_normal, dtype="float32")
    x, image = noise(2**24), noise((4096, 4096))
    for title, samples, taps in [
        ("2^24 samples by 255 taps", x, noise(255)),
        ("2^24 samples by 65,535 taps", x, noise(65535)),
        ("4096x4096 image by 31x31", image, noise((31, 31))),
    ]:
        arguments = samples, taps, "same"
        names = "fftconvolve", "oaconvolve"
        peers: dict[str, Job] = {n: partial(getattr(their_signal, n), *arguments) for n in names}
        yield title, partial(signal.convolve, *arguments), peers

    sos = scipy.signal.butter(8, 0.2, output="sos").astype("float32")
    for title, name, own, their, given in [
        ("2^24 samples from 44.1 to 48 kHz", "resample_poly", signal, their_signal, (x, 160, 147)),
        ("2^24 samples, four sections", "sosfilt", signal, their_signal, (sos, x)),
        ("4096x4096 image, sigma 2", "gaussian_filter", ndimage, their_ndimage, (image, 2)),
    ]:
        on_gpu = (cupy.asarray(each) if each is sos else each for each in given)
        peers = {name: partial(getattr(their, name), *on_gpu)}
        yield title, partial(getattr(own, name), *given), peers


def _seconds(job: Job) -> float:
    """The median time of a warm call, the host's part included."""
    times = load("cupyx.profiler").benchmark(job, n_repeat=9, name="job", n_warmup=2)
    return float(np.median(times.gpu_times))
