"""Time calls whose sizes are all new beside their peers, and the host's share of small calls."""

import json
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import cuconv
from benchmarks.cases.small_calls import WITHOUT_OUT, small_calls
from benchmarks.reports.page import milliseconds, table_command
from cuconv._base.spec import Shape
from cuconv._planning.op import forget_plans

CALLS, PEER_SECONDS = 1000, 0.5
FIRST_LAUNCH, FURTHER_LAUNCH, NEW_LENGTH = 15, 5, 50  # These targets count microseconds.


class Row(NamedTuple):
    """`shapes` gives those of both operands for sizes that are drawn evenly from the `ranges`."""

    problem: str
    ranges: tuple[tuple[int, int], ...]
    shapes: Callable[..., tuple[Shape, Shape]]
    peer: str
    target: float


ROWS = {
    "N01": Row(
        "float32, 50k-400k samples by 4k-16k taps",
        ((50_000, 400_000), (4000, 16_000)),
        lambda n, k: ((n,), (k,)),
        "cupyx fftconvolve",
        15,
    ),
    "N02": Row(
        "The same by 63 taps", ((50_000, 400_000),), lambda n: ((n,), (63,)), "cupyx direct", 2
    ),
    "N03": Row(
        "Images of 500-1500 a side by 63x63",
        ((500, 1500),) * 2,
        lambda rows, columns: ((rows, columns), (63, 63)),
        "cupyx fftconvolve",
        20,
    ),
    "N04": Row(
        "`cuconv.torch.conv_nd`, float16 4x256x(1000-9000) by 256x256x3",
        ((1000, 9000),),
        lambda n: ((4, 256, n), (256, 256, 3)),
        "PyTorch",
        10,
    ),
}


def _contenders(row: Row) -> tuple[Callable[..., Any], Callable[..., Any], Any]:
    """cuconv's function, the peer's, and noise from which to cut their operands."""
    import cupy
    import cupyx.scipy.signal
    import torch

    if row.peer == "PyTorch":
        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = False, True
        noise = torch.randn(2**24, device="cuda", dtype=torch.float16)
        return cuconv.torch.conv_nd, torch.nn.functional.conv1d, noise
    direct = partial(cupyx.scipy.signal.convolve, method="direct")
    peer = direct if row.peer == "cupyx direct" else cupyx.scipy.signal.fftconvolve
    return cuconv.convolve, peer, cupy.random.default_rng(0).standard_normal(2**22, "float32")


def _operands(row: Row, noise: Any) -> Iterator[list[Any]]:
    """No sizes come twice."""
    extents = [high - low for low, high in row.ranges]
    for index in np.random.default_rng(0).choice(math.prod(extents), 4 * CALLS, replace=False):
        places = zip(np.unravel_index(index, extents), row.ranges, strict=True)
        shapes = row.shapes(*(int(place) + low for place, (low, _) in places))
        yield [noise[: math.prod(shape)].reshape(shape) for shape in shapes]


def _mean_seconds(function: Callable[..., Any], calls: Sequence[list[Any]]) -> float:
    from benchmarks.timing import time_burst

    return time_burst(lambda: [function(*each).shape for each in calls], 1) / len(calls)


def _race(row: Row) -> tuple[float, float, float]:
    """Mean seconds: cuconv's from no plans on, its next ones, and the peer's."""
    ours, peer, noise = _contenders(row)
    operands = list(_operands(row, noise))
    got, wanted = ours(*operands[0]), peer(*operands[0])
    if not abs(got - wanted).max() <= 2e-3 * abs(wanted).max():
        raise AssertionError(f"{row.problem}: cuconv's answer is wrong")
    _mean_seconds(ours, operands[: 2 * CALLS])  # This compiles the kernels.
    forget_plans()
    first, later = (_mean_seconds(ours, operands[n : n + CALLS]) for n in (0, CALLS))
    _mean_seconds(peer, operands[2 * CALLS : 2 * CALLS + 20])
    count = min(round(PEER_SECONDS / _mean_seconds(peer, operands[-20:])), CALLS)
    return first, later, _mean_seconds(peer, operands[2 * CALLS + 20 :][:count])


def host_microseconds(calls: Sequence[Callable[[], object]]) -> float:
    """The median time until a call returns."""
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def _host_times() -> dict[str, list[float]]:
    """Each call's launches, and its microseconds: warm, with `out`, on tensors, and when new."""
    import cupy
    import torch

    found = {}
    on_tensors = small_calls(lambda array: torch.from_numpy(array).cuda(), 1000)
    later = [small_calls(cupy.asarray, n) for n in range(900, 1000, 4)]
    for name, call in small_calls(cupy.asarray, 1000).items():
        out = call()
        with cuconv.profile() as run:
            call()
        ways = call, call if name in WITHOUT_OUT else partial(call, out=out), on_tensors[name]
        warm = [min(host_microseconds([way] * 100) for _ in range(5)) for way in ways]
        found[name] = [len(run.stages), *warm, host_microseconds([each[name] for each in later])]
    return found


def measure(path: Path) -> None:
    import cuconv.torch  # noqa: F401
    from benchmarks.measure import describe_setup
    from benchmarks.timing import copy_bandwidth

    rows = {name: _race(row) for name, row in ROWS.items()}
    setup = describe_setup(copy_bandwidth())
    path.write_text(json.dumps({"setup": setup, "rows": rows, "host": _host_times()}))


def table(path: Path) -> str:
    saved = json.loads(path.read_text())
    lines = [
        saved["setup"],
        "",
        "| Row | Problem | ms | Peer | Its ms | Ratio | Target | ms later | Ratio later |",
        "|---|---|--:|---|--:|--:|--:|--:|--:|",
    ]
    for name, (first, later, peer) in saved["rows"].items():
        row = ROWS[name]
        target = f"{row.target:g}x" + ", missed" * (peer / first < row.target)
        cells = name, row.problem, milliseconds(first), row.peer, milliseconds(peer)
        ratios = f"{peer / first:.1f}x", target, milliseconds(later), f"{peer / later:.1f}x"
        lines.append(f"| {' | '.join(cells + ratios)} |")
    lines += [
        "",
        "| Host µs | Launches | Warm | Target | With `out` | On tensors | A new length adds |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name, (launches, warm, into, tensors, new) in saved["host"].items():
        most = FIRST_LAUNCH + FURTHER_LAUNCH * (launches - 1)
        target = f"{most}" + ", missed" * (warm > most)
        added = f"{new - warm:.0f}" + ", missed" * (new - warm > NEW_LENGTH)
        times = f"{warm:.1f} | {target} | {into:.1f} | {tensors:.1f} | {added}"
        lines.append(f"| `{name}` | {launches} | {times} |")
    return "\n".join(lines)


if __name__ == "__main__":
    table_command("new_shapes", __doc__, "new", measure, table)
