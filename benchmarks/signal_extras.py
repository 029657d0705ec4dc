"""Time what no peer has: `Filter`, NaN that stays local, and `max_lag`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.report import table_command
from benchmarks.rows import ROWS, spell
from benchmarks.signal_cases import Case

TRANSFORM_ROWS = "S02", "S09", "S04", "S10", "S12", "S14"
LAG_SAMPLES = 2**24
LAGS = 3, 10, 100, 1000, None


def transform_table() -> Iterator[str]:
    import cupy

    import cuconv
    from benchmarks.data import random_array
    from benchmarks.timing import seconds_per_call

    yield "| Row | `convolve` | `Filter` with `out` | Screening | One NaN | 1% NaN |"
    yield "|---|--:|--:|--:|--:|--:|"
    for name in TRANSFORM_ROWS:
        row: Any = ROWS[name]
        x, h = random_array(row.x_shape, row.dtype), random_array(row.h_shape, row.dtype, 1)
        one, many = x.copy(), cupy.where(x > 2.326, cupy.nan, x)
        one.ravel()[x.size // 2] = cupy.nan
        calls = [partial(cuconv.convolve, each, h, "same") for each in (x, one, many)]
        calls.append(partial(cuconv.Filter(h, "same"), x, cupy.empty_like(x)))
        clean, *spoiled, kept = (f"{seconds_per_call(call) * 1e3:#.3g}" for call in calls)
        screening = _screening_cost(Case(*row[:3]), x, h)
        yield f"| {name} | {clean} | {kept} | {screening:.1%} | {' | '.join(spoiled)} |"


def _screening_cost(case: Case, x: Any, h: Any) -> float:
    """The chosen plan's extra time on clean data, over the same plan with no thought of NaN."""
    from benchmarks.timing import in_turns
    from cuconv._core.cupy_device import card
    from cuconv._core.workspace import Workspace
    from cuconv._signal import gpu, plan
    from cuconv._signal.gpu import passes, transforms

    device, cutting = card(0), transforms._cutting
    chosen = plan.choose(case.problem, case.geometry, device.limits)
    screened = gpu.prepare(device, chosen, case.geometry)
    with (
        mock.patch.object(passes, "prepare_spreading", return_value=lambda *arrays: None),
        mock.patch.object(transforms, "_cutting", lambda a, b, c, _: cutting(a, b, c, False)),
    ):
        bare = gpu.prepare(device, chosen, case.geometry)
    y = x.copy()
    calls = [lambda: screened(x, h, y, Workspace(device)), lambda: bare(x, h, y, Workspace(device))]
    first, second = in_turns(calls, rounds=27)
    return first / second - 1


def lag_table() -> Iterator[str]:
    import cuconv
    from benchmarks.data import random_array
    from benchmarks.timing import copy_bandwidth, seconds_per_call

    x, h = (random_array((LAG_SAMPLES,), "float32", seed) for seed in range(2))
    one_pass = (x.nbytes + h.nbytes) / copy_bandwidth()
    times = [seconds_per_call(partial(cuconv.correlate, x, h, max_lag=lag)) for lag in LAGS]
    title = f"`max_lag`, of two float32 signals of {spell(x.shape)}"
    yield f"| {title} | {' | '.join(map(str, LAGS))} |"
    yield "|---|" + "--:|" * len(LAGS)
    yield f"| ms | {' | '.join(f'{seconds * 1e3:.3f}' for seconds in times)} |"
    yield f"| Over one reading of both | {' | '.join(f'{s / one_pass:.1f}x' for s in times)} |"


def measure(path: Path) -> None:
    from cuconv._core.cupy_device import card

    lines = [f"{card(0).name}; times in ms.", "", *transform_table(), "", *lag_table()]
    path.write_text("\n".join(lines))


if __name__ == "__main__":
    table_command("signal_extras", __doc__, "extras", measure, Path.read_text)
