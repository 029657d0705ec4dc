"""Predicts a plan's time from named amounts of work, at rates that were fitted to measurements.

`python -m benchmarks.tuning` writes the rates to rates.json, in seconds for each unit of work.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from cuconv._runtime.architectures import ratios_of
from cuconv._runtime.device import Limits

_FITTED_CAPABILITY, _FITTED_SMS = 90, 132
RATES_FILE = Path(__file__).with_name("rates.json")
SMOOTHNESS = 3  # The exponent of the norm that stands in for a maximum.
HOST_LAUNCH_SECONDS = 6e-6  # The host's time for one, beside an H100.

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

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        """That of several launches, whose bounds are those of the same units."""
        bounds, serial = zip(*costs, strict=True)
        return cls(tuple(map(_added, zip(*bounds, strict=True))), _added(serial))


def _added(parts: Iterable[Amounts]) -> Amounts:
    amounts: defaultdict[str, float] = defaultdict(float)
    for part in parts:
        for name, amount in part.items():
            amounts[name] += amount
    return amounts


@lru_cache(maxsize=16)
def slowdowns(limits: Limits) -> tuple[float, float]:
    """What a float64 operation and a byte of memory traffic cost, over their fitted rates.

    Both are relative to float32 on the same SMs, which is all that the choice of a plan depends on.
    """
    fitted, ratios = ratios_of(_FITTED_CAPABILITY), limits.ratios
    memory = fitted.bandwidth * _FITTED_SMS / (ratios.bandwidth * limits.sm_count)
    return fitted.float64 / ratios.float64, memory


def smooth_maximum(values: Iterable[float]) -> float:
    """The fits also call this with arrays."""
    norm: float = sum([value**SMOOTHNESS for value in values]) ** (1 / SMOOTHNESS)
    return norm


@cache
def fitted_rates() -> Amounts:
    """An object in the file holds the rates that are named "its key: their key"."""
    rates: dict[str, float] = {}
    for name, rate in json.loads(RATES_FILE.read_text("utf-8"))["rates"].items():
        rates |= (
            {f"{name}: {k}": v for k, v in rate.items()} if type(rate) is dict else {name: rate}
        )
    return rates
