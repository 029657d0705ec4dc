"""Time what a bias, a residual and ReLU add to ResNet-50's layers in float16."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cuconv
from benchmarks.cases.layers import Layer
from benchmarks.cases.networks import resnet50
from benchmarks.cases.rows import precisions
from benchmarks.reports.page import milliseconds, table_command


def layer_seconds(layer: Layer, bandwidth: float) -> tuple[float, float, float]:
    """The GPU's times: of the plain layer, of the one with all three, and to read the residual."""
    import cupy

    from benchmarks.cases.data import layer_operands
    from benchmarks.timing import queued_seconds

    x, weight, bias = layer_operands(layer, False)
    plain = partial(cuconv.conv_nd, x, weight, **layer.keywords)
    residual = plain()
    fused = partial(plain, bias=bias, residual=residual, activation="relu")
    want = cupy.maximum(2 * residual.astype(float) + bias[:, None, None], 0)
    if not abs(fused() - want).max() < 2e-3 * want.max():
        raise AssertionError(f"{layer}: cuconv's answer is wrong")
    return queued_seconds(plain, 10), queued_seconds(fused, 10), residual.nbytes / bandwidth


def lines() -> Iterator[str]:
    from benchmarks.measure import describe_setup
    from benchmarks.timing import copy_bandwidth

    bandwidth, counts = copy_bandwidth(), resnet50()
    times = {layer: layer_seconds(precisions(layer)["fp16"], bandwidth) for layer in counts}
    yield from (describe_setup(bandwidth), "")
    yield "| Layers | Plain ms | With all three | Added | Target: reading the residual |"
    yield "|---|--:|--:|--:|--:|"
    for taps in sorted({layer.weight_shape[-1] for layer in counts}):
        layers = [layer for layer in counts if layer.weight_shape[-1] == taps]
        plain, fused, most = (sum(counts[k] * times[k][n] for k in layers) for n in range(3))
        cells = " | ".join(map(milliseconds, (plain, fused, fused - plain, most)))
        title = f"{sum(map(counts.__getitem__, layers))} of {taps}x{taps}"
        yield f"| {title} | {cells}{', missed' * (fused - plain > most)} |"


def measure(path: Path) -> None:
    path.write_text("\n".join(lines()))


if __name__ == "__main__":
    table_command("epilogue", __doc__, "epilogue", measure, Path.read_text)
