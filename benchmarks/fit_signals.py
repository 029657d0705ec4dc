"""Fit the signal planner's cost model: time every plan on random problems, and write its rates."""

import argparse
import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from benchmarks.signal_cases import Case
from cuconv._core.device import Limits
from cuconv._signal import gpu
from cuconv._signal import plan as planner
from cuconv._signal.plan.cost import RATES_FILE, Rates, Work, fitted_rates, model

DTYPES = {"float32": 6, "float64": 2, "complex64": 2, "complex128": 2, "int32": 1, "int64": 1}
# Plans that the present rates expect to lose by more than this are not worth their time.
HOPELESS_RATIO = 6
HOPELESS_SECONDS = 0.02
# How strongly a rate is held to its present value, against one measurement's weight of 1.
PRIOR_WEIGHT = 0.01


class Sample(NamedTuple):
    case: Case
    plan: str
    work: Work
    slabs: int
    seconds: float


def random_cases(count: int) -> Iterator[Case]:
    """Signals, batches, channels, images and volumes, from tiny to several times the cache."""
    rng = random.Random(0)

    def between(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    for _ in range(count):
        (dtype,) = rng.choices(list(DTYPES), list(DTYPES.values()))
        largest = 2**28 // np.dtype(dtype).itemsize
        size = between(largest / 4, largest) if rng.random() < 0.6 else between(2**10, largest / 4)
        # Few remainders, and so few kernels to compile.
        taps = rng.choice([3, 15, 31, 47, 63, 95, 127, 255, 511, 1023, 2047, 4095, 8191])
        mode = rng.choice(["same", "same", "full"])
        length = between(min(2 * taps, size), min(size, 2**17))
        channels = max(min(rng.choice([2, 8, 40, 384]), size // taps), 1)
        side, edge = round(size ** (1 / 2) / 32) * 32, max(round(size ** (1 / 3) / 8) * 8, 16)
        square, cube = rng.choice([3, 5, 9, 15, 21, 31, 63]), rng.choice([3, 5, 7, 11])
        yield rng.choice(
            [
                *[Case(dtype, (size,), (taps,), None, mode)] * 3,
                Case(dtype, (size // length, length), (1, min(taps, length)), (1,), mode),
                *[Case(dtype, (size // channels, channels), (taps, 1), (0,), mode)] * 2,
                *[Case(dtype, (side, side), (square, square), None, mode)] * 2,
                Case(dtype, (edge,) * 3, (cube,) * 3, None, mode),
                Case(dtype, (size // length, length + taps % 7), (1, length), (1,), "valid"),
            ]
        )


def worthwhile_plans(case: Case, limits: Limits) -> list[planner.Plan]:
    geometry = case.geometry
    plans = list(planner.candidates(case.problem, geometry, limits))
    expected = [planner.predicted_seconds(plan, geometry, limits) for plan in plans]
    most = min(HOPELESS_RATIO * min(expected) + 2e-4, HOPELESS_SECONDS)
    return [plan for plan, seconds in zip(plans, expected, strict=True) if seconds <= most]


def measure(count: int, path: Path) -> None:
    from benchmarks.variants import compile_all, time_plans
    from cuconv._core.cupy_device import card

    limits = card(0).limits
    trials = [(case, worthwhile_plans(case, limits)) for case in random_cases(count)]
    compile_all(
        partial(gpu.prepare, plan=plan, geometry=case.geometry)
        for case, plans in trials
        for plan in plans
    )
    with path.open("w") as file:
        print(json.dumps([card(0).name, limits]), file=file)
        for case, plans in trials:
            times = dict(zip(map(str, plans), time_plans(case, plans), strict=True))
            print(json.dumps([case, times]), file=file, flush=True)


def load(path: Path) -> tuple[str, Limits, list[Sample]]:
    """The work is counted afresh, so a changed model can be fitted to saved times."""
    (name, fields), *records = map(json.loads, path.read_text().splitlines())
    limits, samples = Limits(*fields), []
    for (dtype, x_shape, h_shape, axes, mode), times in records:
        case = Case(dtype, tuple(x_shape), tuple(h_shape), axes and tuple(axes), mode)
        geometry = case.geometry
        for plan in planner.candidates(case.problem, geometry, limits):
            if seconds := times.get(str(plan)):
                work = plan.work(geometry.slab(plan.slab))
                slabs = planner.slab_count(plan, geometry)
                samples.append(Sample(case, str(plan), work, slabs, seconds))
    return name, limits, samples


def fit(samples: list[Sample], limits: Limits, prior: Rates) -> Rates:
    """Least squares on the logarithms, so that every size counts alike and rates stay positive."""

    def residuals(logs: NDArray[np.float64]) -> list[float]:
        rates = Rates(*np.exp(logs).tolist())
        misses = [math.log(_predict(sample, rates, limits) / sample.seconds) for sample in samples]
        return misses + list(PRIOR_WEIGHT * (logs - np.log(prior)))

    solution = least_squares(residuals, np.log(prior), loss="soft_l1", f_scale=0.1)
    return Rates(*(float(f"{rate:.3g}") for rate in np.exp(solution.x)))


def fit_all(samples: list[Sample], limits: Limits, old: dict[str, Rates]) -> dict[str, Rates]:
    """New rates for each kind that was measured."""
    by_kind = defaultdict(list)
    for sample in samples:
        by_kind[sample.work.kind].append(sample)
    return old | {kind: fit(group, limits, old[kind]) for kind, group in by_kind.items()}


def regrets(samples: list[Sample], limits: Limits, rates: dict[str, Rates]) -> dict[Case, float]:
    """For each case, the time of the plan that these rates choose over that of the fastest."""
    by_case = defaultdict(list)
    for sample in samples:
        by_case[sample.case].append(sample)
    return {
        case: min(group, key=lambda each: _predict(each, rates[each.work.kind], limits)).seconds
        / min(sample.seconds for sample in group)
        for case, group in by_case.items()
    }


def _predict(sample: Sample, rates: Rates, limits: Limits) -> float:
    return sample.slabs * model(sample.work, rates, limits.multiprocessors)


def summarise(label: str, ratios: list[float]) -> None:
    middle, most, worst = np.percentile(ratios, [50, 95, 100])
    print(f"{label}: {len(ratios)} cases, median {middle:.2f}, 95% {most:.2f}, worst {worst:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_signals", description=__doc__)
    parser.add_argument("times", type=Path, help="the file of measurements")
    parser.add_argument("--measure", type=int, metavar="CASES", help="first measure into it")
    options = parser.parse_args()
    if options.measure:
        measure(options.measure, options.times)
    name, limits, samples = load(options.times)
    old = fitted_rates()

    print("The chosen plan's time over the fastest plan's")
    held_out = set(list(dict.fromkeys(sample.case for sample in samples))[::4])
    trial = fit_all([sample for sample in samples if sample.case not in held_out], limits, old)
    summarise("held out", [r for c, r in regrets(samples, limits, trial).items() if c in held_out])
    rates = fit_all(samples, limits, old)
    summarise("all", list(regrets(samples, limits, rates).values()))

    rows = ",\n".join(f'    "{kind}": {list(rates[kind])}' for kind in sorted(rates))
    head = f'"card": "{name}",\n  "fields": {json.dumps(Rates._fields)}'
    RATES_FILE.write_text(f'{{\n  {head},\n  "rates": {{\n{rows}\n  }}\n}}\n')


if __name__ == "__main__":
    main()
