"""Time every convolution of ResNet-50 at batch 64 beside cuDNN, and write a table."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.cases.layers import Layer
from benchmarks.cases.networks import resnet50
from benchmarks.cases.rows import LayerRow, precisions
from benchmarks.reports.page import Result, Run, milliseconds, table_command

PRECISIONS = "fp32", "fp16"
UNBIASED_TARGET = 1.1  # This is for all layers together, in fp16.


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
    yield "| Layers |" + "".join(f" {name} ms | cuDNN | Ratio |" for name in PRECISIONS)
    yield "|---|" + "--:|" * 3 * len(PRECISIONS)
    sides = sorted({layer.weight_shape[-1] for layer in counts})
    kinds = {f"of {n}x{n}": [k for k in counts if k.weight_shape[-1] == n] for n in sides}
    for title, layers in (kinds | {"in all": list(counts)}).items():
        cells = [f"{sum(counts[layer] for layer in layers)} {title}"]
        for name in PRECISIONS:
            each = [counts[layer] * _seconds(results[f"{layer} {name}"]) for layer in layers]
            ours, theirs, ours_unbiased, theirs_unbiased = np.sum(each, 0)
            unbiased = theirs_unbiased / ours_unbiased
            cells += *map(milliseconds, (ours, theirs)), f"{theirs / ours:.2f}x ({unbiased:.2f}x)"
        yield f"| {' | '.join(cells)} |"
    verdict = "missed" if unbiased < UNBIASED_TARGET else "met"
    yield from (
        "",
        f"The target for fp16 without a bias is {UNBIASED_TARGET:g}x in all, {verdict}.",
    )


def _seconds(result: Result) -> NDArray[np.float64]:
    """Those of cuconv and of cuDNN with a bias, and then without."""
    assert result.without_bias
    return np.array([result.seconds, result.peer_seconds[result.best_peer], *result.without_bias])


def render(path: Path) -> str:
    return "\n".join(table(Run.load(path), resnet50()))


if __name__ == "__main__":
    table_command("resnet", __doc__, "resnet", measure_layers, render)
