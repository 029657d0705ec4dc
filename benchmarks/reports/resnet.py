"""Time every convolution of ResNet-50 at batch 64 beside cuDNN, and write a table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.cases.layers import Layer
from benchmarks.cases.networks import resnet50
from benchmarks.cases.rows import LayerRow, precisions
from benchmarks.reports.page import Result, Run, milliseconds, table_command

PRECISIONS = "fp32", "fp16"


def measure_layers(path: Path) -> None:
    from benchmarks.measure import describe_setup, measure
    from benchmarks.peers.layers import layer_trial
    from benchmarks.timing import copy_bandwidth

    bandwidth = copy_bandwidth()
    results = [
        measure(f"{layer} {name}", layer_trial(LayerRow(precisions(layer)[name], 1), bandwidth))
        for layer in resnet50()
        for name in PRECISIONS
    ]
    Run(describe_setup(bandwidth), results).save(path)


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


def render(path: Path) -> str:
    return "\n".join(table(Run.load(path), resnet50()))


if __name__ == "__main__":
    table_command("resnet", __doc__, "resnet", measure_layers, render)
