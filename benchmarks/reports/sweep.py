"""Time seeded random problems of each family beside their best peer, and report the spread."""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np

from benchmarks.cases.random_rows import COUNT, GENERATORS, random_rows
from benchmarks.cases.rows import LayerRow, Row
from benchmarks.reports.page import PAGE, Result, Run, ratio_chart, replace_blocks, require_gpu

# The least geometric mean of each kind that has one. Each row has its own least ratio.
MEAN_TARGETS = {"Layers, fp32": 1.5, "Layers, fp16": 1}
_TITLES = {"lut": "Lookup tables", "volterra": "Volterra series", "sparse": "Sparse layers"}
_LOSSES_SHOWN = 3


def named_rows(families: list[str], count: int = COUNT) -> dict[str, Row]:
    return {
        f"{family} {index}": row
        for family in families
        for index, row in enumerate(random_rows(family, count))
    }


def kind_of(name: str, row: Row) -> str:
    if isinstance(row, LayerRow):
        kinds = {"float32": row.layer.precision, "float16": "fp16"}
        return f"Layers, {kinds.get(row.layer.dtype, row.layer.dtype)}"
    family = name.split()[0]
    return _TITLES.get(family, family.capitalize())


def by_kind(run: Run, rows: dict[str, Row]) -> dict[str, list[Result]]:
    kinds: dict[str, list[Result]] = {}
    for result in run.results:
        if result.peer_seconds:
            kinds.setdefault(kind_of(result.row, rows[result.row]), []).append(result)
    return kinds


def summary(run: Run, rows: dict[str, Row]) -> str:
    lines = [
        run.setup,
        "",
        "| Kind | Problems | Least | 5% | Median | 95% | Geometric mean | Slower | Targets |",
        "|---|--:|--:|--:|--:|--:|--:|--:|---|",
    ]
    losses = []
    for kind, results in by_kind(run, rows).items():
        ratios = [result.ratio for result in results]
        mean, least = statistics.geometric_mean(ratios), rows[results[0].row].target
        targets = []
        if kind in MEAN_TARGETS:
            targets.append(
                f"mean {MEAN_TARGETS[kind]:g}x" + " missed" * (mean < MEAN_TARGETS[kind])
            )
        if least:
            misses = sum(ratio < least for ratio in ratios)
            targets.append(f"each {least:g}x" + f" missed by {misses}" * bool(misses))
        spread = [f"{ratio:.2f}x" for ratio in (*np.percentile(ratios, [0, 5, 50, 95]), mean)]
        cells = kind, len(ratios), *spread, sum(ratio < 1 for ratio in ratios), ", ".join(targets)
        lines.append(f"| {' | '.join(map(str, cells))} |")
        losses += [result for result in results if result.ratio < 1]
    if losses:
        lines += ["", "| The worst losses | Problem | Plan | Ratio |", "|---|---|---|--:|"]
    for result in sorted(losses, key=lambda result: result.ratio)[:_LOSSES_SHOWN]:
        row = rows[result.row]
        problem = str(row) + ", sliced" * getattr(row, "is_sliced", False)
        cells = kind_of(result.row, row), problem, result.plan.partition(",")[0]
        lines.append(f"| {' | '.join(cells)} | {result.ratio:.2f}x |")
    return "\n".join(lines)


def draw_spread(run: Run, rows: dict[str, Row], path: Path) -> None:
    kinds = by_kind(run, rows)
    figure, axes = ratio_chart(run, 0.4 * len(kinds))
    for line, results in enumerate(kinds.values()):
        ratios = np.array([result.ratio for result in results])
        heights = line + np.linspace(-0.3, 0.3, len(ratios))
        axes.scatter(ratios, heights, s=7, c=np.where(ratios < 1, "#d62728", "#3182bd"))
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(kinds)), list(kinds))
    figure.savefig(path, dpi=110)


def measure(rows: dict[str, Row], saved: Path) -> None:
    require_gpu()
    from benchmarks.measure import describe_setup, release_memory
    from benchmarks.peers.race import compile_for, race
    from benchmarks.timing import copy_bandwidth

    compile_for(list(rows.values()))
    run = Run(describe_setup(copy_bandwidth()), [])
    try:
        for index, (name, row) in enumerate(rows.items()):
            run.results.append(race(name, row))
            print(f"{name}: {row}", file=sys.stderr)
            if index % 20 == 19:
                release_memory()
    finally:
        run.save(saved)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reports.sweep", description=__doc__)
    parser.add_argument("results", type=Path, help="the file of measurements")
    parser.add_argument("--measure", nargs="+", choices=GENERATORS, help="first measure these")
    parser.add_argument("--docs", action="store_true", help="also rewrite docs/performance.md")
    options = parser.parse_args()
    if options.measure:
        measure(named_rows(options.measure), options.results)
    run, rows = Run.load(options.results), named_rows(list(GENERATORS))
    print(text := summary(run, rows))
    if options.docs:
        replace_blocks(PAGE, {"sweep": text})
    draw_spread(run, rows, options.results.with_suffix(".png"))


if __name__ == "__main__":
    main()
