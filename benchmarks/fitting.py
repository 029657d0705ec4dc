"""Fits the rates of cuconv/_planning/cost.py to the times of plans."""

import argparse
import json
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from benchmarks.fit_signals import PRIOR_WEIGHT, summarise
from cuconv._planning.cost import RATES_FILE, Amounts, Cost, fitted_rates
from cuconv._runtime.device import Limits

BEST_PLANS, OTHER_PLANS = 8, 6  # How many of each problem's are timed.
HOPELESS_RATIO = 2

# For each problem, its plans' costs and times.
Groups: TypeAlias = list[list[tuple[Cost, float]]]


class Priced(Protocol):
    def cost(self, limits: Limits) -> Cost: ...


Plan = TypeVar("Plan", bound=Priced)


def worthwhile_plans(candidates: Iterable[Plan], limits: Limits) -> list[Plan]:
    """Those that the present rates favour, and a sample of the rest."""
    expected = {plan: plan.cost(limits).seconds() for plan in candidates}
    most = HOPELESS_RATIO * min(expected.values())
    plans = sorted((plan for plan in expected if expected[plan] <= most), key=expected.__getitem__)
    rest = plans[BEST_PLANS:]
    return plans[:BEST_PLANS] + random.Random(0).sample(rest, min(OTHER_PLANS, len(rest)))


def fit(groups: Groups, prefix: str | tuple[str, ...]) -> Amounts:
    """Least squares on the logarithms.

    What matters is the choice among good plans. So an error that a problem's plans share counts
    less, and so does that of a slow plan.
    """
    parts = (part for group in groups for cost, _ in group for part in (*cost.bounds, cost.serial))
    prior = {
        name: fitted_rates()[name] for part in parts for name in part if name.startswith(prefix)
    }
    start = np.log(list(prior.values()))
    times = [np.array([time for _, time in group]) for group in groups]
    weights = [np.maximum((each.min() / each) ** 6, 0.1) for each in times]

    def residuals(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        rates = {**fitted_rates(), **dict(zip(prior, np.exp(logs).tolist(), strict=True))}
        misses = [np.log([cost.seconds(rates) / time for cost, time in group]) for group in groups]
        relative = (
            weight * (miss - 0.7 * np.average(miss, weights=weight))
            for miss, weight in zip(misses, weights, strict=True)
        )
        return np.concatenate([*relative, PRIOR_WEIGHT * (logs - start)])

    solution = least_squares(residuals, start, loss="soft_l1", f_scale=0.05)
    return {
        name: float(f"{rate:.3g}") for name, rate in zip(prior, np.exp(solution.x), strict=True)
    }


def regrets(groups: Groups, rates: Amounts) -> list[float]:
    """For each problem, the time of the plan that these rates choose over that of the fastest."""
    return [
        min(group, key=lambda each: each[0].seconds(rates))[1] / min(time for _, time in group)
        for group in groups
    ]


def main(
    family: str,
    measure: Callable[[Path], None],
    load: Callable[[Path], tuple[str, Groups]],
    prefix: str | tuple[str, ...] = "",
) -> None:
    """`measure` writes a file of times, and `load` gives its card and its groups.

    Only rates with the `prefix` change. The others belong to another family.
    """
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.fit_{family}")
    parser.add_argument("times", type=Path, help="the file of measurements")
    parser.add_argument("--measure", action="store_true", help="first measure into it")
    options = parser.parse_args()
    if options.measure:
        measure(options.times)
    card, groups = load(options.times)
    rates = {**fitted_rates(), **fit(groups, prefix)}
    print("The chosen plan's time over the fastest plan's")
    summarise("all", regrets(groups, rates))
    saved = json.loads(RATES_FILE.read_text())
    saved["cards"][family] = card
    saved["rates"] = rates
    RATES_FILE.write_text(json.dumps(saved, indent=2, sort_keys=True) + "\n")
