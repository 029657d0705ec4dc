"""Time every convolution of ResNet-50 at batch 64 beside cuDNN, and write a table."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.layer_cases import Layer
from benchmarks.networks import resnet50
from benchmarks.report import PAGE, Result, Run, milliseconds, replace_blocks
from benchmarks.rows import LayerRow, precisions

PRECISIONS = "fp32", "fp16"


def measure() -> Run:
    from benchmarks.layer_trial import layer_trial
    from benchmarks.measure import describe_setup, measure
    from benchmarks.timing import copy_bandwidth

    bandwidth = copy_bandwidth()
    results = [
        measure(f"{layer} {name}", layer_trial(LayerRow(precisions(layer)[name], 1), bandwidth))
        for layer in resnet50()
        for name in PRECISIONS
    ]
    return Run(describe_setup(bandwidth), results)


def table(run: Run, counts: Mapping[Layer, int]) -> Iterator[str]:
    results = {result.row: result for result in run.results}
    yield from (run.setup, "")
    yield "| Layer | Count |" + "".join(f" {name} ms | cuDNN | Ratio |" for name in PRECISIONS)
    yield "|---|--:|" + "--:|" * 3 * len(PRECISIONS)
    for title, layers in [*((str(layer), [layer]) for layer in counts), ("All", list(counts))]:
        times = [counts[layer] if len(layers) > 1 else 1 for layer in layers]
        cells = [title, str(sum(counts[layer] for layer in layers))]
        for name in PRECISIONS:
            cells += _cells([results[f"{layer} {name}"] for layer in layers], times)
        yield f"| {' | '.join(cells)} |"


def _cells(results: Sequence[Result], counts: Sequence[int]) -> list[str]:
    """The times of these layers together, and their ratio."""
    pairs = list(zip(results, counts, strict=True))
    ours = sum(count * result.seconds for result, count in pairs)
    theirs = sum(count * result.peer_seconds[result.best_peer] for result, count in pairs)
    unbiased = f" ({results[0].ratio_without_bias:.2f}x)" if len(results) == 1 else ""
    return [milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}x{unbiased}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.resnet", description=__doc__)
    parser.add_argument("results", type=Path, help="the file of measurements")
    parser.add_argument("--measure", action="store_true", help="first measure into it")
    parser.add_argument("--docs", action="store_true", help="also rewrite docs/performance.md")
    options = parser.parse_args()
    if options.measure:
        measure().save(options.results)
    print(text := "\n".join(table(Run.load(options.results), resnet50())))
    if options.docs:
        replace_blocks(PAGE, {"resnet": text})


if __name__ == "__main__":
    main()
