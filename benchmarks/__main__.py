"""Time cuconv beside cupyx and cuDNN, check every answer, and write a table and a chart."""

import argparse
import bisect
import sys
from pathlib import Path

from benchmarks.report import Run, draw_chart, table, update_docs
from benchmarks.rows import ROWS

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default all")
    parser.add_argument("--peers", nargs="+", metavar="WORD", help="only peers with such a name")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="results folder")
    parser.add_argument("--load", type=Path, help="report this results.json instead of measuring")
    parser.add_argument("--docs", action="store_true", help="also rewrite docs/performance.md")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no such row: {', '.join(unknown)}")

    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "results.json"
    run = Run.load(options.load) if options.load else _run(options.rows, options.peers, saved)
    print(table(run))
    (options.out / "table.md").write_text(table(run) + "\n")
    draw_chart(run, options.out / "chart.png")
    if options.docs:
        update_docs(run, PAGE)


def _run(names: list[str], wanted_peers: list[str] | None, saved: Path) -> Run:
    from cuconv.__main__ import gpu_problem

    if problem := gpu_problem():
        sys.exit(f"The benchmarks need a GPU. {problem}")

    from benchmarks.measure import describe_setup, measure
    from benchmarks.timing import copy_bandwidth

    bandwidth = copy_bandwidth()
    run = Run(describe_setup(bandwidth), [])
    for name in names or ROWS:
        result = measure(name, ROWS[name], bandwidth, wanted_peers)
        peers = {peer: f"{seconds * 1e3:.4g} ms" for peer, seconds in result.peer_seconds.items()}
        print(
            f"{name}: {result.seconds * 1e3:.4g} ms, first call {result.first_seconds:.2f} s,",
            f"{result.plan}; {peers | result.peer_failures}",
            file=sys.stderr,
        )
        if result.peer_seconds:
            bisect.insort(run.results, result, key=lambda each: each.row)
            run.save(saved)
    return run


if __name__ == "__main__":
    main()
