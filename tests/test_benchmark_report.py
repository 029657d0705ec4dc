"""The part of the benchmarks that needs no GPU: from measurements to a page."""

import json

import numpy as np
import pytest

from benchmarks.cases import networks
from benchmarks.cases.rows import ROWS
from benchmarks.reports import cold_start, growth, resnet, sweep, training
from benchmarks.reports.curves import Point, draw_curves, summary
from benchmarks.reports.page import Result, Run, update_docs

MET = Result("S02", "overlap-save, 2048", 2e-4, 1, 2**20, 1e-4, {"a": 9e-3, "b": 3e-3}, {})


def test_a_saved_run_rewrites_the_table_and_draws_the_chart(tmp_path):
    missed = MET._replace(row="S03", seconds=6e-4)
    Run("A GPU; its libraries.", [MET, missed]).save(tmp_path / "results.json")
    page = tmp_path / "performance.md"
    page.write_text(
        "Before\n<!-- signals -->\nstale\n<!-- /signals -->\n"
        "<!-- layers -->\nkept\n<!-- /layers -->\nAfter\n"
    )

    update_docs(Run.load(tmp_path / "results.json"), page)
    text = page.read_text()
    assert "| overlap-save | 0.200 | b | 15.00x | 10x | 50% | 1.0 |" in text
    assert "| 5.00x | 9x, missed |" in text
    assert text.startswith("Before\n")
    assert text.endswith("After\n")
    assert "stale" not in text
    assert "kept" in text
    assert page.with_name("signals.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("gpu", "mentions"), [("A GPU", 1), ("Another GPU", 2)])
def test_a_table_names_its_setup_only_if_that_is_not_the_page_s(tmp_path, gpu, mentions):
    page = tmp_path / "performance.md"
    page.write_text("On A GPU, with CuPy 14.\n<!-- signals -->\n<!-- /signals -->\n")
    update_docs(Run(f"{gpu}; copies at 4 TB/s; CuPy 14.", [MET]), page)
    assert page.read_text().count("CuPy 14") == mentions


def test_a_layer_s_precisions_share_a_line_of_training():
    rows = [
        {"row": f"C04-{name}", "network": [1e-3, 1.2e-3], "GPU": [1e-3, 2e-3]}
        for name in ("fp32", "fp16")
    ]
    densenet = dict.fromkeys(("eager", "graph", "floats"), 0.02)
    lines = list(training.table({"setup": "A GPU", "rows": rows, "densenet": densenet}))
    assert "| C04 | 1.00 ms, 1.20x (2.00x), missed |  | 1.00 ms, 1.20x (2.00x) |" in lines


def test_a_page_with_no_place_for_the_table_is_left_alone(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text("Only text\n")
    with pytest.raises(ValueError, match="must have one"):
        update_docs(Run("A GPU", [MET]), page)
    assert page.read_text() == "Only text\n"


def test_curves_are_summed_up_by_their_worst_points(tmp_path):
    points = [
        Point(curve, taps, "direct", 1e-4, "a", peer_seconds, regret)
        for curve in ("1-D", "2-D")
        for taps, peer_seconds, regret in [(3, 2e-4, 1.0), (2000, 9e-4, 1.08)]
    ]
    assert "| 1-D, 2^24 samples | 2 | 2.00x, at 3 | 8%, at 2,000 |" in summary("A GPU", points)
    draw_curves("A GPU", points, tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_resnet50_has_its_53_convolutions_and_their_products():
    layers = networks.resnet50(batch=1)
    assert layers.total() == 53
    assert sum(count * layer.products for layer, count in layers.items()) == 4_087_136_256


def test_a_network_is_summed_up_by_how_often_each_layer_occurs():
    first, second, *_ = networks.resnet50()
    results = [
        MET._replace(row=f"{layer} {name}", seconds=seconds, without_bias=[seconds, 2e-3])
        for layer, seconds in [(first, 1e-3), (second, 4e-3)]
        for name in resnet.PRECISIONS
    ]
    *_, small, _, total, _, verdict = resnet.table(Run("A GPU", results), {first: 1, second: 2})
    assert small.startswith("| 2 of 1x1 | 8.00 | 6.00 | 0.75x (0.50x) |")
    assert total.startswith("| 3 in all | 9.00 | 9.00 | 1.00x (0.67x) |")
    assert verdict.endswith("missed.")


def test_the_sweep_shows_its_losses_and_missed_targets(tmp_path):
    rows = sweep.named_rows(["signals", "layers"], 30)
    singles = [name for name, row in rows.items() if sweep.kind_of(name, row) == "Layers, fp32"]
    ratios = {"signals 0": 4, "signals 1": 1, singles[0]: 0.5, singles[1]: 2}
    run = Run("A GPU", [MET._replace(row=name, seconds=3e-3 / r) for name, r in ratios.items()])
    text = sweep.summary(run, rows)
    assert "| Signals | 2 | 1.00x | 1.15x | 2.50x | 3.85x | 2.00x | 0 | each 1x |" in text
    assert "| 1.00x | 1 | mean 1.5x missed, each 0.85x missed by 1 |" in text
    assert str(rows[singles[0]]) in text.splitlines()[-1]
    sweep.draw_spread(run, rows, tmp_path / "sweep.png")
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["S02", "S09", "C04-fp32", "V03", "L02", "P01"])
def test_an_enlarged_row_has_ten_times_the_input(name):
    def size(row):
        layer = getattr(row, "layer", row)
        layer = getattr(layer, "layer", layer)
        return (
            len(row.sites)
            if name == "P01"
            else getattr(row, "samples", 0) or np.prod(layer.x_shape)
        )

    assert size(growth.enlarged(ROWS[name])) == 10 * size(ROWS[name])


def test_growth_past_elevenfold_is_a_miss(tmp_path):
    rows = {"S02": [[1e-3, 2**20], [12e-3, 10 * 2**20]]}
    (path := tmp_path / "growth.json").write_text(json.dumps({"setup": "A GPU", "rows": rows}))
    assert "| S02 | 1.00 | 12.0 | 12.0x, missed | 1 | 10 | 10.0x |" in growth.table(path)


def test_a_cold_start_names_its_worst_rows(tmp_path):
    rows = {name: [1, 0.1] for name in ROWS} | {"S04": [3, 0.1], "S09": [1, 0.15]}
    saved = {"setup": "A GPU", "import": 0.002, "rows": rows}
    (path := tmp_path / "cold.json").write_text(json.dumps(saved))
    text = cold_start.table(path)
    assert "signals | 1.00 | 3.00, S04 | 2, missed by 1 | 0.10 | 0.15, S09 | 0.2 |" in text
    assert "adds 0.0020 s" in text
