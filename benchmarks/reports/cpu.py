"""Time the host path on seeded problems, beside SciPy and PyTorch on one thread. Needs no GPU."""

import json
import math
import os
import platform
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.signal

import cuconv
from benchmarks.cases.random_rows import Draw
from benchmarks.reports.page import table_command

COUNT = 100
_LEAST_SECONDS = 0.02  # Each side is called again and again for this long.
_LEAST_BYTES = 2**16  # A smaller peak is mostly Python's own objects.
_DTYPES = ["float32"] * 3 + ["float64"] * 2 + ["complex64", "complex128", "int32", "uint8"]


class Pair(NamedTuple):
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


def _noise(shape: tuple[int, ...], dtype: str) -> Any:
    return (9 * abs(np.random.default_rng(0).standard_normal(shape))).astype(dtype)


def _beside_scipy(function: str, *arguments: Any, **options: Any) -> Pair:
    shown = [f"{a.dtype}{list(a.shape)}" if isinstance(a, np.ndarray) else a for a in arguments]
    ours, theirs = (
        partial(getattr(module, function), *arguments, **options)
        for module in (cuconv, scipy.signal)
    )
    return Pair(f"{function}({', '.join(map(str, [*shown, *options.values()]))})", ours, theirs)


def _signal(draw: Draw) -> Pair | None:
    rank, dtype = draw.choice([1, 1, 2, 2, 3]), draw.choice(_DTYPES)
    x_shape = draw.sides(rank, 4, {1: 10**6, 2: 700, 3: 70}[rank])
    h_shape = tuple(draw.size(2, min(side, {1: 10**4, 2: 60, 3: 12}[rank])) for side in x_shape)
    names = ["convolve", "correlate", "fftconvolve", "oaconvolve"]
    name, options = draw.choice(names + ["convolve2d", "correlate2d"] * (rank == 2)), {}
    if name.endswith("2d"):
        options["boundary"] = draw.choice(["fill", "wrap", "symm"])
        if math.prod(x_shape + h_shape) > 3e7:
            return None
    elif name.startswith(("fft", "oa")) and draw.chance(1 / 2):
        rows = draw.size(2, max(10**6 // math.prod(x_shape), 2))
        x_shape, h_shape = (rows, *x_shape), (1, *h_shape)
        options["axes"] = tuple(range(1, rank + 1))  # type: ignore[assignment]
    mode = draw.choice(["full", "same", "valid"])
    return _beside_scipy(name, _noise(x_shape, dtype), _noise(h_shape, dtype), mode, **options)


def _resampling(draw: Draw) -> Pair | None:
    shape, dtype = (draw.size(10, 10**6),), draw.choice(_DTYPES)
    if draw.chance(1 / 3):
        shape += (draw.size(2, max(10**6 // shape[0], 2)),)  # type: ignore[assignment]
    (up, down), x = draw.sides(2, 1, 200), _noise(shape, dtype)
    if up == down or x.size * up // down > 2 * 10**6:
        return None
    if draw.chance(1 / 2):
        return _beside_scipy("resample_poly", x, up, down)
    taps, mode = draw.size(2, 100) * up, draw.choice(["constant", "constant", "reflect"])
    return _beside_scipy("upfirdn", _noise((taps,), "float32"), x, up, down, 0, mode)


def _layer(draw: Draw, trains: bool = False) -> Pair | None:
    import torch

    import cuconv.torch

    rank, transposed = draw.choice([1, 2, 2, 3]), draw.chance(1 / 4)
    groups, ins, outs = draw.choice(
        [(1, draw.size(1, 256), draw.size(1, 256))] * 3
        + [(draw.size(2, 32), draw.size(1, 16), draw.size(1, 16)), (draw.size(2, 1024), 1, 1)]
    )
    sides = draw.sides(rank, *{1: (20, 20_000), 2: (7, 120), 3: (5, 30)}[rank])
    taps, stride = draw.choice([1, 2, 3, 3, 3, 4, 5, 7]), draw.choice([1, 1, 1, 2, 2, 3])
    if rank == 1 and draw.chance(1 / 3):  # These are the shapes of a short-time Fourier transform.
        stride = max((taps := draw.size(8, 1024)) // draw.choice([2, 4]), 1)
    x_shape = draw.size(1, 8), groups * ins, *sides
    channels = (groups * ins, outs) if transposed else (groups * outs, ins)
    positions = math.prod(sides) // (1 if transposed else stride**rank)
    if x_shape[0] * groups * max(ins * outs, 16) * taps**rank * positions > 3e8 or taps > min(
        sides
    ):
        return None
    x, weight = (
        torch.rand(each, requires_grad=trains) for each in (x_shape, channels + (taps,) * rank)
    )
    options = {"stride": stride, "padding": draw.choice([0, (taps - 1) // 2]), "groups": groups}
    name = "conv_transpose" if transposed else "conv"

    def call(layer: Any) -> Any:
        y = layer(x, weight, **options)
        return torch.autograd.grad(y, (x, weight), y) if trains else y

    ours = partial(call, getattr(cuconv.torch, f"{name}_nd"))
    theirs = partial(call, getattr(torch.nn.functional, f"{name}{rank}d"))
    shown = f"{name}_nd({list(x_shape)}, {list(weight.shape)}, stride={stride}, groups={groups})"
    return Pair(shown, ours, theirs)


# Each has a generator, and the most time that it may take over the peer's.
GROUPS: dict[str, tuple[Callable[[Draw], Pair | None], float]] = {
    "Signals": (_signal, 3),
    "Resampling": (_resampling, 3),
    "Layers": (_layer, 10),
    "Layers with gradients": (partial(_layer, trains=True), 10),
}


def pairs(group: str, count: int = COUNT) -> Iterator[Pair]:
    draw = Draw(f"host {group}")
    while count:
        if pair := GROUPS[group][0](draw):
            count -= 1
            yield pair


def ratios(pair: Pair, has_memory: bool) -> tuple[float, float | None]:
    """Of time and of peak memory. Python cannot see PyTorch's memory."""
    seconds, peaks = [math.inf] * 2, [0] * 2
    for side, call in [*enumerate(pair[1:])] * 2:
        end = time.perf_counter() + _LEAST_SECONDS / 2
        while (start := time.perf_counter()) < end:
            call()
            seconds[side] = min(seconds[side], time.perf_counter() - start)
    for side, call in enumerate(pair[1:] * has_memory):
        tracemalloc.start()
        call()
        peaks[side] = max(tracemalloc.get_traced_memory()[1], _LEAST_BYTES)
        tracemalloc.stop()
    return seconds[0] / seconds[1], peaks[0] / peaks[1] if has_memory else None


def measure(path: Path) -> None:
    import torch

    if os.environ.get("OMP_NUM_THREADS") != "1":
        raise SystemExit("Set OMP_NUM_THREADS=1, so that every library takes one thread.")
    found = {
        group: [(each.name, *ratios(each, "Layers" not in group)) for each in pairs(group)]
        for group in GROUPS
    }
    versions = f"NumPy {np.__version__}, SciPy {scipy.__version__}, PyTorch {torch.__version__}"
    setup = f"One {platform.machine()} core; {versions}."
    path.write_text(json.dumps({"setup": setup, "groups": found}))


def table(path: Path) -> str:
    saved = json.loads(path.read_text())
    lines = [
        saved["setup"],
        "",
        "| Problems | Median time | Worst time | Worst memory | Target | Misses |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for group, rows in saved["groups"].items():
        (_, times, peaks), target = zip(*rows, strict=True), GROUPS[group][1]
        misses = sum(max(time, peak or 0) > target for _, time, peak in rows)
        memory = f"{max(peaks):.1f}x" if peaks[0] else ""
        cells = f"{np.median(times):.2f}x", f"{max(times):.1f}x", memory, f"{target}x", str(misses)
        lines.append(f"| {group}, {len(rows)} | {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    table_command("cpu", __doc__, "cpu", measure, table, needs_gpu=False)
