"""Time cuconv beside its peers, check every answer, and write a table and a chart."""

import argparse
import sys
from pathlib import Path

from benchmarks.cases.rows import ROWS
from benchmarks.reports.page import PAGE, Run, draw_chart, require_gpu, table, update_docs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="such as S02, C05-fp16, C05 or C; default all"
    )
    parser.add_argument("--peers", nargs="+", metavar="WORD", help="only peers with such a name")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="results folder")
    parser.add_argument("--load", type=Path, help="report this results.json instead of measuring")
    parser.add_argument("--docs", action="store_true", help="also rewrite docs/performance.md")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if not _matching([name])]:
        parser.error(f"no such row: {', '.join(unknown)}")

    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "results.json"
    run = Run.load(options.load) if options.load else _run(options.rows, options.peers, saved)
    for family, part in run.by_family().items():
        print(table(part))
        (options.out / f"{family}.md").write_text(table(part) + "\n")
        draw_chart(part, options.out / f"{family}.png")
    if options.docs:
        update_docs(run, PAGE)


def _matching(prefixes: list[str]) -> list[str]:
    return [name for name in ROWS if name.startswith(tuple(prefixes or [""]))]


def _run(names: list[str], wanted_peers: list[str] | None, saved: Path) -> Run:
    require_gpu()
    from benchmarks.measure import describe_setup, measure
    from benchmarks.peers.trials import trial_of
    from benchmarks.timing import copy_bandwidth

    bandwidth = copy_bandwidth()
    run = Run(describe_setup(bandwidth), [])
    for name in _matching(names):
        result = measure(name, trial_of(ROWS[name], bandwidth), wanted_peers)
        peers = {peer: f"{seconds * 1e3:.4g} ms" for peer, seconds in result.peer_seconds.items()}
        print(
            f"{name}: {result.seconds * 1e3:.4g} ms, first call {result.first_seconds:.2f} s,",
            f"{result.plan}; {peers | result.peer_failures}",
            file=sys.stderr,
        )
        if result.peer_seconds:
            run.results.append(result)
            run.save(saved)
    return run


if __name__ == "__main__":
    main()
