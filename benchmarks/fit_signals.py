"""Fit the signal planner's cost model: time every plan on random problems, and write its rates."""

import argparse
import itertools
import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.sparse import coo_array, eye_array, kron, vstack

from benchmarks.random_rows import COUNT, random_rows
from benchmarks.rows import SignalRow
from benchmarks.signal_cases import CURVES, Case
from cuconv._runtime.device import Limits
from cuconv._signal import planner
from cuconv._signal.algorithms.cost import RATES_FILE, Rates, Work, fitted_rates, model, slab_count

DTYPES = {"float32": 7, "float64": 2, "complex64": 2, "complex128": 2, "int32": 1, "int64": 1}
# Plans that the present rates expect to lose by more than this are not worth their time.
HOPELESS_RATIO = 4
HOPELESS_SECONDS = 0.02
PLANS_OF_A_KIND = 8
# How strongly a rate is held to its present value, against one measurement's weight of 1.
PRIOR_WEIGHT = 0.01


class Sample(NamedTuple):
    case: Case
    plan: str
    works: list[Work]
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
        size = between(largest / 8, largest) if rng.random() < 0.6 else between(2**10, largest / 8)
        # Few remainders, and so few kernels to compile.
        taps = rng.choice([3, 15, 31, 47, 63, 95, 127, 255, 511, 1023, 2047, 4095, 8191])
        long = between(min(2**13, size), size) | 15
        mode = rng.choice(["same", "same", "full"])
        length = between(min(2 * taps, size), min(size, 2**17))
        channels = max(min(rng.choice([2, 8, 40, 384]), size // taps), 1)
        side, edge = round(size ** (1 / 2) / 32) * 32, max(round(size ** (1 / 3) / 8) * 8, 16)
        square = min(rng.choice([3, 5, 9, 15, 21, 31, 63, 127, 255]), side - 1)
        cube = min(rng.choice([3, 5, 7, 11, 15, 31]), edge - 1)
        yield rng.choice(
            [
                *[Case(dtype, (size,), (taps,), None, mode)] * 3,
                *[Case(dtype, (size,), (long,), None, mode)] * 2,
                Case(dtype, (size // length, length), (1, min(taps, length)), (1,), mode),
                *[Case(dtype, (size // channels, channels), (taps, 1), (0,), mode)] * 2,
                *[Case(dtype, (side, side), (square, square), None, mode)] * 3,
                *[Case(dtype, (edge,) * 3, (cube,) * 3, None, mode)] * 2,
                Case(dtype, (size // length, length + taps % 7), (1, length), (1,), "valid"),
                Case(dtype, (size // 2,), (size // 2,), None, "full", between(1, 3000)),
            ]
        )


def awkward_cases(count: int) -> Iterator[Case]:
    """Like the sweep's problems, which stay out of the fit. Many are small."""
    for row in random_rows("signals", COUNT + count)[COUNT:]:
        assert isinstance(row, SignalRow)
        yield Case(row.dtype, row.x_shape, row.h_shape, row.axes)


def worthwhile_plans(case: Case, limits: Limits) -> list[planner.Plan]:
    """From the one that is expected to be fastest on."""
    geometry = case.geometry
    plans = planner.candidates(case.problem, geometry, limits)
    expected = {plan: planner.predicted_seconds(plan, geometry, limits) for plan in plans}
    least = min(expected.values())
    most = max(min(HOPELESS_RATIO * least + 1e-4, HOPELESS_SECONDS), least)
    ranks: dict[type, Iterator[int]] = defaultdict(itertools.count)
    return [
        plan
        for plan in sorted(expected, key=expected.__getitem__)
        if expected[plan] <= most and next(ranks[type(plan)]) < PLANS_OF_A_KIND
    ]


def measure(count: int, path: Path) -> None:
    from benchmarks.variants import compile_plans, time_plans
    from cuconv._runtime.cupy_device import card

    limits = card(0).limits
    cases = itertools.chain(*CURVES.values(), random_cases(count), awkward_cases(count // 2))
    trials = [(case, worthwhile_plans(case, limits)) for case in cases]
    compile_plans(trials)
    with path.open("w") as file:
        print(json.dumps([card(0).name, limits]), file=file)
        for case, plans in trials:
            times = dict(zip(map(str, plans), time_plans(case, plans), strict=True))
            print(json.dumps([case, times]), file=file, flush=True)


def load(path: Path) -> tuple[str, Limits, list[Sample]]:
    """The work is counted afresh, so a changed model can be fitted to saved times."""
    (name, fields), *records = map(json.loads, path.read_text().splitlines())
    limits, samples = Limits(*fields), []
    for (dtype, x_shape, h_shape, axes, *options), times in records:
        case = Case(dtype, tuple(x_shape), tuple(h_shape), axes and tuple(axes), *options)
        geometry = case.geometry
        for plan in planner.candidates(case.problem, geometry, limits):
            if seconds := times.get(str(plan)):
                works, slabs = plan.works(geometry.slab(plan.slab)), slab_count(plan.slab, geometry)
                samples.append(Sample(case, str(plan), works, slabs, seconds))
    return name, limits, samples


def fit_all(samples: list[Sample], limits: Limits, old: dict[str, Rates]) -> dict[str, Rates]:
    """New rates for each kind that was measured, together, since plans share kinds.

    Least squares on the logarithms, so that every size counts alike and rates stay positive. A
    plan counts less the further it is behind its problem's best.
    """
    owners, works = zip(
        *((row, work) for row, sample in enumerate(samples) for work in sample.works), strict=True
    )
    names, *amounts = zip(*works, strict=True)
    kinds, kind_of = np.unique(names, return_inverse=True)
    all_work = Work("all", *map(np.array, amounts))  # type: ignore[arg-type]
    start = np.log([old[kind] for kind in kinds]).ravel()
    best = {case: min(each.seconds for each in group) for case, group in _by_case(samples).items()}
    weights = np.array([max((best[each.case] / each.seconds) ** 2, 0.2) for each in samples])
    per_slab = np.array([sample.seconds / sample.slabs for sample in samples])

    def residuals(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        rates = Rates(*np.exp(logs).reshape(len(kinds), -1)[kind_of].T)
        parts = np.asarray(model(all_work, rates, limits.multiprocessors))
        misses = np.log(np.bincount(owners, parts) / per_slab)
        return np.concatenate([weights * misses, PRIOR_WEIGHT * (logs - start)])

    uses = coo_array((np.ones(len(works)), (owners, kind_of)))
    sparsity = vstack([kron(uses, np.ones((1, len(Rates._fields)))), eye_array(len(start))])
    solution = least_squares(
        residuals, start, jac_sparsity=sparsity, loss="soft_l1", f_scale=0.05, max_nfev=200
    )
    rows = np.exp(solution.x).reshape(len(kinds), -1)
    return old | {
        str(kind): Rates(*(float(f"{rate:.3g}") for rate in row))
        for kind, row in zip(kinds, rows, strict=True)
    }


def regrets(samples: list[Sample], limits: Limits, rates: dict[str, Rates]) -> dict[Case, float]:
    """For each case, the time of the plan that these rates choose over that of the fastest."""

    def predict(sample: Sample) -> float:
        parts = (model(work, rates[work.kind], limits.multiprocessors) for work in sample.works)
        return sample.slabs * sum(parts)

    return {
        case: min(group, key=predict).seconds / min(sample.seconds for sample in group)
        for case, group in _by_case(samples).items()
    }


def _by_case(samples: list[Sample]) -> dict[Case, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.case].append(sample)
    return groups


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
