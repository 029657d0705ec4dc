"""Turns measurements into a Markdown table and a chart. Needs no GPU."""

import argparse
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.cases.rows import FAMILIES, ROWS
from cuconv._runtime.availability import gpu_problem

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"


class Result(NamedTuple):
    row: str
    plan: str
    seconds: float
    first_seconds: float
    scratch_bytes: int
    floor_seconds: float
    peer_seconds: dict[str, float]
    peer_failures: dict[str, str]
    without_bias: list[float] | None = None  # The seconds of cuconv, and of the peer.
    remark: str = ""

    @property
    def best_peer(self) -> str:
        return min(self.peer_seconds, key=self.peer_seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peer_seconds[self.best_peer] / self.seconds


class Run(NamedTuple):
    setup: str
    results: list[Result]

    def save(self, path: Path) -> None:
        results = [result._asdict() for result in self.results]
        path.write_text(json.dumps({"setup": self.setup, "results": results}, indent=1))

    @classmethod
    def load(cls, path: Path) -> "Run":
        saved = json.loads(path.read_text())
        return cls(saved["setup"], [Result(**result) for result in saved["results"]])

    def by_family(self) -> dict[str, "Run"]:
        """The results of each family that has any."""
        parts = {
            family: [result for result in self.results if result.row in rows]
            for family, rows in FAMILIES.items()
        }
        return {family: Run(self.setup, results) for family, results in parts.items() if results}


def table(run: Run) -> str:
    lines = [
        run.setup,
        "",
        "| Row | Problem | Plan | ms | Best peer | Ratio | Target | Floor | Scratch MiB |",
        "|---|---|---|--:|---|--:|--:|--:|--:|",
    ]
    problem = ""
    for result in run.results:
        row, unbiased, above = ROWS[result.row], result.without_bias, problem
        problem = str(row) + f" ({result.remark})" * bool(result.remark)
        cells = (
            result.row,
            problem * (problem != above),
            result.plan.partition(",")[0],
            milliseconds(result.seconds),
            result.best_peer.partition(",")[0],
            f"{result.ratio:.2f}x" + (f" ({unbiased[1] / unbiased[0]:.2f}x)" if unbiased else ""),
            f"{row.target:g}x" + ("" if result.ratio >= row.target else ", missed"),
            f"{result.floor_seconds / result.seconds:.0%}",
            f"{result.scratch_bytes / 2**20:,.1f}",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:#.3g}".rstrip(".")


def ratio_chart(run: Run, inches: float) -> tuple[Any, Any]:
    """An empty figure and its axes, with this much height for lines of ratios."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.2 + inches), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.set_xlabel("fastest peer's time / cuconv's time")
    axes.set_title(run.setup.partition(";")[0])
    return figure, axes


def draw_chart(run: Run, path: Path) -> None:
    labels = [f"{result.row}  {ROWS[result.row]}" for result in run.results]
    figure, axes = ratio_chart(run, 0.3 * len(labels))
    ratios = [result.ratio for result in run.results]
    targets = [ROWS[result.row].target for result in run.results]
    # Each bar starts at 1x, since a logarithmic axis has no zero.
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color="#9ecae1")
    for line, (ratio, target) in enumerate(zip(ratios, targets, strict=True)):
        axes.text(max(ratio, target), line, f"  {ratio:.1f}x", verticalalignment="center")
    axes.set_xlim(0.9 * min(1, *ratios), 3 * max(ratios + targets))
    axes.scatter(targets, labels, marker="|", s=200, color="black", label="target", zorder=3)
    figure.legend(loc="outside lower left", frameon=False)
    figure.savefig(path, dpi=110)


def update_docs(run: Run, page: Path) -> None:
    """Replace each measured family's table, which lies between two comments."""
    parts = run.by_family()
    replace_blocks(page, {family: table(part) for family, part in parts.items()})
    if "signals" in parts:  # The README shows this chart.
        draw_chart(parts["signals"], page.with_name("signals.png"))


def replace_blocks(page: Path, blocks: dict[str, str]) -> None:
    """A block keeps its first line only if the page's opening names another GPU or libraries."""
    text = page.read_text()
    for name, block in blocks.items():
        setup, _, rest = block.partition("\n\n")
        gpu_and_libraries = setup.split("; ")[::2]  # The bandwidth between them varies.
        if all(part in text.partition("<!--")[0] for part in gpu_and_libraries):
            block = rest
        pattern = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
        pieces = pattern.split(text)
        if len(pieces) != 2:
            raise ValueError(f"{page} must have one <!-- {name} --> ... <!-- /{name} --> block")
        text = f"{block}\n".join(pieces)
    page.write_text(text)


def require_gpu() -> None:
    if problem := gpu_problem():
        sys.exit(f"The benchmarks need a GPU. {problem}")


def table_command(
    module: str,
    description: str | None,
    block: str,
    measure: Callable[[Path], object],
    render: Callable[[Path], str],
    needs_gpu: bool = True,
) -> None:
    """The command line of a benchmark that measures into a file and fills a block of the page."""
    parser = argparse.ArgumentParser(
        prog=f"python -m benchmarks.reports.{module}", description=description
    )
    parser.add_argument("results", type=Path, help="the file of measurements")
    parser.add_argument("--measure", action="store_true", help="first measure into it")
    parser.add_argument("--docs", action="store_true", help="also rewrite docs/performance.md")
    options = parser.parse_args()
    if options.measure:
        if needs_gpu:
            require_gpu()
        measure(options.results)
    print(text := render(options.results))
    if options.docs:
        replace_blocks(PAGE, {block: text})
