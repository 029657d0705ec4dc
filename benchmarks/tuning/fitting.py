"""Fits the rates of cuconv/_planning/cost.py to the times of plans. Needs no GPU."""

import json
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.sparse import coo_array, eye_array, vstack

from cuconv._planning.cost import RATES_FILE, SMOOTHNESS, Amounts, Cost, fitted_rates

# How strongly a rate is held to its present value, against one measurement's weight of 1.
PRIOR_WEIGHT = 0.01
_SHARED_ERROR = 0.7  # The part that is forgiven of an error which all a problem's plans have.

# For each problem and each of its plans: the costs of its launches, and its time.
Groups: TypeAlias = list[list[tuple[list[Cost], float]]]


def fit(groups: Groups, prefixes: tuple[str, ...], old: Amounts) -> Amounts:
    """The rates, with new values for those that have one of the prefixes and were measured.

    This is least squares on the logarithms, so that every size counts alike and rates stay
    positive. What matters is the choice among good plans, so the error of a slow plan counts less.
    """
    plans = [plan for group in groups for plan in group]
    costs = [cost for plan_costs, _ in plans for cost in plan_costs]
    bounds = [bound for cost in costs for bound in cost.bounds]
    serials = [cost.serial for cost in costs]
    names = sorted({name for amounts in bounds + serials for name in amounts})
    in_bounds, in_serials = _matrix(bounds, names), _matrix(serials, names)
    of_cost = _sums([len(cost.bounds) for cost in costs])
    of_plan, of_group = _sums([len(each) for each, _ in plans]), _sums(list(map(len, groups)))

    times = np.array([time for _, time in plans])
    best = of_group.T @ np.array([min(time for _, time in group) for group in groups])
    weights = np.maximum((best / times) ** 6, 0.1)
    rates = np.array([old[name] for name in names])
    is_free = np.array([name.startswith(prefixes) for name in names])
    start = np.log(rates[is_free])

    def residuals(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        rates[is_free] = np.exp(logs)
        slowest = (of_cost @ (in_bounds @ rates) ** SMOOTHNESS) ** (1 / SMOOTHNESS)
        misses = np.log(of_plan @ (slowest + in_serials @ rates) / times)
        shared = of_group.T @ (of_group @ (weights * misses) / (of_group @ weights))
        relative = weights * (misses - _SHARED_ERROR * shared)
        return np.concatenate([relative, PRIOR_WEIGHT * (logs - start)])

    uses = of_group.T @ (of_group @ of_plan @ (of_cost @ in_bounds + in_serials))
    sparsity = vstack([uses.tocsc()[:, is_free], eye_array(len(start))])
    solution = least_squares(
        residuals, start, jac_sparsity=sparsity, loss="soft_l1", f_scale=0.05, max_nfev=200
    )
    fitted = zip(np.array(names)[is_free].tolist(), np.exp(solution.x), strict=True)
    return {**old, **{name: float(f"{rate:.3g}") for name, rate in fitted}}


def _matrix(rows: list[Amounts], names: list[str]) -> Any:
    columns = {name: column for column, name in enumerate(names)}
    cells = [(n, columns[name], float(each[name])) for n, each in enumerate(rows) for name in each]
    *places, amounts = np.array(cells).reshape(-1, 3).T
    return coo_array((amounts, np.array(places, int)), (len(rows), len(names))).tocsr()


def _sums(counts: list[int]) -> Any:
    """The matrix that adds up consecutive runs of so many items."""
    owners = np.repeat(range(len(counts)), counts)
    return coo_array((np.ones(len(owners)), (owners, range(len(owners))))).tocsr()


def regrets(groups: Groups, rates: Amounts) -> list[float]:
    """For each problem, the time of the plan that these rates choose over that of the fastest."""

    def predicted(plan: tuple[list[Cost], float]) -> float:
        return sum(cost.seconds(rates) for cost in plan[0])

    return [min(group, key=predicted)[1] / min(time for _, time in group) for group in groups]


def save(rates: Amounts, gpus: dict[str, str]) -> None:
    """`gpus` names the GPU on which each family was timed."""
    entries: dict[str, Any] = defaultdict(dict)
    for name in sorted(rates):
        kind, is_nested, field = name.partition(": ")
        entries[kind] = entries[kind] | {field: rates[name]} if is_nested else rates[name]
    rows = ",\n".join(f"    {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
    RATES_FILE.write_text(f'{{\n  "gpus": {json.dumps(gpus)},\n  "rates": {{\n{rows}\n  }}\n}}\n')
    fitted_rates.cache_clear()
