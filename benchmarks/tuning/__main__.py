"""Fit one family's rates to the times of its promising plans, and write them to rates.json."""

import argparse
import json
import pickle
from pathlib import Path

import numpy as np

from benchmarks.reports.page import require_gpu
from benchmarks.tuning.families import FAMILIES
from benchmarks.tuning.fitting import Groups, fit, regrets, save
from cuconv._planning.cost import RATES_FILE, fitted_rates

_HELD_OUT = 4  # A trial fit leaves out one problem in so many.


def measure(family: str, path: Path) -> None:
    require_gpu()
    from benchmarks.tuning.plans import compile_all, time_plans
    from cuconv._runtime.cupy_device import gpu_device

    device = gpu_device(0)
    trials = [
        (each, each.worthwhile_plans(device.limits)) for each in FAMILIES[family].problems(device)
    ]
    compile_all(trials)
    times = [
        (each, dict(zip(map(str, plans), time_plans(each, plans), strict=True)))
        for each, plans in trials
    ]
    path.write_bytes(pickle.dumps((device.name, device.limits, times)))


def load(path: Path) -> tuple[str, Groups]:
    """The work is counted afresh, so a changed model can be fitted to saved times."""
    name, limits, measured = pickle.loads(path.read_bytes())
    groups = [
        [(each.costs(p, limits), times[str(p)]) for p in each.candidates(limits) if str(p) in times]
        for each, times in measured
    ]
    return name, [group for group in groups if group]


def summarise(label: str, ratios: list[float]) -> None:
    middle, most, worst = np.percentile(ratios, [50, 95, 100])
    print(f"{label}: {len(ratios)} cases, median {middle:.2f}, 95% {most:.2f}, worst {worst:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("times", type=Path, help="the file of measurements")
    parser.add_argument("--measure", action="store_true", help="first measure into it")
    options = parser.parse_args()
    if options.measure:
        measure(options.family, options.times)

    (gpu, groups), prefixes = load(options.times), FAMILIES[options.family].prefixes
    trial = fit(
        [group for n, group in enumerate(groups) if n % _HELD_OUT], prefixes, fitted_rates()
    )
    rates = fit(groups, prefixes, fitted_rates())
    print("The chosen plan's time over the fastest plan's")
    summarise("held out", regrets(groups[::_HELD_OUT], trial))
    summarise("all", regrets(groups, rates))
    save(rates, json.loads(RATES_FILE.read_text())["gpus"] | {options.family: gpu})


if __name__ == "__main__":
    main()
