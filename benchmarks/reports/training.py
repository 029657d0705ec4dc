"""Time forward and backward passes through cuconv.torch beside the peers, and write a table."""

import importlib.util
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases.clouds import are_generated, cloud
from benchmarks.cases.networks import densenet161
from benchmarks.cases.rows import LAYER_ROWS, SPARSE_ROWS
from benchmarks.peers import spconv
from benchmarks.reports.page import milliseconds, table_command

TARGETS = {"C04-fp32": 1.5, "C08-fp32": 1.5}  # Every other row must be level with its peer.
# The first three layers would take cuDNN seconds.
LAYERS = [name for name in LAYER_ROWS if name >= "C04"]
DENSENET_TARGET = 0.05
_PRECISIONS = "fp32", "tf32", "fp16"
_DEPTH = 8  # Calls that share one backward pass, as the layers of a network do.


class Contender(NamedTuple):
    function: Callable[..., Any]
    operands: Sequence[Any]

    def passes(self, g: Any, calls: int) -> Callable[[], Sequence[Any]]:
        """Each call has leaves of its own, so that no gradients are added up."""
        import torch

        sets = [[each.detach().requires_grad_() for each in self.operands] for _ in range(calls)]
        leaves = [leaf for each in sets for leaf in each]

        def run() -> Sequence[Any]:
            results = [self.function(*each) for each in sets]
            return results[0], *torch.autograd.grad(results, leaves, [g] * calls)

        return run


def _layer(name: str) -> tuple[Contender, Contender, Contender]:
    """Ours, the peer, and the reference."""
    import torch

    import cuconv.torch
    from benchmarks.cases.data import layer_operands

    layer = LAYER_ROWS[name].layer
    operands = [torch.from_dlpack(array) for array in layer_operands(layer)]
    ours = cuconv.torch.conv_transpose_nd if layer.transposed else cuconv.torch.conv_nd
    kind = f"conv{'_transpose' * layer.transposed}{len(layer.x_shape) - 2}d"
    theirs = partial(getattr(torch.nn.functional, kind), **layer.keywords)
    torch.backends.cudnn.allow_tf32 = layer.precision == "tf32"
    return (
        Contender(partial(ours, precision=layer.precision, **layer.keywords), operands),
        Contender(theirs, operands),
        Contender(theirs, [each.double() for each in operands]),
    )


def _sparse(name: str) -> tuple[Contender, Contender, Contender]:
    import torch

    import cuconv.torch

    row = SPARSE_ROWS[name]
    coords, dtype = torch.tensor(cloud(row.cloud), device="cuda"), getattr(torch, row.dtype)
    x = torch.randn(len(coords), row.channels, dtype=dtype, device="cuda")
    weights = x.new_empty(*[row.size] * 3, row.channels, row.channels).normal_()
    kmap = cuconv.sparse_kernel_map(coords, row.size, stride=row.stride)

    def by_taps(x: Any, weights: Any) -> Any:
        padded = torch.nn.functional.pad(x, (0, 0, 0, 1))
        return sum(
            padded[rows] @ w for rows, w in zip(kmap.neighbors, weights.flatten(0, 2), strict=True)
        )

    filters = spconv.as_filters(weights)
    theirs = spconv.training(row, spconv.near_origin(row, coords))
    return (
        Contender(partial(cuconv.torch.sparse_conv, kmap=kmap), (x, weights)),
        Contender(theirs, (x, filters)),
        Contender(by_taps, (x.double(), weights.double())),
    )


def measure_row(name: str) -> dict[str, Any]:
    import torch

    from benchmarks.timing import in_turns, queued_seconds

    ours, theirs, reference = _layer(name) if name in LAYER_ROWS else _sparse(name)
    g = torch.randn_like(ours.function(*ours.operands))
    torch.backends.cudnn.benchmark = False
    wanted = reference.passes(g.double(), 1)()
    torch.backends.cudnn.benchmark = True
    tolerance = 1e-4 if name.endswith("fp32") else 5e-3
    for contender in ours, theirs:
        for got, want in zip(contender.passes(g, 1)(), wanted, strict=True):
            got = got if got.shape == want.shape else got.movedim(0, -1)
            if not (got - want).abs().max() < tolerance * want.abs().max():
                raise AssertionError(f"{name}: the answer of {contender.function} is wrong")

    times = in_turns([each.passes(g, _DEPTH) for each in (ours, theirs)], rounds=9, burst=3e-2)
    on_gpu = [queued_seconds(each.passes(g, 1), calls=2, delay=10) for each in (ours, theirs)]
    return {"row": name, "network": [seconds / _DEPTH for seconds in times], "GPU": on_gpu}


def measure_densenet() -> dict[str, float]:
    """Seconds for one image, with every convolution looked up in a table of full rank."""
    import torch

    import cuconv.torch
    from benchmarks.timing import in_turns, seconds_per_call

    steps = np.arange(256).astype(np.int8).astype(np.int32)
    table = np.outer(steps, steps) + np.random.default_rng(0).integers(-8, 9, (256, 256))
    model, image = densenet161().cuda().eval(), torch.randn(1, 3, 480, 640, device="cuda")
    converted = cuconv.torch.use_lookup_table(
        model, table, encoding="twos_complement", inv_scale=(16, 400)
    )
    with torch.inference_mode():
        with cuconv.profile() as run:
            y = converted(image)
        assert not any(stage.plan.startswith("low rank") for stage in run.stages)
        assert torch.cosine_similarity(y, model(image)) > 0.9
        calls = partial(converted, image), partial(model, image)
        eager, floats = np.median([in_turns(calls, burst=0.1) for _ in range(7)], axis=0).tolist()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            converted(image)
        return {"eager": eager, "floats": floats, "graph": seconds_per_call(graph.replay)}


def measure(path: Path, names: Sequence[str] = (*LAYERS, "P02")) -> None:
    from benchmarks.measure import describe_setup
    from benchmarks.timing import copy_bandwidth

    has_peer = importlib.util.find_spec("spconv_triton")
    saved = {
        "setup": describe_setup(copy_bandwidth()) + " P02 is on a stand-in." * are_generated(),
        "densenet": measure_densenet(),
        "rows": [measure_row(name) for name in names if name in LAYER_ROWS or has_peer],
    }
    path.write_text(json.dumps(saved, indent=1))


def table(saved: dict[str, Any]) -> Iterator[str]:
    yield from (saved["setup"], "")
    yield "| Row | " + " | ".join(_PRECISIONS) + " |"
    yield "|---|" + "--:|" * len(_PRECISIONS)
    cells: dict[str, dict[str, str]] = {}
    for row in saved["rows"]:
        ratio, on_gpu = (row[way][1] / row[way][0] for way in ("network", "GPU"))
        name, _, precision = row["row"].partition("-")
        text = f"{milliseconds(row['network'][0])} ms, {ratio:.2f}x ({on_gpu:.2f}x)"
        missed = ", missed" * (ratio < TARGETS.get(row["row"], 1))
        cells.setdefault(name, {})[precision or "fp16"] = text + missed
    for name, own in cells.items():
        yield f"| {name} | {' | '.join(own.get(each, '') for each in _PRECISIONS)} |"
    eager, graph, floats = (saved["densenet"][way] for way in ("eager", "graph", "floats"))
    missed = ", missed" * (eager >= DENSENET_TARGET)
    yield (
        f"\nDenseNet-161 through a table of full rank takes {milliseconds(eager)} ms for one "
        f"480x640 image (target {DENSENET_TARGET * 1e3:g}{missed}), and {milliseconds(graph)} as a "
        f"CUDA graph.\nThe float model takes {milliseconds(floats)} through cuDNN."
    )


def render(path: Path) -> str:
    return "\n".join(table(json.loads(path.read_text())))


if __name__ == "__main__":
    table_command("training", __doc__, "training", measure, render)
