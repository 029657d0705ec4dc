"""Time what no peer has: `Filter`, accuracy and NaN that stay local, `max_lag`, a short push."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cases.rows import ROWS, spell
from benchmarks.cases.signals import Case
from benchmarks.reports.page import table_command
from cuconv._runtime.builder import Builder
from cuconv._signal import planner
from cuconv._signal.op import bind_plan

TRANSFORM_ROWS = "S02", "S09", "S04", "S10", "S12", "S14"
MARKER, MARKER_SPACING, SECOND = -1e30, 10**6, 48000
# The most that such data may cost in row S02, as a multiple of the time on noise.
TARGETS = {"Markers": 1.5, "Silences": 2}
PUSH_SAMPLES, PUSH_TARGET = 256, 40
LAG_SAMPLES = 2**24
LAGS = 3, 10, 100, 1000, None


def structured(noise: Any) -> dict[str, Any]:
    """Each kind of data, made from the noise in the order of its memory."""
    import cupy

    place = cupy.arange(noise.size).reshape(noise.shape)
    return {
        "Markers": cupy.where(place % MARKER_SPACING == MARKER_SPACING // 2, MARKER, noise),
        "Silences": cupy.where(place // SECOND % 2, 0, noise),
        "Times 1e-20": noise * 1e-20,
        "One NaN": cupy.where(place == noise.size // 2, cupy.nan, noise),
        "1% NaN": cupy.where(noise > 2.326, cupy.nan, noise),
        "Half NaN": cupy.where(noise > 0, cupy.nan, noise),
    }


def transform_table() -> Iterator[str]:
    import cupy

    import cuconv
    from benchmarks.cases.data import random_array
    from benchmarks.timing import seconds_per_call

    kinds = list(structured(cupy.ones(1, "float32")))
    yield f"| Row | Noise | `Filter` with `out` | Guard | {' | '.join(kinds)} |"
    yield "|---|" + "--:|" * (3 + len(kinds))
    for name in TRANSFORM_ROWS:
        row: Any = ROWS[name]
        x, h = random_array(row.x_shape, row.dtype), random_array(row.h_shape, row.dtype, 1)
        clean = seconds_per_call(partial(cuconv.convolve, x, h, "same"))
        kept = seconds_per_call(partial(cuconv.Filter(h, "same"), x, cupy.empty_like(x)))
        cells = [f"{clean * 1e3:#.3g}", f"{kept * 1e3:#.3g}"]
        cells.append(f"{_guard_cost(Case(*row[:3]), x, h):.1%}")
        for kind, data in structured(x).items():
            seconds = seconds_per_call(partial(cuconv.convolve, data, h, "same"))
            cells.append(f"{seconds * 1e3:#.3g}")
            if name == "S02" and kind in TARGETS:
                cells[-1] += f" ({seconds / clean:.2f}x; target {TARGETS[kind]}x)"
        yield f"| {name} | {' | '.join(cells)} |"


def _guard_cost(case: Case, x: Any, h: Any) -> float:
    """The chosen plan's extra time on noise, over the same plan if it trusts its values."""
    from benchmarks.timing import in_turns
    from benchmarks.tuning.plans import as_call
    from cuconv._runtime.cupy_device import gpu_device

    device, arrays, calls = gpu_device(0), (x, h, x.copy()), []
    chosen = planner.choose(case.problem, case.geometry, device.limits)
    for is_guarded in True, False:
        build = Builder(device, case.specs)
        bind_plan(build, chosen, replace(case.geometry, is_guarded=is_guarded), *build.operands)
        calls.append(as_call(build.program(), arrays))
    first, second = in_turns(calls, rounds=27)
    return first / second - 1


def lag_table() -> Iterator[str]:
    import cuconv
    from benchmarks.cases.data import random_array
    from benchmarks.timing import copy_bandwidth, seconds_per_call

    x, h = (random_array((LAG_SAMPLES,), "float32", seed) for seed in range(2))
    one_pass = (x.nbytes + h.nbytes) / copy_bandwidth()
    times = [seconds_per_call(partial(cuconv.correlate, x, h, max_lag=lag)) for lag in LAGS]
    title = f"`max_lag`, of two float32 signals of {spell(x.shape)}"
    yield f"| {title} | {' | '.join(map(str, LAGS))} |"
    yield "|---|" + "--:|" * len(LAGS)
    yield f"| ms | {' | '.join(f'{seconds * 1e3:.3f}' for seconds in times)} |"
    yield f"| Over one reading of both | {' | '.join(f'{s / one_pass:.1f}x' for s in times)} |"


def push_line() -> str:
    import cuconv
    from benchmarks.cases.data import random_array
    from benchmarks.timing import queued_seconds, seconds_per_call

    stream = cuconv.BlockFilter(random_array((SECOND,), "float32", 1))
    push = partial(stream.push, random_array((PUSH_SAMPLES,), "float32"))
    whole, on_gpu = (1e6 * timer(push) for timer in (seconds_per_call, queued_seconds))
    return (
        f"A push of {PUSH_SAMPLES} samples through {SECOND:,} taps takes {whole:.0f} µs, and "
        f"keeps the GPU busy for {on_gpu:.0f}. The target is {PUSH_TARGET}."
    )


def measure(path: Path) -> None:
    from cuconv._runtime.cupy_device import gpu_device

    lines = [
        f"{gpu_device(0).name}; times in ms.",
        "",
        *transform_table(),
        "",
        *lag_table(),
        "",
        push_line(),
    ]
    path.write_text("\n".join(lines))


if __name__ == "__main__":
    table_command("signal_extras", __doc__, "extras", measure, Path.read_text)
