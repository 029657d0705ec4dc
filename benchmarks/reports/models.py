"""Time whole networks after `convert` beside PyTorch's own, and write a table."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.reports.page import milliseconds, table_command

_NEW_LENGTHS = 100


def contenders(row: Any) -> list[Callable[[Any], Any]]:
    """Ours and PyTorch's. Each gives the model's result, or in training its last gradient."""
    import torch

    from cuconv.torch import convert

    torch.manual_seed(0)
    model = row.make().cuda().train(row.trains)
    if row.in_bfloat16:
        model = model.to(memory_format=_channels_last(row))
    models = [convert(model, fuse=not row.trains), model]
    if row.is_compiled:
        models = [torch.compile(each, mode="reduce-overhead") for each in models]

    def step(model: Any, x: Any) -> Any:
        with torch.set_grad_enabled(row.trains):
            with torch.autocast("cuda", torch.bfloat16, row.in_bfloat16):
                y = model(x)
            if not row.trains:
                return y
            return torch.autograd.grad(y.float().square().mean(), list(model.parameters()))[-2]

    return [partial(step, each) for each in models]


def _channels_last(row: Any) -> Any:
    import torch

    return torch.channels_last if len(row.shape) == 4 else torch.channels_last_3d


def input_of(row: Any, length: int = 400) -> Any:
    import torch

    x = torch.randn([n or length for n in row.shape], device="cuda")
    return x.to(memory_format=_channels_last(row)) if row.in_bfloat16 else x


def measure_row(name: str) -> list[float]:
    """Our time and PyTorch's. With new lengths, a second pair is for as many more."""
    import torch

    from benchmarks.cases.models import MODEL_ROWS
    from benchmarks.timing import in_turns, time_burst

    row = MODEL_ROWS[name]
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = True, all(row.shape)
    steps, x = contenders(row), input_of(row)
    for _ in range(3):  # The compiler records its graph in a later call.
        got, want = (step(x).to(torch.float32, copy=True) for step in steps)
    if not (got - want).norm() < (0.1 if row.in_bfloat16 else 0.01) * want.norm():
        raise AssertionError(f"{name}: cuconv's answer is wrong")
    if all(row.shape):
        return in_turns([partial(step, x) for step in steps], rounds=7, burst=0.05)

    from cuconv._planning.op import forget_plans

    lengths = np.random.default_rng(0).choice(range(100, 901), (2, _NEW_LENGTHS), replace=False)
    first, later = ([input_of(row, n) for n in each] for each in lengths.tolist())

    def mean_seconds(step: Callable[[Any], Any], inputs: list[Any]) -> float:
        return float(np.mean([time_burst(partial(step, each), 1) for each in inputs]))

    # This compiles the kernels. The plans are then made anew.
    mean_seconds(steps[0], first + later)
    forget_plans()
    return [mean_seconds(step, inputs) for inputs in (first, later) for step in steps]


def measure(path: Path, names: Sequence[str] = ()) -> None:
    from benchmarks.cases.models import MODEL_ROWS
    from benchmarks.measure import describe_setup
    from benchmarks.timing import copy_bandwidth

    rows = {name: measure_row(name) for name in names or MODEL_ROWS}
    path.write_text(json.dumps({"setup": describe_setup(copy_bandwidth()), "rows": rows}))


def table(saved: dict[str, Any]) -> Iterator[str]:
    from benchmarks.cases.models import MODEL_ROWS

    yield from (saved["setup"], "")
    yield "| Row | Problem | ms | PyTorch's ms | Ratio | Target |"
    yield "|---|---|--:|--:|--:|--:|"
    for name, (ours, theirs, *later) in saved["rows"].items():
        row, ratio = MODEL_ROWS[name], theirs / ours
        times, missed = map(milliseconds, (ours, theirs)), ", missed" * (ratio < row.target)
        cells = name, row.title, *times, f"{ratio:.2f}x", f"{row.target:g}x{missed}"
        yield f"| {' | '.join(cells)} |"
        if later:
            both = " | ".join(map(milliseconds, later))
            yield f"| | The next {_NEW_LENGTHS} lengths | {both} | {later[1] / later[0]:.2f}x | |"


def render(path: Path) -> str:
    return "\n".join(table(json.loads(path.read_text())))


if __name__ == "__main__":
    table_command("models", __doc__, "models", measure, render)
