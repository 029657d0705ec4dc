"""Predicts a plan's time from named amounts of work, at rates that were fitted to measurements.

benchmarks/fitting.py writes the rates to rates.json, in seconds for each unit of work.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

RATES_FILE = Path(__file__).with_name("rates.json")
SMOOTHNESS = 3  # The exponent of the norm that stands in for a maximum.

Amounts: TypeAlias = Mapping[str, float]


class Cost(NamedTuple):
    """The `bounds` keep different units busy at once. `serial` work overlaps with none of it."""

    bounds: tuple[Amounts, ...]
    serial: Amounts

    def seconds(self, rates: Amounts | None = None) -> float:
        rates = rates or fitted_rates()
        *bounds, serial = (
            sum([rates[name] * amount for name, amount in amounts.items()])
            for amounts in (*self.bounds, self.serial)
        )
        return smooth_maximum(bounds) + serial


def smooth_maximum(values: Iterable[float]) -> float:
    """The fits also call this with arrays."""
    norm: float = sum([value**SMOOTHNESS for value in values]) ** (1 / SMOOTHNESS)
    return norm


@cache
def fitted_rates() -> Amounts:
    rates: Amounts = json.loads(RATES_FILE.read_text("utf-8"))["rates"]
    return rates
