"""Time `method="auto"` at every size of filter, beside the best peer and cuconv's other plans."""

import argparse
import json
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.cases.rows import SignalRow, spell
from benchmarks.cases.signals import CURVES
from benchmarks.tuning.families import TunedSignal


class Point(NamedTuple):
    curve: str
    taps: int  # Along each axis.
    plan: str
    seconds: float
    peer: str
    peer_seconds: float
    regret: float  # The chosen plan's time over the fastest plan's.

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def measure_points(curves: list[str], saved: Path) -> None:
    """The file keeps its points of other curves."""
    from benchmarks.measure import describe_setup, measure
    from benchmarks.peers.signals import signal_trial
    from benchmarks.timing import copy_bandwidth
    from benchmarks.tuning.plans import compile_all, time_plans
    from cuconv._runtime.cupy_device import gpu_device

    bandwidth = copy_bandwidth()
    points = (
        [point for point in load(saved)[1] if point.curve not in curves] if saved.exists() else []
    )
    plans = {
        c: TunedSignal(c).worthwhile_plans(gpu_device(0).limits)
        for curve in curves
        for c in CURVES[curve]
    }
    compile_all((TunedSignal(case), each) for case, each in plans.items())
    for curve in curves:
        for case in CURVES[curve]:
            times = time_plans(TunedSignal(case), plans[case], burst=2e-3)
            result = measure(curve, signal_trial(SignalRow(*case[:3], target=1), bandwidth))
            ours = case.h_shape[0], result.plan.partition(",")[0], result.seconds
            theirs = result.best_peer, result.peer_seconds[result.best_peer]
            points.append(Point(curve, *ours, *theirs, times[0] / min(times)))
            print(*points[-1], result.peer_failures, file=sys.stderr)
            saved.write_text(json.dumps([describe_setup(bandwidth), points]))


def load(path: Path) -> tuple[str, list[Point]]:
    setup, fields = json.loads(path.read_text())
    return setup, [Point(*each) for each in fields]


def _title(curve: str) -> str:
    return f"{curve}, {spell(CURVES[curve][0].x_shape)} samples"


def summary(setup: str, points: list[Point]) -> str:
    lines = [
        setup,
        "",
        "| Input | Sizes of filter | Least ratio to the best peer | Most over the fastest plan |",
        "|---|--:|--:|--:|",
    ]
    for curve in dict.fromkeys(point.curve for point in points):
        own = [point for point in points if point.curve == curve]
        closest, worst = min(own, key=lambda p: p.ratio), max(own, key=lambda p: p.regret)
        cells = f"{closest.ratio:.2f}x, at {closest.taps:,}", f"{worst.regret - 1:.0%}"
        lines.append(
            f"| {_title(curve)} | {len(own)} | {cells[0]} | {cells[1]}, at {worst.taps:,} |"
        )
    return "\n".join(lines)


def draw_curves(setup: str, points: list[Point], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    plans = list(dict.fromkeys(point.plan for point in points))
    for axes, curve in zip(figure.subplots(1, len(CURVES), sharey=True), CURVES, strict=True):
        own = [point for point in points if point.curve == curve]
        taps = [point.taps for point in own]
        axes.loglog(taps, [1e3 * p.peer_seconds for p in own], ".-k", label="best peer")
        fastest = [1e3 * p.seconds / p.regret for p in own]
        axes.loglog(taps, fastest, color="0.7", label="cuconv's fastest plan")
        for index, plan in enumerate(plans):
            taken = [point for point in own if point.plan == plan]
            times = [p.taps for p in taken], [1e3 * p.seconds for p in taken]
            axes.loglog(*times, f"oC{index}", markersize=4, label=f"auto: {plan}")
        axes.set(title=_title(curve), xlabel="taps along each axis")
    figure.axes[0].set_ylabel(f"ms, float32, {setup.partition(';')[0]}")
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(plans) + 2, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.reports.curves", description=__doc__
    )
    parser.add_argument("times", type=Path, help="the file of measurements")
    parser.add_argument("--measure", nargs="+", choices=CURVES, help="first measure these")
    options = parser.parse_args()
    if options.measure:
        measure_points(options.measure, options.times)
    setup, points = load(options.times)
    print(summary(setup, points))
    draw_curves(setup, points, options.times.with_suffix(".png"))


if __name__ == "__main__":
    main()
