"""The fitter finds the rates that made a set of times."""

import json

import numpy as np
import pytest

from benchmarks.tuning import fitting
from benchmarks.tuning.families import FAMILIES
from cuconv._planning.cost import RATES_FILE, Cost, fitted_rates

TRUE = {"a loads": 2e-9, "a products": 5e-12, "a launch": 3e-6, "b launch": 1e-6}


def test_a_fit_finds_its_own_family_s_rates_and_keeps_the_others():
    amounts = 10 ** np.random.default_rng(0).uniform([2, 5], [6, 9], (40, 5, 2))

    def timed(loads, products):
        cost = Cost(({"a loads": loads}, {"a products": products}), {"a launch": 1, "b launch": 1})
        return [cost], cost.seconds(TRUE)

    groups = [[timed(*plan) for plan in group] for group in amounts]
    wrong = TRUE | {"a loads": 2e-8, "a products": 1e-12, "a launch": 1e-6}
    rates = fitting.fit(groups, ("a ",), wrong)
    assert rates == pytest.approx(TRUE, rel=0.02, abs=0)
    assert max(fitting.regrets(groups, wrong)) > 1.5
    assert max(fitting.regrets(groups, rates)) < 1.02


def test_saving_the_present_rates_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "RATES_FILE", tmp_path / "rates.json")
    present = json.loads(RATES_FILE.read_text())
    fitting.save(fitted_rates(), present["gpus"])
    assert json.loads(fitting.RATES_FILE.read_text()) == present


def test_every_prefix_of_a_family_names_some_rate():
    prefixes = {prefix for family in FAMILIES.values() for prefix in family.prefixes}
    assert {p for p in prefixes if any(name.startswith(p) for name in fitted_rates())} == prefixes
