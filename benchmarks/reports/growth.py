"""Time some rows and their memory at ten times their size."""

import json
from pathlib import Path

from benchmarks.cases import rows
from benchmarks.cases.layers import Layer
from benchmarks.reports.page import milliseconds, table_command

NAMES = "S02", "S09", "F01", "G01", "C04-fp32", "C04-tf32", "C04-fp16", "V03", "L02", "P01"
FACTOR, TARGET = 10, 11


def enlarged(row: rows.Row) -> rows.Row:
    """With more samples, image rows or copies of the cloud."""

    def longer(shape: tuple[int, ...]) -> tuple[int, ...]:
        return FACTOR * shape[0], *shape[1:]

    def batched(layer: Layer) -> Layer:
        return layer._replace(x_shape=longer(layer.x_shape))

    match row:
        case rows.SignalRow():
            return row._replace(x_shape=longer(row.x_shape))
        case rows.FilterRow() | rows.ImageRow() | rows.SequenceRow():
            return row._replace(shape=longer(row.shape))
        case rows.LayerRow(layer):
            return row._replace(layer=batched(layer))
        case rows.LutRow(case):
            return row._replace(layer=case._replace(layer=batched(case.layer)))
        case rows.SparseRow():
            return row._replace(copies=FACTOR)
        case _:
            return row._replace(samples=FACTOR * row.samples)


def measure(path: Path) -> None:
    from benchmarks.measure import describe_setup, first_call, release_memory
    from benchmarks.peers.trials import trial_of
    from benchmarks.timing import copy_bandwidth, seconds_per_call

    def figures(row: rows.Row) -> tuple[float, int]:
        release_memory()
        trial = trial_of(row, 1)
        _, scratch_bytes = first_call(trial.ours)
        if not trial.is_right(answer := trial.ours()):
            raise AssertionError(f"{row}: cuconv's answer is wrong")
        return seconds_per_call(trial.ours, burst=1e-2), scratch_bytes + answer.nbytes

    found = {name: [*map(figures, (rows.ROWS[name], enlarged(rows.ROWS[name])))] for name in NAMES}
    path.write_text(json.dumps({"setup": describe_setup(copy_bandwidth()), "rows": found}))


def table(path: Path) -> str:
    def growth(small: float, large: float) -> str:
        return f"{large / small:.1f}x" + ", missed" * (large > TARGET * small)

    saved = json.loads(path.read_text())
    lines = [
        saved["setup"],
        "",
        "| Row | ms | Tenfold | Growth | MiB | Tenfold | Growth |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name, sizes in saved["rows"].items():
        seconds, memory = zip(*sizes, strict=True)
        mebibytes = (f"{size / 2**20:,.0f}" for size in memory)
        cells = name, *map(milliseconds, seconds), growth(*seconds), *mebibytes, growth(*memory)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    table_command("growth", __doc__, "growth", measure, table)
